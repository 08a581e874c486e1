/* Puts the results of several models side by side in one. */
#ifndef TOOL_RESULT_MERGE_H
#define TOOL_RESULT_MERGE_H

#include "tool/result/result.h"

/* People get each of the part's tables under its model's name. Programs get one table for each key,
 * with the column `model`, which is null for a NULL `model`. */
void merge_tables(struct result *whole, const struct result *part, const char *model);

/* Its headlines and passages. */
void merge_text(struct result *whole, const struct result *part, const char *model);
void merge_finding(struct result *whole, const struct finding *finding, const char *model);

#endif
