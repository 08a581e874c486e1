/* Small helpers that all of Sonde shares. */
#ifndef CORE_COMMON_H
#define CORE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the file format is read in place");

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define INLINED __attribute__((always_inline)) static inline
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* libc's evaluate an argument twice. That repeats a call, and lets a value that another thread or
 * process writes get past its bound. */
#undef MIN
#undef MAX
#define MIN(a, b) EITHER(a, <, b, __COUNTER__)
#define MAX(a, b) EITHER(a, >, b, __COUNTER__)
#define EITHER(a, beats, b, number) EITHER_NUMBERED(a, beats, b, number)
#define EITHER_NUMBERED(a, beats, b, number)                               \
    ({                                                                     \
        __typeof__(1 ? (a) : (b)) left##number = (a), right##number = (b); \
        left##number beats right##number ? left##number : right##number;   \
    })

enum {
    CACHE_LINE = 64
};

/* Reached without a call into the dynamic loader, which may allocate. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* In place of `static`, for a large zeroed array in a preloaded library. Linkers put such symbols
 * last, so the small variables that each process writes as it starts share one page. */
#define LARGE_ARRAY __attribute__((common, visibility("hidden")))

/* A tick's length is in nanoseconds, with 32 bits of fraction. */
static inline uint64_t ticks_to_ns(uint64_t ticks, uint64_t tick_length)
{
    return (uint64_t)((unsigned __int128)ticks * tick_length >> 32);
}

/* Bytes that are usually UTF-8, but need not be, and may hold NULs. */
struct text {
    const char *bytes;
    size_t size;
};

static inline struct text text_of(const char *string)
{
    return (struct text){string ? string : "", string ? strlen(string) : 0};
}

/* The longest prefix within `limit` bytes that does not split a UTF-8 character. */
static inline struct text text_prefix(struct text text, size_t limit)
{
    if (text.size <= limit)
        return text;
    size_t size = limit;
    while (size > 0 && limit - size < 3 && ((unsigned char)text.bytes[size] & 0xC0) == 0x80)
        size--;
    return (struct text){text.bytes, size};
}

static inline struct text text_after(struct text text, size_t size)
{
    return (struct text){text.bytes + size, text.size - size};
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

static inline bool ends_with(struct text text, const char *suffix)
{
    size_t size = strlen(suffix);
    return text.size >= size && memcmp(text.bytes + text.size - size, suffix, size) == 0;
}

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

#endif
