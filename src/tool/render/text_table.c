/* Lays a table out. Where it is too wide, long names shrink, extra columns go, and then the rest.
 */
#include "tool/render/text_table.h"

#include "tool/base/unicode.h"
#include "tool/render/cell.h"

enum {
    GAP = 2,
    BAR_WIDTH = 12,
    ROOMY_TEXT = 32,
    SHORTEST_TEXT = 8,
    SHORTEST_BAR = 4
};

enum worth {
    WORTH_EXTRA,
    WORTH_USUAL,
    WORTH_VITAL
};

/* A column on the screen. A share with a bar makes two. */
struct lane {
    const char **cells; /* the title, then the rows */
    size_t column;
    size_t width; /* 0 once it is left out */
    bool is_bar;
    bool is_numeric;
    enum worth worth;
    bool keeps_end;
};

typedef VECTOR(struct lane) lanes;

static lanes make_lanes(const struct table *table)
{
    lanes made = {0};
    size_t rows = table_rows_shown(table);
    for (size_t column = 0; column < table->width; column++) {
        const struct table_column *about = &table->columns[column];
        if (!column_is_shown(table, column))
            continue;
        struct lane lane = {allocate(rows + 1, sizeof(char *)),
                            column,
                            0,
                            false,
                            column_is_numeric(table, column),
                            about->is_extra   ? WORTH_EXTRA
                            : about->is_vital ? WORTH_VITAL
                                              : WORTH_USUAL,
                            about->unit == UNIT_PATH};
        for (size_t row = 0; row <= rows; row++) {
            lane.cells[row] =
                row == 0 ? about->title : cell_text(table_row(table, row - 1)[column], about->unit);
            lane.width = MAX(lane.width, display_width(lane.cells[row]));
        }
        *vector_push(&made) = lane;
        if (unit_has_bar(about->unit))
            *vector_push(&made) = (struct lane){allocate(rows + 1, sizeof(char *)), column,
                                                BAR_WIDTH, .is_bar = true, .worth = WORTH_USUAL};
    }
    return made;
}

static size_t total_width(const lanes *all)
{
    size_t total = 0;
    vector_each (lane, all)
        total += lane->width ? lane->width + (total ? GAP : 0) : 0;
    return total;
}

static void shrink(lanes *all, size_t width, bool bars, size_t least)
{
    for (size_t total = total_width(all); total > width; total--) {
        struct lane *widest = NULL;
        vector_each (lane, all) {
            if (!lane->is_numeric && lane->is_bar == bars &&
                lane->width > (widest ? widest->width : least))
                widest = lane;
        }
        if (!widest)
            return;
        widest->width--;
    }
}

static void leave_out(lanes *all, size_t width, enum worth most)
{
    for (size_t i = all->count; i-- > 1 && total_width(all) > width;) {
        if (all->items[i].worth <= most)
            all->items[i].width = 0;
    }
}

static void fit(lanes *all, size_t width)
{
    shrink(all, width, false, ROOMY_TEXT);
    leave_out(all, width, WORTH_EXTRA);
    shrink(all, width, true, SHORTEST_BAR);
    shrink(all, width, false, SHORTEST_TEXT);
    leave_out(all, width, WORTH_USUAL);
    leave_out(all, width, WORTH_VITAL);
}

static void draw_bars(const struct table *table, struct lane *lane)
{
    double largest = column_largest(table, lane->column);
    lane->cells[0] = "";
    for (size_t row = 0; row < table_rows_shown(table); row++) {
        double share = value_number(table_row(table, row)[lane->column]);
        lane->cells[row + 1] = bar_of(largest > 0 ? share / largest : 0, lane->width);
    }
}

static const char *shortened(const char *cell, const struct lane *lane)
{
    if (!lane->keeps_end) {
        struct text kept = prefix_of_width(cell, lane->width - 1);
        return format("%.*s…", (int)kept.size, kept.bytes);
    }
    const char *end = cell;
    for (size_t cut = display_width(cell) - lane->width; display_width(end) >= lane->width; cut++)
        end = cell + prefix_of_width(cell, cut + 1).size;
    return format("…%s", end);
}

static void write_line(const struct terminal *terminal, const lanes *all, size_t line)
{
    size_t owed = 0; /* spaces, which are written only if something follows them */
    vector_each (lane, all) {
        if (lane->width == 0)
            continue;
        const char *cell = lane->cells[line];
        if (display_width(cell) > lane->width)
            cell = shortened(cell, lane);
        size_t padding = lane->width - display_width(cell);
        owed += lane->is_numeric ? padding : 0;
        if (*cell) {
            fprintf(terminal->out, "%*s", (int)owed, "");
            terminal_write(terminal,
                           line == 0      ? STYLE_DIM
                           : lane->is_bar ? STYLE_CYAN
                                          : STYLE_PLAIN,
                           text_of(cell));
            owed = 0;
        }
        owed += GAP + (lane->is_numeric ? 0 : padding);
    }
    putc('\n', terminal->out);
}

void text_table(const struct terminal *terminal, const struct table *table)
{
    lanes all = make_lanes(table);
    fit(&all, terminal->width);
    vector_each (lane, &all) {
        if (lane->is_bar)
            draw_bars(table, lane);
    }
    terminal_wrap(terminal, STYLE_BOLD, printable(text_of(table->title)), 0, 0);
    for (size_t line = 0; line <= table_rows_shown(table); line++)
        write_line(terminal, &all, line);
    if (table_remainder(table))
        terminal_wrap(terminal, STYLE_DIM, table_remainder(table), 0, 0);
}
