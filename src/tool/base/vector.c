/* Growing arrays and strings. */
#include "tool/base/vector.h"

#include <stdarg.h>
#include <stdio.h>

void *vector_grow(void *items, size_t *old_count, size_t *capacity, size_t count, size_t item_size)
{
    if (count > *capacity) {
        size_t grown = MAX(count, *capacity * 2);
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
