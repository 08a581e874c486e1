/* Chooses which of a group's values are checked. */
#ifndef TOOL_VERIFY_SAMPLE_H
#define TOOL_VERIFY_SAMPLE_H

#include "tool/verify/graph.h"

/* Some columns of one row of a node. Rows are counted through the three outer axes. For SET_ROWS
 * they are those of its first source, not of the cache that it writes to. */
struct row_part {
    size_t node;
    int64_t row;
    int64_t first;
    int64_t count;
};

typedef VECTOR(struct row_part) row_parts;

enum effort {
    EFFORT_LIGHT,    /* the end of the last row, and a little more */
    EFFORT_THOROUGH, /* all columns, if they are not too many, over some dozens of rows */
    EFFORT_ALL
};

/* From each result of the group, all of whose ops must have a reference. */
row_parts sample_group(const struct graph *graph, struct group group, enum effort effort,
                       uint64_t seed);

/* The same columns in other rows, and other columns in the same row. */
row_parts sample_around(const struct graph *graph, struct row_part part);

/* The part that holds the value with this index. */
row_parts sample_at(const struct graph *graph, const struct tensor *node, uint64_t index);

#endif
