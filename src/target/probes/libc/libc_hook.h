/* Stands in for a function of libc, or of an allocator that takes its place.
 *
 *     LIBC_HOOK(int, fsync, int descriptor)
 *     {
 *         return NEXT(fsync)(descriptor);
 *     }
 *
 * The wrapper has another name in C, so it need not agree with the headers' macros and inlines. */
#ifndef TARGET_PROBES_LIBC_LIBC_HOOK_H
#define TARGET_PROBES_LIBC_LIBC_HOOK_H

#include <stdatomic.h>

#include "core/common.h"

struct libc_hook {
    const char *name;
    const char *version; /* or NULL */
    _Atomic(void *) next;
};

/* Each is listed in a section, so that all can be found at once. */
#define HOOK_IN(list, version, type, function, ...)                                              \
    __attribute__((visibility("default"))) type hook_##function(__VA_ARGS__) __asm__(#function); \
    static struct libc_hook next_##function = {#function, version};                              \
    __attribute__((section(list), used)) static struct libc_hook *const listed_##function =      \
        &next_##function;                                                                        \
    type hook_##function(__VA_ARGS__)

#define LIBC_HOOK(...) HOOK_IN("sonde_libc", NULL, __VA_ARGS__)
/* For a function with several versions, of which dlsym() may give an old one. Where libc lacks this
 * version, it has only one. */
#define VERSIONED_HOOK(version, ...) HOOK_IN("sonde_libc", version, __VA_ARGS__)
#define NEXT(function) ((__typeof__(&hook_##function))libc_next(&next_##function))

/* Turns "(a, b)" into "a, b". */
#define UNWRAP(...) __VA_ARGS__

void *libc_find(struct libc_hook *hook);

static inline void *libc_next(struct libc_hook *hook)
{
    void *next = atomic_load_explicit(&hook->next, memory_order_relaxed);
    return LIKELY(next) ? next : libc_find(hook);
}

#endif
