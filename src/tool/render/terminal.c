/* Width, colour and line breaks. */
#include "tool/render/terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tool/base/job.h"
#include "tool/base/unicode.h"

enum {
    LONGEST_PROSE = 100
};

struct terminal terminal_of(FILE *out)
{
    struct terminal terminal = {out, SIZE_MAX, false};
    const char *columns = getenv("COLUMNS");
    long wanted = columns ? strtol(columns, NULL, 10) : 0;
    struct winsize size;
    if (wanted <= 0 && ioctl(fileno(out), TIOCGWINSZ, &size) == 0)
        wanted = size.ws_col;
    if (wanted > 0)
        terminal.width = (size_t)MAX(wanted, TERMINAL_NARROWEST);

    const char *no_color = getenv("NO_COLOR");
    const char *kind = getenv("TERM");
    terminal.has_color =
        isatty(fileno(out)) && !(no_color && *no_color) && !(kind && strcmp(kind, "dumb") == 0);
    return terminal;
}

void terminal_write(const struct terminal *terminal, enum style style, struct text text)
{
    static const char *const codes[] = {
        [STYLE_BOLD] = "1",      [STYLE_DIM] = "2",   [STYLE_RED] = "1;31",
        [STYLE_YELLOW] = "1;33", [STYLE_CYAN] = "36", [STYLE_GREEN] = "32",
    };
    if (terminal->marks_styles) {
        fprintf(terminal->out, "%c%.*s%c", style + 1, (int)text.size, text.bytes, STYLE_PLAIN + 1);
        return;
    }
    bool colored = terminal->has_color && style != STYLE_PLAIN && text.size > 0;
    if (colored)
        fprintf(terminal->out, "\033[%sm", codes[style]);
    fwrite(text.bytes, 1, text.size, terminal->out);
    if (colored)
        fputs("\033[0m", terminal->out);
}

/* As much as fits in `room` columns, up to a dot between parts or else a space. */
static struct text first_line(const char *words, size_t room, bool may_split_word)
{
    struct text line = prefix_of_width(words, MAX(room, 2));
    if (words[line.size] == '\0')
        return line;
    for (size_t size = line.size; size > line.size / 3; size--) {
        if (starts_with(words + size, " · "))
            return (struct text){words, size};
    }
    const char *space = memrchr(words, ' ', line.size + 1);
    if (space && space > words)
        return (struct text){words, (size_t)(space - words)};
    return may_split_word ? line : (struct text){words, strcspn(words + 1, " ") + 1};
}

size_t terminal_flow(const struct terminal *terminal, enum style style, const char *words,
                     size_t column, size_t indent, size_t width)
{
    for (;; column = indent) {
        struct text line =
            first_line(words, width - MIN(column, width), terminal->width != SIZE_MAX);
        terminal_write(terminal, style, line);
        size_t end = column + display_width(words);
        words += line.size;
        words += starts_with(words, " · ") ? strlen(" · ") : strspn(words, " ");
        if (*words == '\0')
            return end;
        fprintf(terminal->out, "\n%*s", (int)indent, "");
    }
}

void terminal_wrap(const struct terminal *terminal, enum style style, const char *words,
                   size_t column, size_t indent)
{
    terminal_flow(terminal, style, words, column, indent, MIN(terminal->width, LONGEST_PROSE));
    putc('\n', terminal->out);
}
