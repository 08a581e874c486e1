/* Giving up, memory and text. */
#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail(const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    /* Names from a damaged file may hold anything. */
    for (char *at = line; *at; at++) {
        if ((unsigned char)*at < ' ')
            *at = '?';
    }
    fprintf(stderr, "engine: %s\n", line);
    exit(2);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        fail("out of memory for %zu items of %zu bytes", count, size);
    return memory;
}

struct text text_of(const char *string)
{
    return (struct text){string, strlen(string)};
}

struct text text_after(struct text text, size_t count)
{
    return (struct text){text.bytes + count, text.size - count};
}

bool text_is(struct text text, const char *string)
{
    return text.size == strlen(string) && text_starts_with(text, text_of(string));
}

bool text_starts_with(struct text text, struct text start)
{
    return text.size >= start.size && memcmp(text.bytes, start.bytes, start.size) == 0;
}

char *text_copy(struct text text)
{
    return memcpy(allocate(text.size + 1, 1), text.bytes, text.size);
}

uint32_t take_character(struct text *text)
{
    const unsigned char *bytes = (const unsigned char *)text->bytes;
    size_t size = bytes[0] < 0xC0 ? 1 : bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    uint32_t character = size == 1 ? bytes[0] : bytes[0] & (0x7FU >> size);
    bool is_whole = size <= text->size && (bytes[0] & 0xC0) != 0x80;
    for (size_t i = 1; is_whole && i < size; i++) {
        is_whole = (bytes[i] & 0xC0) == 0x80;
        character = character << 6 | (bytes[i] & 0x3FU);
    }
    *text = text_after(*text, is_whole ? size : 1);
    return is_whole ? character : 0xFFFD;
}
