/* A result for the terminal. */
#include "tool/base/unicode.h"
#include "tool/render/cell.h"
#include "tool/render/render.h"
#include "tool/render/text_passage.h"
#include "tool/render/text_table.h"

static void write_paragraph(const struct terminal *terminal, enum style style, const char *words,
                            size_t indent)
{
    fprintf(terminal->out, "%*s", (int)indent, "");
    terminal_wrap(terminal, style, printable(text_of(words)), indent, indent);
}

static void write_finding(const struct terminal *terminal, const struct finding *finding,
                          size_t indent, size_t body_indent)
{
    static const enum style styles[] = {STYLE_RED, STYLE_YELLOW, STYLE_CYAN};
    const char *severity = severity_name(finding->severity);
    fprintf(terminal->out, "%*s", (int)indent, "");
    terminal_write(terminal, styles[finding->severity], text_of(severity));
    const char *words = format("%s: %s", finding->code, finding->message);
    fputs("  ", terminal->out);
    terminal_wrap(terminal, STYLE_PLAIN, printable(text_of(words)), indent + strlen(severity) + 2,
                  body_indent);
    if (finding->hint && finding->hint[0])
        write_paragraph(terminal, STYLE_DIM, finding->hint, body_indent);
}

/* A command must stay whole to be pasted, unless the terminal would break it anyway. */
static void write_next(const struct terminal *terminal, const char *command, size_t indent)
{
    const char *line = format("next: %s", command);
    if (terminal->width == SIZE_MAX)
        fprintf(terminal->out, "%*s%s\n", (int)indent, "", printable(text_of(line)));
    else
        write_paragraph(terminal, STYLE_DIM, line, indent);
}

void render_text_on(const struct terminal *terminal, const struct result *result)
{
    FILE *out = terminal->out;
    vector_each (headline, &result->headlines)
        write_paragraph(terminal, headline == result->headlines.items ? STYLE_BOLD : STYLE_PLAIN,
                        *headline, 0);
    vector_each (passage, &result->passages) {
        putc('\n', out);
        text_passage(terminal, passage);
    }
    vector_each (table, &result->tables) {
        if (table_is_shown(*table)) {
            putc('\n', out);
            text_table(terminal, *table);
        }
    }
    if (result->findings.count > 0 || result->closing || result->next)
        putc('\n', out);
    vector_each (finding, &result->findings)
        write_finding(terminal, finding, 0, strlen(severity_name(finding->severity)) + 2);
    if (result->closing)
        write_paragraph(terminal, STYLE_BOLD, result->closing, 0);
    if (result->command)
        fprintf(out, "\n%s\n", printable(text_of(result->command)));
    if (result->next)
        write_next(terminal, result->next, 0);
}

void render_text(FILE *out, const struct result *result)
{
    struct terminal terminal = terminal_of(out);
    render_text_on(&terminal, result);
}

void render_brief(FILE *out, const char *opening, const struct result *result)
{
    static const char prefix[] = "sonde: ";
    size_t indent = strlen(prefix);
    struct terminal terminal = terminal_of(out);
    fprintf(out, "%s%s\n", prefix, printable(text_of(opening)));
    vector_each (headline, &result->headlines)
        write_paragraph(&terminal, STYLE_PLAIN, *headline, indent);
    vector_each (finding, &result->findings)
        write_finding(&terminal, finding, indent, indent);
    if (result->next)
        write_next(&terminal, result->next, indent);
}
