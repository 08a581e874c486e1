/* Where the numbers first stop being finite, and where they come near to it in f16. */
#ifndef TOOL_TENSORS_ORIGIN_H
#define TOOL_TENSORS_ORIGIN_H

#include <math.h>

#include "tool/model/trace.h"
#include "tool/result/result.h"

static const double F16_LIMIT = 65504;

/* NaN if there is no such figure. */
static inline double figure_of(const struct values_event *values, enum figure figure)
{
    return figure < values->figures.count ? values->figures.items[figure] : NAN;
}

/* UNKNOWN for a row that is no token's. */
static inline int64_t position_of(const struct values_event *values)
{
    return values->flags & VALUES_NO_TOKEN ? UNKNOWN : (int64_t)values->position;
}

static inline double magnitude_of(const struct values_event *values)
{
    return fmax(fabs(figure_of(values, FIGURE_MIN)), fabs(figure_of(values, FIGURE_MAX)));
}

static inline uint64_t nans_in(const struct values_event *values)
{
    return values->not_finite.count >= 3 ? (uint64_t)values->not_finite.items[0] : 0;
}

/* Without those of a mask. */
static inline uint64_t infs_in(const struct values_event *values)
{
    const int64_t *counts = values->not_finite.items;
    if (values->not_finite.count < 3)
        return 0;
    bool is_masked = values->flags & VALUES_MAY_MASK &&
                     ((uint64_t)counts[2] < values->count || values->flags & VALUES_MAY_MASK_ALL);
    return (uint64_t)counts[1] - (is_masked ? (uint64_t)counts[2] : 0);
}

struct origins;

struct origins *origins_begin(struct trace *trace);

/* Adds the findings and the fact tensor_rows. Returns whether any value was not finite. */
bool origins_finish(const struct origins *origins, struct result *result);

/* "ffn_up-3 (MUL_MAT, layer 3)" */
const char *node_words(const struct graph_node *node);

/* " at position 3", or nothing for UNKNOWN. */
const char *position_words(int64_t position);

/* Adds tensor, op, layer, position and weight. */
void add_node_evidence(struct finding *finding, const struct graph_node *node, int64_t position);

#endif
