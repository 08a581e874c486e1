/* The vector loops on AVX2, with F16C and FMA. */
#ifdef __x86_64__

#include <immintrin.h>

#include "core/tensor/x86.h"

#define TARGET __attribute__((target("avx2,f16c,fma")))
#define LANES 8
#include "core/tensor/vector_loops.h"

VECTOR_INLINE floats repeated(float value)
{
    return _mm256_set1_ps(value);
}

VECTOR_INLINE floats load_f32(const char *address)
{
    return _mm256_loadu_ps((const float *)address);
}

VECTOR_INLINE floats load_f16(const char *address)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)address));
}

VECTOR_INLINE floats load_bf16(const char *address)
{
    __m256i bits = _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)address));
    return (floats)_mm256_slli_epi32(bits, 16);
}

VECTOR_INLINE doubles widened(half_of_floats values)
{
    return _mm256_cvtps_pd(values);
}

VECTOR_INLINE floats lesser(floats a, floats b)
{
    return _mm256_min_ps(a, b);
}

VECTOR_INLINE floats greater(floats a, floats b)
{
    return _mm256_max_ps(a, b);
}

VECTOR_INLINE bool holds_anywhere(integers comparison)
{
    return _mm256_movemask_ps((__m256)comparison) != 0;
}

VECTOR_INLINE integers plus_zeros(integers counts, floats values)
{
    return counts - (values == 0);
}

static bool can_run(void)
{
    return x86_supports(bit_AVX | bit_F16C | bit_FMA, bit_AVX2, X86_AVX_REGISTERS);
}

const struct tensor_path tensor_avx2_path = {"avx2", can_run, add, find_above};

#endif
