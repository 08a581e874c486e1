/* What a `values` event says of its row. */
#ifndef TOOL_TENSORS_FIGURES_H
#define TOOL_TENSORS_FIGURES_H

#include <math.h>

#include "core/format/events.h"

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

#endif
