/* A number in JSON. Most are kept as their digits, since arithmetic in long double is slow. */
#ifndef TOOL_TRACE_IMPORT_NUMBER_H
#define TOOL_TRACE_IMPORT_NUMBER_H

#include <math.h>

#include "core/common.h"

enum {
    MOST_DIGITS = 19,
    NUMBER_NONE = -1,
    NUMBER_OTHER = -2
};

struct number {
    int8_t decimals; /* how many of the digits follow the point; or one of those two */
    union {
        int64_t digits;
        long double other;
    };
};

/* NaN for none. A long double holds the digits and their power of ten exactly, so the quotient is
 * what strtold() gives. */
static inline long double number_value(const struct number *number)
{
    static const long double powers[MOST_DIGITS] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,
                                                    1e7L,  1e8L,  1e9L,  1e10L, 1e11L, 1e12L, 1e13L,
                                                    1e14L, 1e15L, 1e16L, 1e17L, 1e18L};
    if (number->decimals < 0)
        return number->decimals == NUMBER_OTHER ? number->other : NAN;
    return (long double)number->digits / powers[number->decimals];
}

/* Without its fraction, if it is from 0 and below 2 to the 63rd. Else -1. */
static inline int64_t number_as_count(const struct number *number)
{
    if (number->decimals == 0 || number->decimals == NUMBER_NONE)
        return number->decimals == 0 ? MAX(number->digits, -1) : -1;
    long double value = number_value(number);
    return value >= 0 && value < 0x1p63 ? (int64_t)value : -1;
}

#endif
