/* Lays a passage out: subjects and times in columns, and then words that wrap. */
#include "tool/render/text_passage.h"

#include "tool/base/unicode.h"
#include "tool/render/cell.h"

enum {
    FIRST_INDENT = 6,
    INDENT = 2,
    TIME_WIDTH = 9,
    GAP = 2,
    LEAST_ROOM = 30 /* for words beside the columns; with less they go below */
};

static size_t indent_of(const struct remark *remark)
{
    return remark->indent ? FIRST_INDENT + INDENT * (remark->indent - 1) : 0;
}

/* Goes to `margin` on a new line if `width` more columns do not fit. Returns the cursor's. */
static size_t make_room(const struct terminal *terminal, size_t column, size_t width, size_t margin)
{
    bool fits = column + GAP + width <= terminal->width;
    fprintf(terminal->out, "%s%*s", fits ? "" : "\n", (int)(fits ? GAP : margin), "");
    return fits ? column + GAP : margin;
}

static void write_remark(const struct terminal *terminal, const struct remark *remark,
                         size_t subject_width)
{
    size_t column = indent_of(remark);
    fprintf(terminal->out, "%*s", (int)column, "");
    column = terminal_flow(terminal, STYLE_PLAIN, remark->subject, column, column, terminal->width);
    const char *time = remark->ns.type == VALUE_NULL ? "" : cell_text(remark->ns, UNIT_NS);
    size_t margin = MIN(subject_width + TIME_WIDTH, terminal->width);
    if ((time[0] || remark->body || remark->verdict) && column + display_width(time) < margin) {
        fprintf(terminal->out, "%*s", (int)(margin - column - display_width(time)), "");
        terminal_write(terminal, STYLE_DIM, text_of(time));
        column = margin;
    }
    margin = margin + GAP + LEAST_ROOM <= terminal->width ? margin + GAP
                                                          : indent_of(remark) + FIRST_INDENT;

    if (remark->body) {
        column = make_room(terminal, column, LEAST_ROOM, margin);
        column = terminal_flow(terminal, STYLE_PLAIN, printable(text_of(remark->body)), column,
                               margin, terminal->width);
    }
    if (remark->verdict) {
        const char *verdict = printable(text_of(remark->verdict));
        enum style style = !remark->is_fault
                               ? (strcmp(verdict, "OK") == 0 ? STYLE_GREEN : STYLE_DIM)
                           : remark->severity == SEVERITY_ERROR ? STYLE_RED
                                                                : STYLE_YELLOW;
        size_t width = remark->body || !remark->is_fault ? display_width(verdict) : LEAST_ROOM;
        terminal_flow(terminal, style, verdict, make_room(terminal, column, width, margin), margin,
                      terminal->width);
    }
    putc('\n', terminal->out);
    if (remark->hint) {
        fprintf(terminal->out, "%*s", (int)margin, "");
        terminal_flow(terminal, STYLE_DIM, printable(text_of(remark->hint)), margin, margin,
                      terminal->width);
        putc('\n', terminal->out);
    }
}

void text_passage(const struct terminal *terminal, const struct passage *passage)
{
    size_t subject_width = 0;
    vector_each (remark, &passage->remarks)
        subject_width = MAX(subject_width, indent_of(remark) + display_width(remark->subject));
    terminal_wrap(terminal, STYLE_BOLD, printable(text_of(passage->title)), 0, 0);
    vector_each (remark, &passage->remarks)
        write_remark(terminal, remark, subject_width);
}
