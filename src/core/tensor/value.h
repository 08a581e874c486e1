/* Reads one value of any tensor type, at any alignment. */
#ifndef CORE_TENSOR_VALUE_H
#define CORE_TENSOR_VALUE_H

#include <sonde/tensor.h>

#include "core/common.h"

static inline bool is_value_type(uint32_t type)
{
    return type == SONDE_F32 || type == SONDE_F16 || type == SONDE_BF16;
}

static inline size_t value_size(uint32_t type)
{
    return type == SONDE_F32 ? 4 : 2;
}

static inline float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* An f16 has a sign, 5 bits of exponent biased by 15, and 10 bits of fraction. */
static inline float float_of_f16(uint32_t bits)
{
    uint32_t sign = (bits & 0x8000) << 16;
    uint32_t exponent = bits >> 10 & 0x1F;
    uint32_t fraction = bits & 0x3FF;
    if (exponent == 0)
        return (float)fraction * (sign ? -0x1p-24F : 0x1p-24F);
    exponent = exponent == 0x1F ? 0xFF : exponent + 127 - 15;
    return float_of_bits(sign | exponent << 23 | fraction << 13);
}

static inline float value_at(uint32_t type, const char *address)
{
    if (type == SONDE_F32) {
        float value;
        memcpy(&value, address, sizeof value);
        return value;
    }
    uint16_t bits;
    memcpy(&bits, address, sizeof bits);
    return type == SONDE_F16 ? float_of_f16(bits) : float_of_bits((uint32_t)bits << 16);
}

#endif
