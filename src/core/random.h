/* Orders that a seed repeats on any machine. */
#ifndef CORE_RANDOM_H
#define CORE_RANDOM_H

#include "core/common.h"
#include "core/hash.h"

struct dice {
    uint64_t seed;
    uint64_t throws;
};

static inline size_t dice_below(struct dice *dice, size_t limit)
{
    dice->throws++;
    return (size_t)(hash_bytes(dice, sizeof *dice) % limit);
}

/* Fills `order` with the numbers below `count`. */
static inline void dice_shuffle(struct dice *dice, size_t *order, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t place = dice_below(dice, i + 1);
        order[i] = place < i ? order[place] : i;
        order[place] = i;
    }
}

#endif
