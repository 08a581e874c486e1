/* The kernels of ggml's CUDA backend that only some ops launch. Copies and conversions are left
 * out, since many ops use them. */
#include "tool/dialect/kernel_names.h"

#include <fnmatch.h>

#define ANY_OF(ops) "?(*+)@(" ops ")?(+*)"

/* Both are patterns of a shell. */
static const struct {
    const char *kernels;
    const char *ops;
} families[] = {
    {"@(mul_mat_|quantize_q8_1|quantize_mmq_)*", ANY_OF("MUL_MAT*|OUT_PROD|CONV*")},
    {"flash_attn_*", ANY_OF("FLASH_ATTN_EXT")},
    {"rms_norm_f32*", ANY_OF("RMS_NORM|L2_NORM")},
    {"rope_*", ANY_OF("ROPE*")},
    {"soft_max_f32*", ANY_OF("SOFT_MAX")},
    {"k_set_rows*", ANY_OF("SET_ROWS")},
    {"k_get_rows*", ANY_OF("GET_ROWS*|MUL_MAT_ID")},
    {"k_bin_bcast*", ANY_OF("ADD*|SUB|MUL|DIV|REPEAT")},
    {"unary_gated_op_kernel*", ANY_OF("*GLU*|MUL")},
};

uint32_t kernel_family(const char *symbol)
{
    /* A mangled function outside any namespace. An L marks a static one. */
    if (!starts_with(symbol, "_Z"))
        return 0;
    const char *name = symbol + strlen("_Z");
    name += strspn(name, "L0123456789");
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (fnmatch(families[i].kernels, name, FNM_EXTMATCH) == 0)
            return 1U << i;
    }
    return 0;
}

uint32_t kernel_families_of(const char *ops)
{
    uint32_t bits = 0;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        bits |= fnmatch(families[i].ops, ops, FNM_EXTMATCH) == 0 ? 1U << i : 0;
    return bits;
}
