/* Looks for the smallest part of a case that still fails. */
#ifndef TOOL_REPLAY_SHRINK_H
#define TOOL_REPLAY_SHRINK_H

#include "tool/replay/runner.h"

struct shrunk {
    struct cut cut;
    uint64_t trials;
    bool is_finished; /* rather than out of time */
};

/* It must fail as the whole does: with wrong values, or with the same crash. */
bool fails_alike(const struct outcome *outcome, const struct outcome *whole);

/* The timeout also limits the whole search. */
struct shrunk shrink(struct runner_settings settings, const struct outcome *whole);

#endif
