/* What the probe remembers of each model and context. */
#ifndef TARGET_PROBES_LLAMA_CONTEXT_H
#define TARGET_PROBES_LLAMA_CONTEXT_H

#include <sonde/inference.h>

#include "core/format/events.h"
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
    size_t logits_told; /* the last entry whose logits were recorded, + 1 */
    bool was_sampled;
    int32_t sampled;
};

/* What lasts from one batch to the next. */
struct sequence_history {
    uint64_t batch;         /* the last that it was in */
    enum phase phase;       /* of its part of that */
    bool is_marked;         /* the program says where its requests begin and end */
    bool awaits_prompt;     /* one has begun, and its prompt's end has not come */
    bool is_taken;          /* by a task of llama-server's */
    bool has_started;       /* the server has turned to that task's prompt */
    int32_t removed;        /* how many positions were last cut out of the middle of its cache */
    uint64_t tokenized;     /* how many texts had been, at its last prefill */
    int32_t draft_position; /* where its last part began, if that checked a draft; else 0 */

    /* It has a copy of the prompt that `source` read in `source_batch`, and no token from it yet.
     */
    bool is_due;
    int32_t source;
    uint64_t source_batch;
    uint64_t shared_batch; /* its own batch whose prompt others have */
};

enum {
    SEQUENCE_SLOTS = 1024
}; /* llama.cpp allows 256 */

/* The tokens that were last sampled for one sequence, from one batch. */
struct delivery {
    uint64_t batch;
    int32_t sequence;
    int32_t position; /* of the first one's logits */
    size_t count;
    size_t sent;
    int32_t tokens[512];
};

struct context {
    struct registered head;
    const struct llama_model *model;
    sonde_model *described;
    sonde_model *as_draft;   /* once it has drafted for another */
    sonde_model *as_encoder; /* once it has encoded a prompt for its decoder, as T5 does */
    bool is_target;          /* it has computed for requests of its own */
    int32_t ordinal;         /* how many contexts its model had when it was made */
    const void *memory;
    uint64_t batches;
    uint64_t load_ticks;
    const void *thread; /* stands for the one that computed last */
    bool has_computed;
    bool is_warm;
    bool has_warmed_encoder; /* in its last batch */
    bool answers_at_once;    /* a sequence is done when its embedding is read */
    bool results_pending;    /* nobody has waited for the last batch yet */
    bool has_unsampled_logits;
    struct entries batch; /* the last one; empty if that failed */
    struct sequence sequences[SEQUENCE_SLOTS];
    struct sequence_history histories[SEQUENCE_SLOTS];
    sonde_request *requests[SEQUENCE_SLOTS];
    int32_t drawn[SEQUENCE_SLOTS]; /* from logits that were sampled more than once */
    size_t drawn_count;
    struct delivery delivery;

    /* The last batch, as sonde_batch_begin_on() takes it. */
    sonde_batch_part *parts;
    size_t part_count;
    size_t part_capacity;
    int32_t *tokens;
    size_t token_capacity;
};

/* Within a stage of loading, which recorder_usage_end() closes. `path` may be NULL. Returns when
 * it began. */
uint64_t model_begin_load(const char *path);

/* Whether its loading was recorded. */
bool model_is_known(const struct llama_model *model);

/* `real` is the function behind the hook that asks. NULL if its calls are not recorded. */
struct context *context_of(const void *real, const struct llama_context *context);
struct context *context_find(const struct llama_context *context);

/* Marks the context and its model as more than a dry run. */
void context_computes(struct context *context);

/* The one that has this cache, or NULL. */
struct context *context_of_memory(const void *memory);

/* The one that serves this model's requests. NULL if there is none, or several might. */
struct context *context_of_model(const struct llama_model *model);

/* NULL unless its model has both an encoder and a decoder. */
sonde_model *context_encoder(struct context *context);

/* From now on its passes are a draft's. */
void context_drafts(struct context *context);

/* One handle stands for all the requests that come in a sequence. NULL for a draft, which has none.
 */
sonde_request *context_request(struct context *context, int32_t sequence);

static inline struct sequence *context_sequence(struct context *context, int32_t id)
{
    return &context->sequences[(uint32_t)id % SEQUENCE_SLOTS];
}

static inline struct sequence_history *context_history(struct context *context, int32_t id)
{
    return &context->histories[(uint32_t)id % SEQUENCE_SLOTS];
}

#endif
