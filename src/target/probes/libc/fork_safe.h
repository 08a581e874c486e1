/* Memory that a probe takes without the allocator, and that a child process does not inherit. */
#ifndef TARGET_PROBES_LIBC_FORK_SAFE_H
#define TARGET_PROBES_LIBC_FORK_SAFE_H

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Maps zeroed pages for `*place`, unless another thread is first. They read as zeros again in a
 * child, however that was made. Returns what is there then, which is NULL when out of memory.
 *
 * It makes bare system calls, since a sanitizer allocates before its own mmap() works. */
static inline void *fork_safe_map(_Atomic(void *) *place, size_t size)
{
    int saved_errno = errno;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void *mapped = (void *)syscall(SYS_mmap, NULL, size, (long)(PROT_READ | PROT_WRITE),
                                   (long)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE), -1L, 0L);
    void *earlier = NULL;
    if (mapped != MAP_FAILED) {
        syscall(SYS_madvise, mapped, size, (long)MADV_WIPEONFORK);
        syscall(SYS_madvise, mapped, size, (long)MADV_NOHUGEPAGE);
        if (!atomic_compare_exchange_strong(place, &earlier, mapped))
            syscall(SYS_munmap, mapped, size);
    }
    errno = saved_errno;
    return *place;
}

#endif
