/* Each layer's profile: as an engine declared it, or else put together from its operations. */
#ifndef TOOL_ANALYSIS_LAYERS_PROFILES_H
#define TOOL_ANALYSIS_LAYERS_PROFILES_H

#include "core/format/bound.h"
#include "tool/analysis/operations/node_totals.h"

/* What is not known is UNKNOWN, or empty. */
struct profile {
    int64_t layer;
    struct text name;
    struct text type;
    struct text input; /* the last shapes */
    struct text output;
    struct tally tally;
    struct layer_costs costs;
    int64_t parameters;
    int64_t footprint;
    int64_t references;
    int64_t misses;
    uint64_t overlapped_ns; /* of the waiting: for kernels that have their own time */
    bool has_untimed;       /* nodes that ran on a device, and whose time there is not known */
    const struct graph_node *slowest; /* or NULL */
};

typedef VECTOR(struct profile) profiles;

/* Adds what is known to a sum that is UNKNOWN until then. */
static inline void add_known(int64_t *sum, int64_t part)
{
    if (part >= 0)
        *sum = (int64_t)MIN((uint64_t)MAX(*sum, 0) + (uint64_t)part, INT64_MAX);
}

#define NO_PROFILE                                                                     \
    ((struct profile){.layer = UNKNOWN,                                                \
                      .costs = {UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN}, \
                      .parameters = UNKNOWN,                                           \
                      .footprint = UNKNOWN,                                            \
                      .references = UNKNOWN,                                           \
                      .misses = UNKNOWN})

/* declared.c: in the order in which they first ran. */
struct declared *declared_begin(const struct analysis *analysis);
profiles declared_profiles(const struct declared *declared, enum phase phase);

/* derived.c: by number, and then what lies outside all layers. */
struct derived *derived_begin(const struct analysis *analysis);
profiles derived_profiles(struct derived *derived, enum phase phase);

#endif
