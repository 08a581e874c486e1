/* As much of llama.cpp's C API as the probe needs. */
#ifndef TARGET_PROBES_LLAMA_LLAMA_H
#define TARGET_PROBES_LLAMA_LLAMA_H

#include "target/probes/interpose/library.h"

enum {
    LLAMA_NO_TOKEN = -1,
    LLAMA_NO_VOCABULARY = 0,
    LLAMA_NO_POOLING = 0,
    LLAMA_ATTRIBUTE_UNKNOWN = 1
};

struct llama_context;
struct llama_model;
struct llama_sampler;
struct llama_vocabulary;

/* The layouts that the probe relies on. They are verified before any is read. */

/* Any of the pointers may be NULL. */
struct llama_batch {
    int32_t count;
    int32_t *tokens;
    float *embeddings;
    int32_t *positions;
    int32_t *sequence_counts;
    int32_t **sequences;
    int8_t *outputs;
};

/* Until 2024 a batch went on, as ik_llama.cpp's still does. */
struct llama_early_batch {
    struct llama_batch batch;
    int32_t first_position; /* these two stand in for positions that are NULL */
    int32_t position_step;
    int32_t sequence; /* and this for sequences */
};

enum batch_layout {
    BATCH_UPSTREAM,
    BATCH_EARLY,
    BATCH_LONGER /* by members whose meaning is not known */
};

extern enum batch_layout batch_layout;

struct llama_candidate {
    int32_t token;
    float logit;
    float probability;
};

struct llama_candidates {
    struct llama_candidate *items;
    size_t count;
    int64_t selected; /* an index, or -1 */
};

/* Named as in llama.cpp, less the prefix. */
struct llama_functions {
    int32_t (*model_desc)(const struct llama_model *, char *, size_t);
    int32_t (*model_meta_val_str)(const struct llama_model *, const char *, char *, size_t);
    int32_t (*model_n_layer)(const struct llama_model *);
    int32_t (*model_n_embd)(const struct llama_model *);
    uint64_t (*model_n_params)(const struct llama_model *);
    uint64_t (*model_size)(const struct llama_model *);
    const struct llama_model *(*get_model)(const struct llama_context *);
    const struct llama_vocabulary *(*model_get_vocab)(const struct llama_model *);
    int (*vocab_type)(const struct llama_vocabulary *);
    int32_t (*vocab_n_tokens)(const struct llama_vocabulary *);
    int32_t (*vocab_bos)(const struct llama_vocabulary *);
    int32_t (*vocab_eos)(const struct llama_vocabulary *);
    bool (*vocab_get_add_bos)(const struct llama_vocabulary *);
    int32_t (*token_to_piece)(const struct llama_vocabulary *, int32_t, char *, int32_t, int32_t,
                              bool);
    void (*synchronize)(struct llama_context *);

    /* Some builds lack these. */
    int32_t (*model_n_head)(const struct llama_model *);
    int (*vocab_get_attr)(const struct llama_vocabulary *, int32_t);
    const char *(*sampler_name)(const struct llama_sampler *);
    uint32_t (*n_ctx)(const struct llama_context *);
    uint32_t (*n_batch)(const struct llama_context *);
    uint32_t (*n_ubatch)(const struct llama_context *);
    uint32_t (*n_threads)(const struct llama_context *);
    uint32_t (*n_ctx_seq)(const struct llama_context *);
    uint32_t (*n_seq_max)(const struct llama_context *);
    int32_t (*model_n_ctx_train)(const struct llama_model *);
    int32_t (*model_n_swa)(const struct llama_model *);
    bool (*model_is_recurrent)(const struct llama_model *);
    bool (*model_has_encoder)(const struct llama_model *);
    bool (*model_has_decoder)(const struct llama_model *);
    bool (*model_is_hybrid)(const struct llama_model *);
    bool (*vocab_is_eog)(const struct llama_vocabulary *, int32_t);
    int (*pooling_type)(const struct llama_context *);
    void *(*get_memory)(const struct llama_context *);
    int32_t (*memory_seq_pos_min)(const void *, int32_t);
    int32_t (*memory_seq_pos_max)(void *, int32_t);
    float *(*get_logits_ith)(struct llama_context *, int32_t);
    float *(*get_sampled_logits_ith)(struct llama_context *, int32_t);
};

extern struct llama_functions llama;
extern struct library llama_library;

/* A backend that samples leaves only some of a row's logits. */
static inline bool backend_samples(struct llama_context *context, int32_t index)
{
    return llama.get_sampled_logits_ith && llama.get_sampled_logits_ith(context, index);
}

#endif
