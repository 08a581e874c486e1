/* Chooses the instruction set. */
#include "core/tensor/path.h"

#include <stdatomic.h>

const struct tensor_path *const tensor_paths[] = {
#ifdef __x86_64__
    &tensor_avx512_path,
    &tensor_avx2_path,
#else
    &tensor_neon_path,
#endif
    &tensor_scalar_path,
    NULL,
};

const struct tensor_path *tensor_fastest_path(void)
{
    /* Asking the CPU takes microseconds in a virtual machine. Threads that race choose alike. */
    static const struct tensor_path *_Atomic chosen;
    const struct tensor_path *path = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (LIKELY(path))
        return path;
    size_t index = 0;
    while (tensor_paths[index + 1] && !tensor_path_can_run(tensor_paths[index]))
        index++;
    atomic_store_explicit(&chosen, tensor_paths[index], memory_order_relaxed);
    return tensor_paths[index];
}
