/* Finds the functions behind a probe's hooks on libc. */
#include "target/probes/libc/libc_hook.h"

#include <dlfcn.h>
#include <errno.h>

#include "target/probes/interpose/real_dlsym.h"

/* The linker defines these around the section. */
extern struct libc_hook *const __start_sonde_libc[]
    __attribute__((visibility("hidden"))); /* NOLINT */
extern struct libc_hook *const __stop_sonde_libc[]
    __attribute__((visibility("hidden"))); /* NOLINT */

/* All at once, at the first call or else here. Later, dlsym() might run in a signal handler, or
 * free the text of a dlerror() that the program holds, with a free() that is yet to be found. When
 * it succeeds, it allocates nothing. */
__attribute__((constructor(101))) static void find_all(void)
{
    int saved_errno = errno;
    for (struct libc_hook *const *hook = __start_sonde_libc; hook < __stop_sonde_libc; hook++) {
        if (!(*hook)->next && (*hook)->version)
            (*hook)->next = dlvsym(RTLD_NEXT, (*hook)->name, (*hook)->version);
        if (!(*hook)->next)
            (*hook)->next = real_dlsym(RTLD_NEXT, (*hook)->name);
    }
    errno = saved_errno;
}

void *libc_find(struct libc_hook *hook)
{
    find_all();
    return hook->next;
}
