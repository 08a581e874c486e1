/* Text from a trace is arbitrary bytes. These make it safe to show. */
#ifndef TOOL_BASE_UNICODE_H
#define TOOL_BASE_UNICODE_H

#include "core/utf8.h"
#include "tool/base/vector.h"

/* Whether a character could steer a terminal, or reorder the text around it. */
bool is_control(int32_t character);

/* Valid UTF-8 on one line, with control characters and stray bytes as C escapes. */
const char *printable(struct text text);

/* With U+FFFD for the bytes that are not UTF-8. */
void append_valid(string_builder *out, struct text text);

/* Terminal columns. */
size_t display_width(const char *string);

/* The longest prefix of at most `width` columns. */
struct text prefix_of_width(const char *string, size_t width);

#endif
