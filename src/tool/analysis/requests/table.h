/* tables.requests: each request's tokens, and where its time went. */
#ifndef TOOL_ANALYSIS_REQUESTS_TABLE_H
#define TOOL_ANALYSIS_REQUESTS_TABLE_H

#include "tool/analysis/analysis.h"

extern const struct table_column request_columns[];

/* A copy in which people get the column `model` only if there are several. */
const struct table_column *columns_of_models(const struct trace *trace,
                                             const struct table_column *all);

/* For a table with those columns. */
void request_row_add(struct table *table, const struct trace *trace, const struct request *request);

/* Keeps the first `most` requests, and those that waited longest. */
struct request_list *request_list_begin(const struct analysis *analysis, size_t most);

/* By number. Sets `left_out` to how many there was no room for. */
struct table *request_list_table(struct request_list *list, uint64_t *left_out);

/* Those whose clients waited longest for a first token, and stalled after it. */
struct table *request_list_slowest(const struct request_list *list, const char *title, size_t rows);

#endif
