/* How much two prompts have in common. They are lists of token ids, or of their hashes. */
#ifndef TOOL_MODEL_LIKENESS_H
#define TOOL_MODEL_LIKENESS_H

#include "tool/base/vector.h"

enum {
    /* In tokens. Whether a prompt holds a passage of this length can be looked up. */
    PASSAGE = 16,
    /* A template may end a prompt with so many tokens that the next turn does not repeat. */
    LOOSE_END = 4
};

struct symbols_of_prompt {
    const int32_t *items;
    size_t count;
};

/* A prompt, prepared for comparison with many others. A zeroed one may be prepared, again and
 * again. */
struct prepared_prompt {
    struct symbols_of_prompt symbols;
    VECTOR(uint64_t) prefixes; /* the hash of each, by its length */
    VECTOR(uint64_t) passages; /* a set */
    unsigned passage_shift;    /* of a passage, to the index of its word there */
    VECTOR(uint32_t) chains;   /* room for an index of another prompt */
};

void prompt_prepare(struct prepared_prompt *prompt, struct symbols_of_prompt symbols);

/* The hash of the passage that ends before `end`. */
uint64_t prompt_passage(const struct prepared_prompt *prompt, size_t end);

/* Lists those that end after `from`. */
void prompt_list_passages(struct prepared_prompt *prompt, size_t from);

/* Three bits of one word stand for a passage in the set. */
static inline uint64_t passage_bits(uint64_t passage)
{
    return 1ULL << (passage >> 16 & 63) | 1ULL << (passage >> 22 & 63) |
           1ULL << (passage >> 28 & 63);
}

/* Whether it is among those listed. Very rarely, the answer is a wrong yes. */
static inline bool prompt_may_hold(const struct prepared_prompt *prompt, uint64_t passage)
{
    uint64_t bits = passage_bits(passage);
    return (prompt->passages.items[passage >> prompt->passage_shift] & bits) == bits;
}

size_t common_start(struct symbols_of_prompt a, struct symbols_of_prompt b);

/* What is the same after the first difference. */
struct overlap {
    size_t tokens; /* in long runs, in the same order */
    bool goes_on;  /* the prompt has the other's end, and more after that */
};

/* A changed token changes the `blur` symbols after it too. */
struct overlap prompt_overlap(struct prepared_prompt *prompt, struct symbols_of_prompt other,
                              size_t from, size_t blur);

#endif
