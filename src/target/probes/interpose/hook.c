/* Finds the function that a caller would have reached, had Sonde not been loaded. */
#include "target/probes/interpose/hook.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>

#include "target/probes/interpose/patched.h"
#include "target/recorder/own_work.h"

/* The linker defines these around the section. */
extern struct hook *const __start_sonde_hooks[] __attribute__((visibility("hidden"))); /* NOLINT */
extern struct hook *const __stop_sonde_hooks[] __attribute__((visibility("hidden")));  /* NOLINT */

struct hook *hook_named(const char *name)
{
    for (struct hook *const *hook = __start_sonde_hooks; hook < __stop_sonde_hooks; hook++) {
        if (strcmp((*hook)->name, name) == 0)
            return *hook;
    }
    return NULL;
}

/* A loaded object, sought by an address in it or else by its place in the list. */
struct object {
    uintptr_t address;
    size_t skip;
    uintptr_t start;
    uintptr_t end;
    char path[PATH_MAX];
};

static int match_object(struct dl_phdr_info *info, size_t size, void *sought)
{
    (void)size;
    struct object *object = sought;
    uintptr_t start = UINTPTR_MAX;
    uintptr_t end = 0;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD) {
            start = MIN(start, info->dlpi_addr + segment->p_vaddr);
            end = MAX(end, info->dlpi_addr + segment->p_vaddr + segment->p_memsz);
        }
    }
    if (object->address ? object->address < start || object->address >= end : object->skip-- > 0)
        return 0;
    object->start = start;
    object->end = end;
    strncpy(object->path, info->dlpi_name, sizeof object->path - 1);
    return 1;
}

/* An object in which something was found stays open, since its functions are kept. */
static void *symbol_in(const struct object *object, const char *name)
{
    void *handle = object->path[0] ? dlopen(object->path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *symbol = handle ? real_dlsym(handle, name) : NULL;
    struct hook *hook = hook_named(name);
    if (hook && symbol == hook->entry)
        symbol = NULL;
    if (handle && !symbol)
        dlclose(handle);
    return symbol;
}

void *symbol_near(const void *neighbour, const char *name)
{
    OWN_WORK();
    neighbour = patched_home(neighbour);
    struct object object = {.address = (uintptr_t)neighbour};
    void *symbol = patched_private(neighbour, name);
    if (!symbol && dl_iterate_phdr(match_object, &object))
        symbol = symbol_in(&object, name);
    dlerror();
    return patched_original(symbol);
}

static void *symbol_anywhere(const char *name)
{
    for (size_t place = 0;; place++) {
        struct object object = {.skip = place};
        if (!dl_iterate_phdr(match_object, &object))
            return NULL;
        void *symbol = symbol_in(&object, name);
        if (symbol)
            return symbol;
    }
}

static void remember(struct hook *hook, uintptr_t start, uintptr_t size, void *real)
{
    for (size_t i = 0; i < HOOK_BINDINGS; i++) {
        struct binding *binding = hook_binding(hook, i);
        void *expected = NULL;
        if (__atomic_compare_exchange_n(&binding->real, &expected, real, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE)) {
            binding->start = start;
            atomic_store_explicit(&binding->size, size, memory_order_release);
            return;
        }
        /* Threads that race here bring the same binding. Wait for it to be filled in and called. */
        uintptr_t known = atomic_load_explicit(&binding->size, memory_order_acquire);
        if (known == 0 || binding->start == start)
            return;
    }
}

/* For a program that took the wrapper for proof that the library is there. */
static intptr_t absent(void)
{
    return 0;
}

void *hook_bind(struct hook *hook, const void *caller)
{
    OWN_WORK();
    /* The loader's own order: the global scope, and then what the caller's library needs. */
    void *real = real_dlsym(RTLD_NEXT, hook->name);
    if (real) {
        symbol_near(real, hook->name); /* keeps its library loaded */
        remember(hook, 0, UINTPTR_MAX, patched_original(real));
    } else {
        struct object object = {.address = (uintptr_t)caller};
        if (dl_iterate_phdr(match_object, &object))
            real = symbol_in(&object, hook->name);
        else
            object = (struct object){.start = (uintptr_t)caller, .end = (uintptr_t)caller + 1};
        if (!real)
            real = atomic_load(&hook->by_handle);
        if (!real)
            real = symbol_anywhere(hook->name);
        if (real)
            remember(hook, object.start, object.end - object.start, patched_original(real));
    }
    dlerror();
    return real ? patched_original(real) : (void *)absent;
}
