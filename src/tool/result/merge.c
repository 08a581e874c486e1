/* Puts the results of several models side by side in one. */
#include "tool/result/merge.h"

static const char *of_model(const char *model, const char *words)
{
    return model && words ? format("%s: %s", model, words) : words;
}

static struct table *table_for(struct result *whole, const struct table *part)
{
    struct table *known = (struct table *)result_table_named(whole, part->key);
    if (known)
        return known;
    bool has_column = false;
    for (size_t i = 0; i < part->width; i++)
        has_column |= strcmp(part->columns[i].key, "model") == 0;
    struct table_column *columns = allocate(part->width + 2, sizeof *columns);
    memcpy(columns, part->columns, part->width * sizeof *columns);
    columns[part->width].key = has_column ? NULL : "model";
    struct table *table = result_table(whole, part->key, NULL, columns);
    table->is_figure = part->is_figure;
    return table;
}

static void merge_rows(struct result *whole, const struct table *part, const char *model)
{
    struct table *table = table_for(whole, part);
    for (size_t row = 0; row < table_rows(part); row++) {
        table_add_cells(table, table_row(part, row), part->width);
        if (table->width > part->width)
            table_row(table, table_rows(table) - 1)[part->width] = string_value(model);
    }
}

void merge_tables(struct result *whole, const struct result *part, const char *model)
{
    vector_each (table, &part->tables) {
        /* A figure is drawn of one model. */
        if ((*table)->key && !((*table)->is_figure && result_table_named(whole, (*table)->key)))
            merge_rows(whole, *table, model);
    }
    vector_each (table, &part->tables) {
        if (!(*table)->title)
            continue;
        struct table *shown = NEW(struct table);
        *shown = **table;
        shown->key = NULL;
        shown->title = of_model(model, shown->title);
        *vector_push(&whole->tables) = shown;
    }
}

void merge_text(struct result *whole, const struct result *part, const char *model)
{
    vector_each (headline, &part->headlines)
        *vector_push(&whole->headlines) = of_model(model, *headline);
    vector_each (passage, &part->passages) {
        struct passage merged = *passage;
        merged.title = of_model(model, passage->title);
        *vector_push(&whole->passages) = merged;
    }
}

void merge_finding(struct result *whole, const struct finding *finding, const char *model)
{
    struct finding merged = *finding;
    bool names_model = false;
    vector_each (fact, &finding->evidence)
        names_model |= strcmp(fact->key, "model") == 0;
    if (model && !names_model) {
        merged.message = of_model(model, finding->message);
        finding_fact(&merged, "model", string_value(model));
    }
    *vector_push(&whole->findings) = merged;
}
