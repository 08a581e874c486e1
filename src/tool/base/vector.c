/* Growing arrays and strings. */
#include "tool/base/vector.h"

#include <stdarg.h>
#include <stdio.h>

/* AddressSanitizer's realloc always moves. Left with little room to spare, a vector then moves
 * nearly whenever it grows, so that a pointer that was kept shows on the smallest input. */
static size_t capacity_for(size_t count, size_t capacity)
{
#if defined SONDE_MOVING_VECTORS || defined SONDE_FUZZ
    return count < 256 ? count : count + count / 32;
#else
    return MAX(count, capacity * 2);
#endif
}

void *vector_grow(void *items, size_t *old_count, size_t *capacity, size_t count, size_t item_size)
{
    if (count > *capacity) {
        size_t grown = capacity_for(count, *capacity);
        items = reallocate(items, grown, item_size);
        *capacity = grown;
    }
    memset((char *)items + *old_count * item_size, 0, (count - *old_count) * item_size);
    *old_count = count;
    return items;
}

/* Returns room for `size` more bytes, which a NUL follows. */
static char *extend(string_builder *builder, size_t size)
{
    char *end = vector_at(builder, builder->count + size);
    builder->count--;
    return end - size;
}

void append(string_builder *builder, struct text text)
{
    char *room = extend(builder, text.size);
    if (text.size > 0)
        memcpy(room, text.bytes, text.size);
}

void append_format(string_builder *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = extend(builder, size);
    va_start(arguments, format);
    vsnprintf(room, size + 1, format, arguments);
    va_end(arguments);
}
