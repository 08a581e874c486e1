/* Shortens a result. Its first table and its findings' messages are the last to give way. */
#include "tool/render/screenful.h"

#include "tool/render/cell.h"
#include "tool/render/render.h"

enum {
    FEW_ROWS = 3
};

static ssize_t keep_bytes(void *builder, const char *bytes, size_t size)
{
    append(builder, (struct text){bytes, size});
    return (ssize_t)size;
}

static void close_stream(void *stream)
{
    fclose(stream);
}

static size_t line_count(struct text text)
{
    size_t count = 0;
    for (size_t at = 0; at < text.size; at++)
        count += text.bytes[at] == '\n';
    return count;
}

/* Takes a row from the longest of the tables from `first` on, unless it has only `least`. */
static bool drop_row(struct result *result, size_t first, size_t least)
{
    struct table *longest = NULL;
    for (size_t i = first; i < result->tables.count; i++) {
        struct table *table = result->tables.items[i];
        if (table_is_shown(table) &&
            table_rows_shown(table) >= (longest ? table_rows_shown(longest) : least + 1))
            longest = table;
    }
    if (longest)
        longest->rows_shown = table_rows_shown(longest) - 1;
    return longest != NULL;
}

static bool drop_hint(struct result *result)
{
    for (size_t i = result->findings.count; i-- > 0;) {
        if (result->findings.items[i].hint) {
            result->findings.items[i].hint = NULL;
            return true;
        }
    }
    return false;
}

/* The last that is shown, from `first` on. */
static bool drop_table(struct result *result, size_t first)
{
    for (size_t i = result->tables.count; i-- > first;) {
        if (table_is_shown(result->tables.items[i])) {
            result->tables.items[i]->title = NULL;
            return true;
        }
    }
    return false;
}

static bool shorten(struct result *result)
{
    return drop_row(result, 1, FEW_ROWS) || drop_row(result, 0, (size_t)3 * FEW_ROWS) ||
           drop_table(result, 2) || drop_hint(result) || drop_row(result, 1, 1) ||
           drop_row(result, 0, FEW_ROWS) || drop_table(result, 1) || drop_row(result, 0, 1);
}

struct screenful screenful_of(struct result *result, size_t width, size_t height)
{
    string_builder *text = NEW(string_builder);
    FILE *out = fopencookie(text, "w", (cookie_io_functions_t){.write = keep_bytes});
    if (!out)
        fail("out of memory");
    setvbuf(out, NULL, _IONBF, 0);
    defer(close_stream, out);
    struct terminal terminal = {out, MAX(width, (size_t)TERMINAL_NARROWEST), .marks_styles = true};
    vector_each (table, &result->tables)
        (*table)->rows_shown = MIN(table_rows_shown(*table), MAX(height, 1));
    for (bool is_whole = true;; is_whole = false) {
        text->count = 0;
        render_text_on(&terminal, result);
        if (line_count(built(text)) <= height)
            return (struct screenful){built(text), is_whole};
        if (!shorten(result))
            return (struct screenful){built(text), false};
    }
}
