/* Tells Sonde what an inference engine is doing: requests, passes of the model, and their steps.
 * Sonde checks what it is told, and records what is wrong. See docs/engines.md.
 *
 * Any handle may be NULL, and no call fails or stops the inference. A model may be shared between
 * threads. A request is used by one thread at a time, and may move between them. A batch or a step
 * ends on the thread that began it, innermost first. */
#ifndef SONDE_INFERENCE_H
#define SONDE_INFERENCE_H

#include <sonde/span.h>
#include <sonde/tensor.h>

typedef struct sonde_model sonde_model;
typedef struct sonde_request sonde_request;

enum {
    SONDE_NO_LAYER = -1
};

/* Steps. */
enum {
    SONDE_STEP_TOKENIZE = 1,
    SONDE_STEP_EMBED = 2,
    SONDE_STEP_TRANSFORMER_BLOCK = 3,
    SONDE_STEP_LAYER_NORM = 4,
    SONDE_STEP_ATTENTION = 5,
    SONDE_STEP_FFN = 6,
    SONDE_STEP_LM_HEAD = 7,
    SONDE_STEP_SAMPLE = 8,
    SONDE_STEP_DETOKENIZE = 9,
    SONDE_STEP_DECODE = SONDE_STEP_DETOKENIZE, /* another spelling */
    SONDE_STEP_KERNEL_LAUNCH = 10,
    SONDE_STEP_BRICK_PROFILE = 11 /* worked out from the others; never begun */
};

/* Flags of a model. */
enum {
    SONDE_MODEL_ADDS_BOS = 1 << 0,    /* each prompt begins with `bos_token`, once */
    SONDE_MODEL_HAS_UNKNOWN = 1 << 1, /* `unknown_token` stands for what the tokenizer lacks */
    SONDE_MODEL_HOST_TIME = 1 << 2    /* it runs on a device that the steps do not wait for */
};

/* What a model is for. */
enum {
    SONDE_ROLE_MAIN = 0,
    SONDE_ROLE_DRAFT = 1,
    SONDE_ROLE_ENCODER = 2, /* of images or audio: its tensors are not laid out by token */
    SONDE_ROLE_EMBEDDING = 3
};

/* How a request ended. */
enum {
    SONDE_ENDED_STOP = 1,  /* the model finished, or a stop word came */
    SONDE_ENDED_LIMIT = 2, /* of tokens, or of the context */
    SONDE_ENDED_CANCELLED = 3,
    SONDE_ENDED_ERROR = 4
};

/* Zero it, set `size`, and fill in what you know. What is left 0 or NULL is unknown, and is not
 * checked. The other structs that begin with a size work alike, but where 0 is a real value. Each
 * is refused if it is larger than the library knows, and the rest is not 0; see docs/c-api.md. */
typedef struct sonde_model_info {
    size_t size; /* sizeof(sonde_model_info) */
    const char *name;
    int64_t layers;
    int64_t hidden;
    int64_t vocabulary; /* the number of logits */
    int64_t heads;
    const char *quantization;
    const char *architecture;
    const char *runtime; /* your engine's name */
    const char *path;
    int64_t parameters;
    int64_t bytes;
    uint64_t flags;
    int32_t bos_token;
    int32_t unknown_token;
    const char *steps; /* those to record, such as "attn,mlp"; SONDE_STEPS overrides it */
    uint64_t role;     /* SONDE_ROLE_* */
    /* For `sonde diff`: strings such as "rope.freq_base=10000", and then NULL. */
    const char *const *metadata;
} sonde_model_info;

/* The phase of a part. */
enum {
    SONDE_PASS_AUTO = 0, /* decode if the request has just sampled, else prefill */
    SONDE_PASS_WARMUP = 1,
    SONDE_PASS_PREFILL = 2,
    SONDE_PASS_DECODE = 3
};

/* One request's part of a batch. */
typedef struct sonde_batch_part {
    sonde_request *request;
    const int32_t *tokens; /* may be NULL */
    size_t count;
    int64_t position; /* of the first token, or -1 to follow on from the request's last */
    uint32_t pass;    /* SONDE_PASS_* */
    uint32_t reserved[3];
} sonde_batch_part;

/* How a token was chosen. */
typedef struct sonde_sampling {
    size_t size;
    double temperature; /* NaN if unknown */
    int64_t top_k;      /* 0 for none, -1 if unknown */
    /* The candidates as the sampler saw them, in any order. The likeliest five are kept. */
    const float *probabilities;
    const int32_t *tokens; /* NULL if a probability's index is its token */
    size_t count;
} sonde_sampling;

