/* Finds glibc's own dlsym by its version, which the wrapper lacks. */
#include "target/probes/interpose/real_dlsym.h"

#include <dlfcn.h>
#include <stdatomic.h>

dlsym_function *glibc_dlsym(void)
{
    static _Atomic(dlsym_function *) found;
    dlsym_function *function = atomic_load_explicit(&found, memory_order_relaxed);
    if (!function) {
#ifdef __x86_64__
        function = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
#else
        function = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
#endif
        atomic_store_explicit(&found, function, memory_order_relaxed);
    }
    return function;
}

void *real_dlsym(void *handle, const char *name)
{
    void *symbol = glibc_dlsym()(handle, name);
    __asm__ volatile("" : "+r"(symbol)); /* no tail call: RTLD_NEXT must count from this library */
    return symbol;
}
