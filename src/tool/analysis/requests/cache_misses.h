/* The finding `cache-miss`. */
#ifndef TOOL_ANALYSIS_REQUESTS_CACHE_MISSES_H
#define TOOL_ANALYSIS_REQUESTS_CACHE_MISSES_H

#include "tool/analysis/requests/concerned.h"

/* A zeroed one has seen no request. */
struct cache_misses {
    struct concerned by_cause[MISS_LIMIT];
    uint64_t tokens;        /* that were computed again */
    uint64_t prompt_tokens; /* that were computed at all */
};

void cache_misses_note(struct cache_misses *misses, const struct request *request);
void cache_misses_add(const struct analysis *analysis, const struct cache_misses *misses);

#endif
