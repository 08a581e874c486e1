/* What the place that text goes to can take. */
#ifndef TOOL_RENDER_TERMINAL_H
#define TOOL_RENDER_TERMINAL_H

#include <stdio.h>

#include "core/common.h"

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_RED,
    STYLE_YELLOW,
    STYLE_CYAN,
    STYLE_GREEN,
    STYLE_LIMIT
};

enum {
    TERMINAL_NARROWEST = 30
};

struct terminal {
    FILE *out;
    size_t width; /* SIZE_MAX for a pipe or a file, unless COLUMNS is set */
    bool has_color;
    bool marks_styles; /* for a screen: by one byte each, which printable text never has */
};

static inline bool is_style_mark(char byte)
{
    return byte >= 1 && byte <= STYLE_LIMIT;
}

static inline enum style marked_style(char mark)
{
    return (enum style)(mark - 1);
}

struct terminal terminal_of(FILE *out);
void terminal_write(const struct terminal *terminal, enum style style, struct text text);

/* Writes a printable paragraph and ends the line. The cursor is at `column`, and further lines
 * begin at `indent`. */
void terminal_wrap(const struct terminal *terminal, enum style style, const char *words,
                   size_t column, size_t indent);

/* The same within `width`, without ending the last line. Returns the cursor's column. */
size_t terminal_flow(const struct terminal *terminal, enum style style, const char *words,
                     size_t column, size_t indent, size_t width);

#endif
