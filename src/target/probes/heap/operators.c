/* Hooks C++'s new and delete. The standard library's call malloc(), but an allocator's do not.
 *
 * A program that starts without any, such as Python, may load C++ later. Looking for that library's
 * operators would call the loader from within constructors, which then run out of order. So there
 * these do as the standard library does, and seek it only to report that memory has run out. */
#include <dlfcn.h>
#include <malloc.h>

#include "target/probes/heap/heap.h"
#include "target/probes/interpose/real_dlsym.h"
#include "target/probes/libc/libc_hook.h"
#include "target/recorder/own_work.h"

/* The linker defines these around the section. */
extern struct libc_hook *const __start_sonde_operators[]
    __attribute__((visibility("hidden"))); /* NOLINT */
extern struct libc_hook *const __stop_sonde_operators[]
    __attribute__((visibility("hidden"))); /* NOLINT */

static bool were_sought;

__attribute__((constructor)) static void find_all(void)
{
    OWN_WORK();
    for (struct libc_hook *const *hook = __start_sonde_operators;
         !were_sought && hook < __stop_sonde_operators; hook++)
        (*hook)->next = real_dlsym(RTLD_NEXT, (*hook)->name);
    real_dlsym(RTLD_NEXT, "free"); /* a success leaves nothing for the program's dlerror() */
    were_sought = true;
}

/* NULL if the program started without one. */
static inline void *next_of(struct libc_hook *hook)
{
    if (UNLIKELY(!were_sought))
        find_all();
    return atomic_load_explicit(&hook->next, memory_order_relaxed);
}

static void *in_standard_library(const char *name)
{
    static const char *const libraries[] = {"libstdc++.so.6", "libc++abi.so.1", "libc++.so.1"};
    OWN_WORK();
    void *function = real_dlsym(RTLD_NEXT, name);
    for (size_t i = 0; !function && i < COUNT_OF(libraries); i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        function = library ? real_dlsym(library, name) : NULL;
    }
    return function;
}

#define NEW(function, allocation, parameters, arguments)                                         \
    HOOK_IN("sonde_operators", NULL, void *, function, UNWRAP parameters)                        \
    {                                                                                            \
        __typeof__(&hook_##function) real = next_of(&next_##function);                           \
        void *block = real ? NULL : (allocation);                                                \
        if (UNLIKELY(!real && !block))                                                           \
            real = in_standard_library(#function);                                               \
        return real ? heap_allocated(real arguments, size, __builtin_return_address(0)) : block; \
    }

#define DELETE(function, parameters, arguments)                         \
    HOOK_IN("sonde_operators", NULL, void, function, UNWRAP parameters) \
    {                                                                   \
        __typeof__(&hook_##function) real = next_of(&next_##function);  \
        heap_freeing(block);                                            \
        real ? real arguments : free(block);                            \
    }

/* Each has a twin for arrays: `nw` and `na`, or `dl` and `da`. */
#define NEWS(suffix, ...) NEW(_Znw##suffix, __VA_ARGS__) NEW(_Zna##suffix, __VA_ARGS__)
#define DELETES(suffix, ...) DELETE(_Zdl##suffix, __VA_ARGS__) DELETE(_Zda##suffix, __VA_ARGS__)

/* clang-format off */
NEWS(m, malloc(MAX(size, 1)), (size_t size), (size))
NEWS(mRKSt9nothrow_t, malloc(MAX(size, 1)), (size_t size, const void *tag), (size, tag))
NEWS(mSt11align_val_t, memalign(alignment, MAX(size, 1)), (size_t size, size_t alignment),
     (size, alignment))
NEWS(mSt11align_val_tRKSt9nothrow_t, memalign(alignment, MAX(size, 1)),
     (size_t size, size_t alignment, const void *tag), (size, alignment, tag))

DELETES(Pv, (void *block), (block))
DELETES(Pvm, (void *block, size_t size), (block, size))
DELETES(PvRKSt9nothrow_t, (void *block, const void *tag), (block, tag))
DELETES(PvSt11align_val_t, (void *block, size_t alignment), (block, alignment))
DELETES(PvmSt11align_val_t, (void *block, size_t size, size_t alignment), (block, size, alignment))
DELETES(PvSt11align_val_tRKSt9nothrow_t, (void *block, size_t alignment, const void *tag),
        (block, alignment, tag))
/* clang-format on */
