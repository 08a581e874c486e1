/* The seed of a run order. */
#ifndef TOOL_DRIVER_SEED_H
#define TOOL_DRIVER_SEED_H

#include "core/random.h"
#include "core/ring/clock.h"
#include "tool/base/numbers.h"

/* The one that the user gave, or for NULL a new one. */
static inline uint64_t seed_from(const char *what, const char *word)
{
    return word ? parse_whole(what, word, 0, UINT32_MAX)
                : dice_below(&(struct dice){clock_ns(CLOCK_REALTIME)}, 1000000);
}

#endif
