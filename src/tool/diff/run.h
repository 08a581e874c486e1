/* One side of a comparison, read whole. */
#ifndef TOOL_DIFF_RUN_H
#define TOOL_DIFF_RUN_H

#include "tool/analysis/operations/node_totals.h"
#include "tool/diff/predictions.h"
#include "tool/model/request_tokens.h"
#include "tool/tensors/keys.h"

struct run {
    const char *label;        /* "A" */
    struct analysis analysis; /* its result has the run's own facts and findings */
    const struct trace *trace;
    const struct model *model;
    bool is_one_of_several; /* models in its trace: then all here is that model's */
    struct node_totals *totals;
    struct requests *requests;
    struct predictions *predictions;
    struct rows *rows;
    bool has_loose_rows; /* in its trace, which are no model's */
    const struct keys *keys;
};

struct run *run_read(const char *label, const char *path, struct selection selection);

/* The part that is one model's, or with NULL the whole. Its rows get their keys. */
struct run *run_of_model(const struct run *whole, const struct model *model, struct keys *keys);

static inline const struct graph_node *node_of_row(const struct run *run, const struct row *row)
{
    return &run->trace->nodes.items[row->node];
}

#endif
