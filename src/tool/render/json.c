/* A result as one JSON object, with a row or a finding to a line. */
#include "tool/base/json.h"

#include <inttypes.h>

#include "tool/render/render.h"

enum {
    SCHEMA = 1
};

static void write_member(FILE *out, const char *separator, const char *key, struct value value)
{
    fputs(separator, out);
    json_write_text(out, text_of(key));
    fputs(": ", out);
    if (value.type == VALUE_TEXT)
        json_write_text(out, value.text);
    else if (value.type == VALUE_REAL)
        json_write_real(out, value.real);
    else if (value.type == VALUE_INT)
        fprintf(out, "%" PRId64, value.i);
    else if (value.type == VALUE_UINT)
        fprintf(out, "%" PRIu64, value.u);
    else
        fputs(value.type == VALUE_NULL ? "null" : value.u ? "true" : "false", out);
}

static void write_table(FILE *out, const struct table *table)
{
    json_write_text(out, text_of(table->key));
    fputs(": [", out);
    for (size_t row = 0; row < table_rows(table); row++) {
        fputs(row ? ",\n      {" : "\n      {", out);
        for (size_t column = 0; column < table->width; column++)
            write_member(out, column ? ", " : "", table->columns[column].key,
                         table_row(table, row)[column]);
        putc('}', out);
    }
    fputs(table_rows(table) ? "\n    ]" : "]", out);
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
