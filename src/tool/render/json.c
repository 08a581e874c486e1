/* A result as one JSON object, with a row or a finding to a line. */
#include "tool/base/json.h"

#include <inttypes.h>

#include "tool/render/render.h"

enum {
    SCHEMA = 1
};

/* A table may have millions of numbers, and printf() takes several times as long. */
static void write_digits(FILE *out, uint64_t number)
{
    char digits[20];
    char *first = digits + sizeof digits;
    do
        *--first = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    fwrite_unlocked(first, 1, (size_t)(digits + sizeof digits - first), out);
}

static void write_value(FILE *out, struct value value)
{
    if (value.type == VALUE_TEXT)
        json_write_text(out, value.text);
    else if (value.type == VALUE_REAL)
        json_write_real(out, value.real);
    else if (value.type == VALUE_INT && value.i < 0)
        fprintf(out, "%" PRId64, value.i);
    else if (value.type == VALUE_INT || value.type == VALUE_UINT)
        write_digits(out, value.u);
    else
        fputs(value.type == VALUE_NULL ? "null" : value.u ? "true" : "false", out);
}

static void write_member(FILE *out, const char *separator, const char *key, struct value value)
{
    fputs(separator, out);
    json_write_text(out, text_of(key));
    fputs(": ", out);
    write_value(out, value);
}

/* What comes before a column's value. Empty if its key has to be escaped. */
static struct text lead_of(const struct table *table, size_t column)
{
    const char *key = table->columns[column].key;
    bool is_plain = !key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789_")];
    return text_of(is_plain ? format("%s\"%s\": ", column ? ", " : "", key) : "");
}

static void write_table(FILE *out, const struct table *table)
{
    size_t rows = table_rows(table);
    struct text *leads = allocate(table->width, sizeof *leads);
    for (size_t column = 0; column < table->width; column++)
        leads[column] = lead_of(table, column);
    json_write_text(out, text_of(table->key));
    fputs(": [", out);
    for (size_t row = 0; row < rows; row++) {
        const struct value *values = table_row(table, row);
        fputs(row ? ",\n      {" : "\n      {", out);
        for (size_t column = 0; column < table->width; column++) {
            if (leads[column].size == 0) {
                write_member(out, column ? ", " : "", table->columns[column].key, values[column]);
                continue;
            }
            fwrite_unlocked(leads[column].bytes, 1, leads[column].size, out);
            write_value(out, values[column]);
        }
        putc('}', out);
    }
    fputs(rows ? "\n    ]" : "]", out);
}

static void write_finding(FILE *out, const struct finding *finding)
{
    write_member(out, "{", "code", string_value(finding->code));
    write_member(out, ", ", "severity", string_value(severity_name(finding->severity)));
    write_member(out, ", ", "message", string_value(finding->message));
    write_member(out, ", ", "hint", string_value(finding->hint));
    vector_each (fact, &finding->evidence)
        write_member(out, ", ", fact->key, fact->value);
    putc('}', out);
}

void render_json(FILE *out, const struct result *result)
{
    fprintf(out, "{\n  \"schema\": %d,\n  \"facts\": {", SCHEMA);
    vector_each (fact, &result->facts)
        write_member(out, fact == result->facts.items ? "\n    " : ",\n    ", fact->key,
                     fact->value);
    fputs("\n  },\n  \"tables\": {", out);
    const char *separator = "\n    ";
    vector_each (table, &result->tables) {
        if (!(*table)->key || (*table)->is_figure)
            continue;
        fputs(separator, out);
        write_table(out, *table);
        separator = ",\n    ";
    }
    fputs("\n  },\n  \"findings\": [", out);
    vector_each (finding, &result->findings) {
        fputs(finding == result->findings.items ? "\n    " : ",\n    ", out);
        write_finding(out, finding);
    }
    fputs(result->findings.count ? "\n  ]\n}\n" : "]\n}\n", out);
}
