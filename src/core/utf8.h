/* UTF-8 decoding and encoding. */
#ifndef CORE_UTF8_H
#define CORE_UTF8_H

#include "core/common.h"

enum {
    NOT_UTF8 = -1
};

/* The bytes of a character that begins with this one; 0 if none does. */
static inline size_t utf8_length(unsigned char first)
{
    return first < 0x80   ? 1
           : first < 0xC2 ? 0
           : first < 0xE0 ? 2
           : first < 0xF0 ? 3
           : first < 0xF5 ? 4
                          : 0;
}

static inline bool utf8_continues(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

/* Takes one character off the front of a non-empty text, or one byte that is NOT_UTF8. */
int32_t utf8_take(struct text *text);

/* Writes up to four bytes, and returns how many. What is no character becomes U+FFFD. */
size_t utf8_put(uint32_t character, char *out);

#endif
