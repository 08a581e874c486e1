/* One side of a comparison, read whole. */
#ifndef TOOL_DIFF_RUN_H
#define TOOL_DIFF_RUN_H

#include "tool/analysis/operations/node_totals.h"
#include "tool/model/request_tokens.h"
#include "tool/tensors/keys.h"

struct run {
    const char *label;        /* "A" */
    struct analysis analysis; /* its result has the run's own facts and findings */
    const struct trace *trace;
    struct node_totals *totals;
    struct requests *requests;
    struct rows *rows;
    const struct keys *keys;
};

struct run *run_read(const char *label, const char *path, struct keys *keys);

static inline const struct graph_node *node_of_row(const struct run *run, const struct row *row)
{
    return &run->trace->nodes.items[row->node];
}

/* Two requests that are compared, up to where their tokens part. */
struct match {
    size_t a;
    size_t b;
    uint64_t end; /* the first position whose token differs; UINT64_MAX for none */
    bool prompts_differ;
};

typedef VECTOR(struct match) matches;

/* Those with equal prompts, and then the rest in order. */
matches match_requests(const struct run *a, const struct run *b);

/* UNKNOWN if the trace does not say. */
int64_t token_fed_at(const struct request_tokens *request, uint64_t position);

#endif
