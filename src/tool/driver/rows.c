/* Collects rows. */
#include "tool/driver/rows.h"

#include "tool/base/map.h"
#include "tool/stats/sample.h"

enum {
    ERRORS_KEPT = 10,
    TEXT_KEPT = 80,
    MOST_METRICS = 1000
};

struct rows rows_new(void)
{
    return (struct rows){json_array(), json_array()};
}

json_t *rows_add(struct rows *rows, uint64_t line, const char *name, json_t *data)
{
    json_t *figures = json_object();
    document_members (key, value, data) {
        if (json_is_number(value))
            json_object_set(figures, key, value);
    }
    json_t *row = json_pack("{s:s, s:o, s:o, s:o, s:O}", "source", rows->source, "line",
                            line ? json_integer((json_int_t)line) : json_null(), "name",
                            document_text(name), "figures", figures, "data", data);
    json_array_append_new(rows->rows, row);
    return row;
}

void rows_add_error(struct rows *rows, uint64_t line, const char *problem, struct text text)
{
    if (rows->error_count++ >= ERRORS_KEPT)
        return;
    text = text_prefix(text, TEXT_KEPT);
    const char *message =
        format("%s%s%.*s", problem, text.size ? ": " : "", (int)text.size, text.bytes);
    json_array_append_new(rows->errors,
                          json_pack("{s:s, s:I, s:o}", "source", rows->source, "line",
                                    (json_int_t)line, "message", document_text(message)));
}

json_t *rows_metrics(const struct rows *rows)
{
    struct map names = {0};
    VECTOR(sample) samples = {0};
    document_each (row, rows->rows) {
        const char *name = member_text(row, "name");
        json_t *figures = json_object_get(row, "figures");
        document_members (key, value, figures) {
            struct text metric = text_of(!name                       ? key
                                         : strcmp(key, "value") == 0 ? name
                                                                     : format("%s.%s", name, key));
            if (names.keys.count == MOST_METRICS && !map_holds(&names, metric))
                continue;
            sample *values = vector_at(&samples, map_number(&names, metric));
            *vector_push(values) = json_number_value(value);
        }
    }
    json_t *metrics = json_object();
    for (size_t i = 0; i < samples.count; i++)
        member_set(metrics, names.keys.items[i].bytes,
                   document_number(summary_of(&samples.items[i]).median));
    return metrics;
}