typedef struct sonde_kernel_info {
    size_t size;
    const char *name;
    uint32_t grid[3];
    uint32_t block[3];
    uint64_t shared_bytes;
    const char *strategy; /* why this kernel, in your own words: "split-k" */
} sonde_kernel_info;

SONDE_DECLARATIONS_BEGIN

/* A span that counts as loading, until sonde_end(). */
SONDE_API void sonde_load_begin(const char *name) SONDE_OR();

/* Before a file of the model is read: records how much of it is in the page cache. */
SONDE_API void sonde_load_file(const char *path) SONDE_OR();

/* Returns NULL, with errno ENOMEM, or EINVAL and a line on standard error for bad `steps`. */
SONDE_API sonde_model *sonde_model_new(const sonde_model_info *info) SONDE_OR(NULL);
/* After its requests. */
SONDE_API void sonde_model_free(sonde_model *model) SONDE_OR();

/* This process's rank among those that serve a model together. Without this call it comes from
 * RANK, OMPI_COMM_WORLD_RANK, PMI_RANK or SLURM_PROCID. */
SONDE_API void sonde_set_rank(int rank) SONDE_OR();

/* One prompt and what is generated from it. The handle may be used for one request after another,
 * which may then find the tokens of the one before in its cache. */
SONDE_API sonde_request *sonde_request_new(sonde_model *model) SONDE_OR(NULL);
/* Begins a request that reached your engine `waited_ns` ago, and ends the handle's one before. The
 * time from then to its first pass is its time in the queue. */
SONDE_API void sonde_request_arrived(sonde_request *request, uint64_t waited_ns) SONDE_OR();
/* So many tokens were cut from the request's prompt, or shifted out of its context. */
SONDE_API void sonde_request_truncated(sonde_request *request, uint64_t tokens) SONDE_OR();
/* Says that the request is over, and how: SONDE_ENDED_*. Freeing it ends it too. The next
 * request on this handle starts at position 0, unless its part gives another. */
SONDE_API void sonde_request_end(sonde_request *request, int ending) SONDE_OR();
SONDE_API void sonde_request_free(sonde_request *request) SONDE_OR();

/* One pass of the model: over one request's next tokens, or over parts of several. End either with
 * sonde_batch_end(), and a status of 0 if it succeeded. Passes may nest, four deep. */
SONDE_API void sonde_batch_begin(sonde_request *request, const int32_t *tokens, size_t count)
    SONDE_OR();
SONDE_API void sonde_batch_begin_parts(const sonde_batch_part *parts, size_t count) SONDE_OR();
/* A pass of a draft model or an encoder, for requests of another model. It does not move them on.
 */
SONDE_API void sonde_batch_begin_on(sonde_model *model, const sonde_batch_part *parts, size_t count)
    SONDE_OR();
SONDE_API void sonde_batch_end(int status) SONDE_OR();

/* A step. Within a batch of several requests, `request` is NULL. A tensor may be NULL; one with
 * data gets statistics, outside the step's own time. */
SONDE_API void sonde_step_begin(sonde_request *request, int step, int layer,
                                const sonde_tensor *input) SONDE_OR();
SONDE_API void sonde_step_end(sonde_request *request, const sonde_tensor *output) SONDE_OR();

/* Whether a step would be recorded now: to skip work that only serves the recording. */
SONDE_API bool sonde_step_enabled(const sonde_request *request, int step) SONDE_OR(false);

/* What came of a step. Call each inside its step; by itself it makes one without a duration. */
SONDE_API void sonde_tokenized(sonde_request *request, const char *text, size_t size,
                               const int32_t *tokens, size_t count) SONDE_OR();
/* One row of logits. Ending LM_HEAD with a request and data does this for the last row. */
SONDE_API void sonde_logits(sonde_request *request, const sonde_tensor *logits) SONDE_OR();
/* `sampling` may be NULL. */
SONDE_API void sonde_sampled(sonde_request *request, int32_t token, const sonde_sampling *sampling)
    SONDE_OR();
/* The token's own bytes, which may be part of a character. */
SONDE_API void sonde_decoded(sonde_request *request, int32_t token, const char *text, size_t size)
    SONDE_OR();
SONDE_API void sonde_kernel_launched(sonde_request *request, int layer,
                                     const sonde_kernel_info *kernel) SONDE_OR();

/* Under `sonde record --follow`, the token to take in place of the sampler's choice. Else -1. */
SONDE_API int32_t sonde_token_to_follow(const sonde_request *request) SONDE_OR(-1);

/* Files an error under the step that this thread is in. End that step as usual. */
SONDE_API void sonde_execution_failed(sonde_request *request, const char *error, const char *cause)
    SONDE_OR();

SONDE_DECLARATIONS_END

#endif
