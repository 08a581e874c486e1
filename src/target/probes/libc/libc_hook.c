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

/* When it succeeds, dlsym() allocates nothing, so this is safe for a call before the constructor.
 */
void *libc_find(struct libc_hook *hook)
{
    int saved_errno = errno;
    void *next = hook->next = real_dlsym(RTLD_NEXT, hook->name);
    errno = saved_errno;
    return next;
}

/* Not on first use: that may be in a signal handler, or while the program holds dlerror()'s text.
 */
__attribute__((constructor(101))) static void find_all(void)
{
    for (struct libc_hook *const *hook = __start_sonde_libc; hook < __stop_sonde_libc; hook++)
        libc_next(*hook);
}
