/* Sums up the requests of a finding. */
#ifndef TOOL_ANALYSIS_REQUESTS_CONCERNED_H
#define TOOL_ANALYSIS_REQUESTS_CONCERNED_H

#include "tool/analysis/analysis.h"

/* The requests that one finding concerns. A zeroed one has none. */
struct concerned {
    uint64_t count;
    uint64_t cost; /* in whatever the finding counts */
    uint64_t worst_cost;
    struct request worst; /* its numbers alone */
};

/* Returns whether it is the worst so far. */
bool concerned_add(struct concerned *concerned, const struct request *request, uint64_t cost);

/* A warning, with the facts `requests`, `request` and `model`. */
struct finding *concerned_finding(const struct analysis *analysis,
                                  const struct concerned *concerned, const char *code,
                                  const char *message, const char *hint);

#endif
