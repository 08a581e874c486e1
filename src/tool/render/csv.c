/* A result's main table as CSV. A null is an empty field. */
#include <inttypes.h>
#include <math.h>

#include "tool/base/json.h"
#include "tool/base/unicode.h"
#include "tool/render/render.h"

static void write_text(FILE *out, struct text text)
{
    const char *string = printable(text);
    /* A spreadsheet would run it as a formula. */
    char first = string[strspn(string, " ")];
    bool is_formula = first && strchr("=+-@", first);
    if (!is_formula && string[0] && string[0] != ' ' && !strpbrk(string, ",;\"")) {
        fputs(string, out);
        return;
    }
    fputs(is_formula ? "\"'" : "\"", out);
    for (; *string; string++) {
        if (*string == '"')
            putc('"', out);
        putc(*string, out);
    }
    putc('"', out);
}

static void write_field(FILE *out, struct value value, bool is_last)
{
    if (value.type == VALUE_TEXT)
        write_text(out, value.text);
    else if (value.type == VALUE_REAL && isfinite(value.real))
        json_write_real(out, value.real);
    else if (value.type == VALUE_INT)
        fprintf(out, "%" PRId64, value.i);
    else if (value.type == VALUE_UINT)
        fprintf(out, "%" PRIu64, value.u);
    else if (value.type == VALUE_BOOL)
        fputs(value.u ? "true" : "false", out);
    putc(is_last ? '\n' : ',', out);
}

static void write_facts(FILE *out, const struct result *result)
{
    size_t count = result->facts.count;
    for (size_t i = 0; i < count; i++)
        write_field(out, string_value(result->facts.items[i].key), i + 1 == count);
    for (size_t i = 0; i < count; i++)
        write_field(out, result->facts.items[i].value, i + 1 == count);
}

void render_csv(FILE *out, const struct result *result)
{
    if (result->facts_are_main || result->tables.count == 0) {
        write_facts(out, result);
        return;
    }
    const struct table *table = result->tables.items[0];
    for (size_t i = 0; i < table->width; i++)
        write_field(out, string_value(table->columns[i].key), i + 1 == table->width);
    for (size_t row = 0; table->width > 0 && row < table_rows(table); row++) {
        for (size_t i = 0; i < table->width; i++)
            write_field(out, table_row(table, row)[i], i + 1 == table->width);
    }
}
