/* A table as people see it, whatever the format. */
#ifndef TOOL_RENDER_CELL_H
#define TOOL_RENDER_CELL_H

#include "tool/result/result.h"

/* Printable. A bar is not part of it. */
const char *cell_text(struct value value, enum unit unit);

/* `fraction` of `width` columns, in eighths. */
const char *bar_of(double fraction, size_t width);

static inline bool unit_has_bar(enum unit unit)
{
    return unit == UNIT_BAR || unit == UNIT_GAUGE || unit == UNIT_NS_BAR;
}

static inline bool table_is_shown(const struct table *table)
{
    return table->title && table_rows(table) > 0;
}

static inline size_t table_rows_shown(const struct table *table)
{
    return table->rows_shown ? MIN(table->rows_shown, table_rows(table)) : table_rows(table);
}

/* False also for a column with nothing in it. */
bool column_is_shown(const struct table *table, size_t column);
bool column_is_numeric(const struct table *table, size_t column);

/* What a full bar stands for. */
double column_largest(const struct table *table, size_t column);

/* Says how many rows are left out, or is NULL. */
const char *table_remainder(const struct table *table);

#endif
