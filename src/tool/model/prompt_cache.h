/* What prompt_cache.c remembers of earlier prompts, for cache_misses.c to judge a new one by. */
#ifndef TOOL_MODEL_PROMPT_CACHE_H
#define TOOL_MODEL_PROMPT_CACHE_H

#include "tool/model/inference.h"
#include "tool/model/likeness.h"

enum {
    ANCHORS = 4
};

#define NEVER UINT64_MAX

/* The latest prompt of a conversation. */
struct past_prompt {
    uint64_t request;
    uint16_t model;
    uint32_t context;
    uint32_t slot;
    bool is_served; /* by llama-server, in one of its slots */
    uint64_t start;
    uint64_t end; /* or NEVER, while it runs */

    size_t length;
    size_t length_before;      /* of the conversation's turn before, or 0 */
    uint64_t stem;             /* the hash of all but its loose end */
    uint64_t stem_before;      /* the same, of that turn */
    uint64_t anchors[ANCHORS]; /* passages, from its end back to its middle */
    size_t changed_at;         /* where it left the prompt before, only to repeat its rest */
    unsigned changes;          /* at about that place, in a row */

    /* What has become of it in its slot. */
    uint64_t left; /* when that was next taken or emptied, or NEVER */
    size_t kept;   /* of its tokens */
    int64_t evicted_by;
    bool awaits_evictor;
    bool was_taken_as_alike; /* by a request that shared its start, and so it was not saved */
    bool has_checkpoint;
    int64_t saved_bytes; /* in the server's memory, or 0 */

    bool is_hashed;
    token_ids symbols; /* without a text, its answer's follow */
    struct text text;  /* of all of it, or empty */
};

/* What has happened to a slot's cache on the way to its present request. */
struct slot_cache {
    uint64_t taken; /* when, or 0 while it is free */
    bool is_judged;
    int64_t restored_bytes; /* from the server's memory, or 0 */
    bool was_rolled_back;   /* to a checkpoint */
    bool has_checkpoint;
    int64_t oldest; /* the first position that it held before it was emptied, or UNKNOWN */
    size_t block;   /* only whole ones of so many tokens are reused; 0 for any number */
};

struct context_cache {
    bool has_reused; /* any prompt's start, or says that it would */
    bool has_saved;  /* any idle slot */
};

struct prompt_cache {
    VECTOR(struct past_prompt) past;
    size_t bytes; /* that those hold */
    VECTOR(struct slot_cache) slots;
    VECTOR(struct context_cache) contexts;
    struct prepared_prompt prepared;
};

static inline struct symbols_of_prompt symbols_of(const struct past_prompt *past)
{
    return (struct symbols_of_prompt){past->symbols.items, past->length};
}

/* Whether the slot held it when its present request took it. */
static inline bool slot_held(const struct slot_cache *slot, uint32_t number, uint32_t context,
                             const struct past_prompt *past)
{
    return slot->restored_bytes
               ? past->context == context && past->saved_bytes == slot->restored_bytes
               : past->slot == number && past->left >= slot->taken;
}

/* cache_misses.c */

/* `now` is the request's prompt, which has been prepared. Fills in its place in its conversation,
 * and returns the earlier turn that it replaces, or NULL. */
struct past_prompt *cache_miss_judge(const struct reader *reader, struct request *request,
                                     struct past_prompt *now);

#endif
