/* The ways in which llama.cpp guesses the tokens of a draft, and their flags. */
#ifndef TOOL_DIALECT_DRAFTERS_H
#define TOOL_DIALECT_DRAFTERS_H

#include "core/common.h"

/* Each is a bit of a set. */
enum drafter {
    DRAFTER_MODEL,
    DRAFTER_NGRAM_SIMPLE,
    DRAFTER_NGRAM_MAP,
    DRAFTER_NGRAM_MOD,
    DRAFTER_NGRAM_CACHE,
    DRAFTER_LOOKUP,
    DRAFTER_LIMIT
};

/* The set that a stage of drafting with this name stands for, which may be empty. */
unsigned drafters_named(struct text stage);

/* How to limit their drafts to `length` tokens: "with --spec-draft-n-max 3". NULL if that is not
 * known, or there is no way. `runtime` is a model's. */
const char *drafters_flags(struct text runtime, unsigned drafters, uint64_t length);

/* How to do without them, to follow "decode without drafts". It may be empty. */
const char *drafters_off(struct text runtime, unsigned drafters);

#endif
