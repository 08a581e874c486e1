/* The vector loops on NEON, which every arm64 CPU has. */
#ifdef __aarch64__

#include <arm_neon.h>

#define TARGET
#define LANES 4
#include "core/tensor/vector_loops.h"

VECTOR_INLINE floats repeated(float value)
{
    return vdupq_n_f32(value);
}

VECTOR_INLINE floats load_f32(const char *address)
{
    return vreinterpretq_f32_u8(vld1q_u8((const uint8_t *)address));
}

VECTOR_INLINE floats load_f16(const char *address)
{
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const uint8_t *)address)));
}

VECTOR_INLINE floats load_bf16(const char *address)
{
    return (floats)vshll_n_u16(vreinterpret_u16_u8(vld1_u8((const uint8_t *)address)), 16);
}

VECTOR_INLINE doubles widened(half_of_floats values)
{
    return vcvt_f64_f32(values);
}

VECTOR_INLINE floats lesser(floats a, floats b)
{
    return vminq_f32(a, b);
}

VECTOR_INLINE floats greater(floats a, floats b)
{
    return vmaxq_f32(a, b);
}

VECTOR_INLINE bool holds_anywhere(integers comparison)
{
    return vmaxvq_u32((uint32x4_t)comparison) != 0;
}

VECTOR_INLINE integers plus_zeros(integers counts, floats values)
{
    return counts - (values == 0);
}

const struct tensor_path tensor_neon_path = {"neon", NULL, add, find_above};

#endif
