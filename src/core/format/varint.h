/* LEB128 integers, and a bounds-checked cursor to read them with. */
#ifndef CORE_FORMAT_VARINT_H
#define CORE_FORMAT_VARINT_H

#include "core/common.h"

enum {
    VARINT_MAX_SIZE = 10
};

static inline size_t varint_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline uint64_t zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static inline int64_t unzigzag(uint64_t value)
{
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}

/* Reading past the end yields nothing and sets `failed`, so a caller checks once, at the end. */
struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){bytes, (const uint8_t *)bytes + size, false};
}

static inline uint64_t cursor_varint(struct cursor *cursor)
{
    if (LIKELY(cursor->at < cursor->end && *cursor->at < 0x80))
        return *cursor->at++;
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}

static inline struct text cursor_bytes(struct cursor *cursor, uint64_t size)
{
    if (size > (uint64_t)(cursor->end - cursor->at)) {
        cursor->failed = true;
        return text_of("");
    }
    struct text bytes = {(const char *)cursor->at, size};
    cursor->at += size;
    return bytes;
}

/* A length, then that many bytes. */
static inline struct text cursor_text(struct cursor *cursor)
{
    return cursor_bytes(cursor, cursor_varint(cursor));
}

#endif
