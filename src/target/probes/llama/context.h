/* What the probe remembers of each model and context. */
#ifndef TARGET_PROBES_LLAMA_CONTEXT_H
#define TARGET_PROBES_LLAMA_CONTEXT_H

#include <sonde/inference.h>

#include "target/probes/interpose/registry.h"
#include "target/probes/llama/llama.h"

/* One token of a batch. */
struct entry {
    int32_t token;    /* LLAMA_NO_TOKEN for an embedding */
    int32_t position; /* UNKNOWN to follow on from the sequence's last */
    int32_t sequence;
    bool is_output;
};

struct entries {
    struct entry *items;
    size_t count;
    size_t capacity;
};

/* What has happened to a sequence since it was last in a batch. */
struct sequence {
    bool logits_were_read;
    bool logits_were_told;
    bool was_sampled;
    int32_t sampled;
};

enum {
    SEQUENCE_SLOTS = 1024
}; /* llama.cpp allows 256 */

struct context {
    struct registered head;
    const struct llama_model *model;
    sonde_model *described;
    uint64_t load_ticks;
    const void *thread; /* stands for the one that computed last */
    bool has_computed;
    bool is_warm;
    bool results_pending; /* nobody has waited for the last batch yet */
    struct entries batch; /* the last one */
    struct sequence sequences[SEQUENCE_SLOTS];
    sonde_request *requests[SEQUENCE_SLOTS];
    int32_t drawn[SEQUENCE_SLOTS]; /* from logits that were sampled more than once */
    size_t drawn_count;

    /* The last batch, as sonde_batch_begin_parts() takes it. */
    sonde_batch_part *parts;
    size_t part_capacity;
    int32_t *tokens;
    size_t token_capacity;
};

/* `real` is the function behind the hook that asks. NULL if its calls are not recorded. */
struct context *context_of(const void *real, const struct llama_context *context);
struct context *context_find(const struct llama_context *context);

/* Marks the context and its model as more than a dry run. */
void context_computes(struct context *context);

/* One request stands for all that come in a sequence: each prefill begins it anew. */
sonde_request *context_request(struct context *context, int32_t sequence);

static inline struct sequence *context_sequence(struct context *context, int32_t id)
{
    return &context->sequences[(uint32_t)id % SEQUENCE_SLOTS];
}

#endif
