/* Memory that a probe takes without the allocator, and that a child process does not inherit. */
#ifndef TARGET_PROBES_LIBC_FORK_SAFE_H
#define TARGET_PROBES_LIBC_FORK_SAFE_H

#include <stdatomic.h>
#include <sys/mman.h>

#include "target/recorder/interlude.h"

/* Maps zeroed pages for `*place`, unless another thread is first. They read as zeros again in a
 * child, however that was made. Returns what is there then, which is NULL when out of memory. */
static inline void *fork_safe_map(_Atomic(void *) *place, size_t size)
{
    INTERLUDE();
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return *place;
    madvise(mapped, size, MADV_WIPEONFORK);
    madvise(mapped, size, MADV_NOHUGEPAGE);
    void *earlier = NULL;
    if (!atomic_compare_exchange_strong(place, &earlier, mapped))
        munmap(mapped, size);
    return *place;
}

#endif
