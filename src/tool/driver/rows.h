/* Figures as structured rows, whatever they came from. A row is
 *
 *     {"source": "stdout", "line": 3, "name": "tg64", "figures": {"tokens_per_s": 71.3}, "data": …}
 *
 * where `data` is the record as its source had it. */
#ifndef TOOL_DRIVER_ROWS_H
#define TOOL_DRIVER_ROWS_H

#include "tool/base/document.h"

struct rows {
    json_t *rows;
    json_t *errors; /* the first few: {"source", "line", "message"} */
    uint64_t error_count;
    const char *source; /* that is being read */
};

struct rows rows_new(void);

/* Its figures are the numbers in `data`. `name` may be NULL, and `line` 0. Returns the row. */
json_t *rows_add(struct rows *rows, uint64_t line, const char *name, json_t *data);
void rows_add_error(struct rows *rows, uint64_t line, const char *problem, struct text text);

/* One process gives one value of each metric: the median of its rows. A metric is NAME.FIGURE, or
 * for a row without a name, FIGURE. */
json_t *rows_metrics(const struct rows *rows);

/* Reads what a program printed: JSON Lines, or the JSON of llama-bench or Google Benchmark. */
void rows_read_output(struct rows *rows, const char *path);

#endif
