/* Learns each kernel's name and needs when its executable is frozen. */
#include "target/probes/hsa/hsa.h"

static struct table kernels;

const struct kernel *kernel_of(uint64_t object)
{
    return table_find(&kernels, object);
}

static status add_kernel(uint64_t executable, uint64_t symbol, void *unused)
{
    int type = -1;
    uint32_t length = 0;
    uint64_t object = 0;
    if (hsa.symbol_get_info(symbol, SYMBOL_TYPE, &type) != 0 || type != TYPE_KERNEL ||
        hsa.symbol_get_info(symbol, SYMBOL_NAME_LENGTH, &length) != 0 ||
        hsa.symbol_get_info(symbol, SYMBOL_KERNEL_OBJECT, &object) != 0)
        return 0;
    LOCKED();
    char *name = calloc(1, (size_t)length + 1);
    struct kernel *kernel = name ? table_get(&kernels, object, sizeof *kernel) : NULL;
    if (kernel) {
        kernel->executable = executable;
        hsa.symbol_get_info(symbol, SYMBOL_GROUP_SEGMENT_SIZE, &kernel->needs.group_segment_size);
        hsa.symbol_get_info(symbol, SYMBOL_KERNARG_ALIGNMENT, &kernel->needs.kernarg_alignment);
        hsa.symbol_get_info(symbol, SYMBOL_NAME, name);
        if (ends_with(text_of(name), ".kd")) /* the kernel's descriptor */
            name[strlen(name) - strlen(".kd")] = '\0';
        kernel->name = gpu_keep(name);
    }
    free(name);
    return 0;
}

static status executable_freeze(uint64_t executable, const char *options)
{
    status error = hsa.executable_freeze(executable, options);
    if (!error)
        hsa.iterate_symbols(executable, add_kernel, NULL);
    return error;
}

static void remove_if_of(void *state, void *executable)
{
    const struct kernel *kernel = state;
    if (kernel->executable == *(const uint64_t *)executable)
        table_remove(&kernels, kernel->head.handle);
}

static status executable_destroy(uint64_t executable)
{
    {
        LOCKED();
        table_each(&kernels, remove_if_of, &executable);
    }
    return hsa.executable_destroy(executable);
}

void wrap_kernels(struct hsa_functions *wrappers)
{
    wrappers->executable_freeze = executable_freeze;
    wrappers->executable_destroy = executable_destroy;
}
