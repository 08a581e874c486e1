/* Jobs: a list of allocations, a list of clean-ups, and a way out. */
#include "tool/base/job.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Precedes each allocation, in a ring through the job's own. */
struct allocation {
    _Alignas(max_align_t) struct allocation *previous;
    struct allocation *next;
};

struct cleanup {
    void (*run)(void *context);
    void *context;
    struct cleanup *next;
};

struct job {
    struct allocation allocations;
    struct cleanup *cleanups;
    struct failure *failure;
    jmp_buf escape;
};

static _Thread_local struct job *current;

/* Apart from job_run(), whose variables longjmp() would otherwise leave undefined. */
__attribute__((noinline)) static bool attempt(void (*work)(void *), void *context)
{
    if (setjmp(current->escape) != 0)
        return false;
    work(context);
    return true;
}

bool job_run(void (*work)(void *context), void *context, struct failure *failure)
{
    struct job *outer = current;
    struct job job = {.allocations = {&job.allocations, &job.allocations}, .failure = failure};
    current = &job;
    bool succeeded = attempt(work, context);
    for (struct cleanup *cleanup = job.cleanups; cleanup; cleanup = cleanup->next)
        cleanup->run(cleanup->context);
    for (struct allocation *at = job.allocations.next, *next = NULL; at != &job.allocations;
         at = next) {
        next = at->next;
        free(at);
    }
    current = outer;
    return succeeded;
}

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current->failure->message, sizeof current->failure->message, format, arguments);
    va_end(arguments);
    longjmp(current->escape, 1);
}

static void *adopt(struct allocation *allocation, struct allocation *previous)
{
    *allocation = (struct allocation){previous, previous->next};
    previous->next = allocation->next->previous = allocation;
    return allocation + 1;
}

void defer(void (*cleanup)(void *context), void *context)
{
    struct allocation *allocation = malloc(sizeof *allocation + sizeof(struct cleanup));
    if (!allocation) {
        cleanup(context);
        fail("out of memory");
    }
    struct cleanup *entry = adopt(allocation, &current->allocations);
    *entry = (struct cleanup){cleanup, context, current->cleanups};
    current->cleanups = entry;
}

static size_t total_size(size_t count, size_t size)
{
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total) ||
        total > PTRDIFF_MAX - sizeof(struct allocation))
        fail("out of memory");
    return sizeof(struct allocation) + total;
}

static void *adopt_or_fail(struct allocation *allocation)
{
    if (!allocation)
        fail("out of memory");
    return adopt(allocation, &current->allocations);
}

void *allocate(size_t count, size_t size)
{
    return adopt_or_fail(calloc(1, total_size(count, size)));
}

void *allocate_unzeroed(size_t count, size_t size)
{
    return adopt_or_fail(malloc(total_size(count, size)));
}

void *reallocate(void *memory, size_t count, size_t size)
{
    if (!memory)
        return allocate(count, size);
    struct allocation *moved = realloc((struct allocation *)memory - 1, total_size(count, size));
    if (!moved)
        fail("out of memory");
    moved->previous->next = moved->next->previous = moved;
    return moved + 1;
}

void release(void *memory)
{
    if (!memory)
        return;
    struct allocation *allocation = (struct allocation *)memory - 1;
    allocation->previous->next = allocation->next;
    allocation->next->previous = allocation->previous;
    free(allocation);
}

struct text text_copy(struct text text)
{
    char *bytes = allocate(text.size + 1, 1);
    if (text.size > 0)
        memcpy(bytes, text.bytes, text.size);
    return (struct text){bytes, text.size};
}

char *format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *string = allocate(size, 1);
    va_start(arguments, format);
    vsnprintf(string, size, format, arguments);
    va_end(arguments);
    return string;
}
