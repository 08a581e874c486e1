/* Builds results. */
#include "tool/result/result.h"

#include <math.h>

struct value bool_value(bool value)
{
    return (struct value){VALUE_BOOL, .u = value};
}

struct value int_value(int64_t value)
{
    return (struct value){VALUE_INT, .i = value};
}

struct value uint_value(uint64_t value)
{
    return (struct value){VALUE_UINT, .u = value};
}

struct value real_value(double value)
{
    return (struct value){VALUE_REAL, .real = value};
}

struct value text_value(struct text text)
{
    return (struct value){VALUE_TEXT, .text = text};
}

struct value string_value(const char *string)
{
    return value_if(string != NULL, text_value(text_of(string)));
}

struct value count_value(int64_t count)
{
    return value_if(count >= 0, int_value(count));
}

struct value label_value(struct text text)
{
    return value_if(text.size > 0, text_value(text));
}

struct value ratio_value(double numerator, double denominator)
{
    return denominator > 0 && numerator >= 0 ? real_value(numerator / denominator) : NO_VALUE;
}

struct value finite_value(double value)
{
    return value_if(isfinite(value), real_value(value));
}

double value_number(struct value value)
{
    return value.type == VALUE_INT    ? (double)value.i
           : value.type == VALUE_UINT ? (double)value.u
           : value.type == VALUE_REAL ? value.real
                                      : 0;
}

void result_fact(struct result *result, const char *key, struct value value)
{
    *vector_push(&result->facts) = (struct fact){key, value};
}

struct value result_get(const struct result *result, const char *key)
{
    vector_each (fact, &result->facts) {
        if (strcmp(fact->key, key) == 0)
            return fact->value;
    }
    return NO_VALUE;
}

void result_headline_of(struct result *result, const char *const *parts, size_t count)
{
    string_builder line = {0};
    for (size_t i = 0; i < count; i++) {
        if (parts[i] && parts[i][0])
            append_format(&line, "%s%s", line.count ? " · " : "", parts[i]);
    }
    if (line.count > 0)
        *vector_push(&result->headlines) = line.items;
}

struct table *result_table(struct result *result, const char *key, const char *title,
                           const struct table_column *columns)
{
    struct table *table = NEW(struct table);
    *table = (struct table){.key = key, .title = title, .columns = columns};
    while (columns[table->width].key)
        table->width++;
    *vector_push(&result->tables) = table;
    return table;
}

struct table *result_figure(struct result *result, const char *key,
                            const struct table_column *columns)
{
    struct table *table = result_table(result, key, NULL, columns);
    table->is_figure = true;
    return table;
}

const struct table *result_table_named(const struct result *result, const char *key)
{
    vector_each (table, &result->tables) {
        if ((*table)->key && strcmp((*table)->key, key) == 0)
            return *table;
    }
    return NULL;
}

struct value table_cell(const struct table *table, size_t row, const char *key)
{
    for (size_t i = 0; i < table->width; i++) {
        if (strcmp(table->columns[i].key, key) == 0)
            return table_row(table, row)[i];
    }
    return NO_VALUE;
}

void result_make_main(struct result *result, struct table *table)
{
    vector_each (other, &result->tables) {
        if (*other == table)
            *other = result->tables.items[0];
    }
    result->tables.items[0] = table;
}

void table_add_cells(struct table *table, const struct value *cells, size_t count)
{
    for (size_t i = 0; i < table->width; i++)
        *vector_push(&table->cells) = i < count ? cells[i] : NO_VALUE;
}

struct ranked {
    double number;
    size_t row;
};

static int by_rank(const void *a, const void *b)
{
    const struct ranked *left = a;
    const struct ranked *right = b;
    int order = ORDER(right->number, left->number);
    return order ? order : ORDER(left->row, right->row);
}

void table_sort(struct table *table, const char *key)
{
    size_t column = 0;
    while (strcmp(table->columns[column].key, key) != 0)
        column++;
    size_t rows = table_rows(table);
    struct ranked *ranks = allocate(rows, sizeof *ranks);
    for (size_t row = 0; row < rows; row++)
        ranks[row] = (struct ranked){value_number(table_row(table, row)[column]), row};
    qsort(ranks, rows, sizeof *ranks, by_rank);
    struct value *sorted = allocate(table->cells.count, sizeof *sorted);
    for (size_t row = 0; row < rows; row++)
        memcpy(sorted + row * table->width, table_row(table, ranks[row].row),
               table->width * sizeof *sorted);
    release(ranks);
    release(table->cells.items);
    table->cells.items = sorted;
    table->cells.capacity = table->cells.count;
}

struct finding *result_finding(struct result *result, enum severity severity, const char *code,
                               const char *message, const char *hint)
{
    struct finding *finding = vector_push(&result->findings);
    *finding =
        (struct finding){.code = code, .severity = severity, .message = message, .hint = hint};
    return finding;
}

void result_put_first(struct result *result, const char *code)
{
    struct finding *findings = result->findings.items;
    for (size_t i = 0; i < result->findings.count; i++) {
        struct finding moved = findings[i];
        if (strcmp(moved.code, code) == 0) {
            memmove(findings + 1, findings, i * sizeof moved);
            findings[0] = moved;
            return;
        }
    }
}

void result_sort_findings(struct result *result)
{
    struct finding *findings = result->findings.items;
    for (size_t i = 1; i < result->findings.count; i++) {
        struct finding moved = findings[i];
        size_t at = i;
        for (; at > 0 && findings[at - 1].severity > moved.severity; at--)
            findings[at] = findings[at - 1];
        findings[at] = moved;
    }
}

bool result_finds(const struct result *result, const char *code)
{
    vector_each (finding, &result->findings) {
        if (strcmp(finding->code, code) == 0)
            return true;
    }
    return false;
}

bool result_has(const struct result *result, enum severity severity)
{
    vector_each (finding, &result->findings) {
        if (finding->severity == severity)
            return true;
    }
    return false;
}

const char *severity_name(enum severity severity)
{
    return severity == SEVERITY_ERROR ? "error" : severity == SEVERITY_WARNING ? "warning" : "note";
}
