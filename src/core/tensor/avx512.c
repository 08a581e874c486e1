/* The vector loops on AVX-512. */
#ifdef __x86_64__

#include <immintrin.h>

#include "core/tensor/x86.h"

#define TARGET __attribute__((target("avx512f,avx512dq,fma")))
#define LANES 16
#include "core/tensor/vector_loops.h"

VECTOR_INLINE floats repeated(float value)
{
    return _mm512_set1_ps(value);
}

VECTOR_INLINE floats load_f32(const char *address)
{
    floats loaded = _mm512_loadu_ps(address);
    /* Or each use would load it again, across two cache lines unless it is aligned. */
    __asm__("" : "+v"(loaded));
    return loaded;
}

VECTOR_INLINE floats load_f16(const char *address)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i_u *)address));
}

VECTOR_INLINE floats load_bf16(const char *address)
{
    __m512i bits = _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)address));
    return (floats)_mm512_slli_epi32(bits, 16);
}

VECTOR_INLINE doubles widened(half_of_floats values)
{
    return _mm512_cvtps_pd(values);
}

VECTOR_INLINE floats lesser(floats a, floats b)
{
    return _mm512_min_ps(a, b);
}

VECTOR_INLINE floats greater(floats a, floats b)
{
    return _mm512_max_ps(a, b);
}

VECTOR_INLINE bool holds_anywhere(integers comparison)
{
    return _mm512_movepi32_mask((__m512i)comparison) != 0;
}

VECTOR_INLINE integers plus_zeros(integers counts, floats values)
{
    __mmask16 zeros = _mm512_cmpeq_ps_mask(values, _mm512_setzero_ps());
    return (integers)_mm512_mask_add_epi32((__m512i)counts, zeros, (__m512i)counts,
                                           _mm512_set1_epi32(1));
}

static bool can_run(void)
{
    return x86_supports(bit_AVX | bit_FMA, bit_AVX2 | bit_AVX512F | bit_AVX512DQ,
                        X86_AVX512_REGISTERS);
}

const struct tensor_path tensor_avx512_path = {"avx512", can_run, add, find_above};

#endif
