/* A trace's rows of values, in memory, under keys that hold across builds and runtimes. */
#ifndef TOOL_TENSORS_ROWS_H
#define TOOL_TENSORS_ROWS_H

#include "core/tensor/sketch.h"
#include "tool/tensors/inputs.h"

struct routing {
    size_t count;
    int64_t experts[24]; /* best first */
    float scores[24];
};

struct row {
    uint32_t node;
    uint32_t key;
    uint32_t request; /* or NO_REQUEST */
    uint32_t position;
    uint32_t order;
    uint32_t count;
    uint64_t pass;    /* unique in the trace; its low half is its process's own number */
    uint32_t process; /* its number */
    uint32_t checksum;
    uint16_t model;
    bool no_token; /* `position` is an index within the tensor */
    bool is_finite;
    bool has_sketch;
    float l2;
    float unit;
    int16_t sketch[SKETCH_SIZE];
    float *values;           /* all `count` of them, if they were dumped */
    struct routing *routing; /* in place of all values, for a router's ranking */
};

/* UNKNOWN for a row that is no token's. */
static inline int64_t row_position(const struct row *row)
{
    return row->no_token ? UNKNOWN : (int64_t)row->position;
}

struct rows {
    const struct trace *trace;
    bool only_dumped;
    VECTOR(struct row) all;
    struct inputs *inputs;
    uint64_t left_out; /* past the limit on memory */
    uint64_t dumped_bytes;
    VECTOR(size_t) latest; /* row + 1, by thread */
};

struct rows *rows_begin(struct trace *trace, bool only_dumped);

/* NULL if the trace does not say what the nodes of its pass read. */
static inline const struct pass_graph *graph_of_row(const struct rows *rows, const struct row *row)
{
    return graph_of_pass(rows->inputs, row->process, (uint32_t)row->pass);
}

/* In the order in which they were computed. */
void rows_sort_by_time(struct rows *rows);

#endif
