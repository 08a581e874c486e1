/* What the calls of sonde/inference.h share. */
#ifndef TARGET_RECORDER_ENGINE_ENGINE_H
#define TARGET_RECORDER_ENGINE_ENGINE_H

#include <pthread.h>
#include <stdatomic.h>

#include "core/format/steps.h"
#include "core/ring/follow.h"
#include "target/recorder/values.h"

enum {
    FAILED_PASSES_KEPT = 16
};

/* What its tokens usually take, under --keep. The prompts' are sums that fade. */
struct pace {
    _Atomic uint64_t tokens;
    _Atomic uint64_t token_ns;
    _Atomic uint64_t prompt_tokens;
    _Atomic uint64_t prompt_ns;
};

struct sonde_model {
    sonde_model_info info; /* its numbers alone */
    uint32_t number;       /* the `context` of its events */
    step_set left_out;

    pthread_mutex_t lock; /* for the next two */
    int64_t sequences;
    sonde_request *spare; /* so that sequence numbers stay few, and a reader's memory bounded */

    uint32_t id; /* in the dictionary */
    struct followed_model to_follow;
    char *file; /* under --verify, its whole path */
    uint64_t loaded_unix_ns;

    /* A pass does not keep its requests, so they look these up by the serial of their last. */
    _Atomic uint32_t failed_passes[FAILED_PASSES_KEPT];
    _Atomic uint32_t spoiled_pass; /* the last that had a NaN or an Inf */
    struct pace pace;
    _Atomic uint64_t decodes; /* passes */
    bool reads_tokens;        /* though it is an encoder */
};

/* One request: from a prompt to the last token sampled for it. */
struct turn {
    uint32_t number; /* among the process's, from 1; 0 before it has begun */
    uint32_t faults; /* a bit for each kind that has been raised */
    bool has_prompt;
    bool has_result;    /* logits, or a token */
    bool has_decoded;   /* or sampled: a prefill is then another request's */
    bool was_preempted; /* so that no prefill is another request's */

    /* Its part of its last pass. */
    uint32_t pass; /* the serial */
    int64_t part_position;
    int64_t logits_position; /* of the row that the next token comes from, or UNKNOWN */

    /* Under --follow. */
    int64_t prompt_start;
    int64_t prompt_end;
    uint64_t prompt_hash;
    bool has_sought;
    const int32_t *followed;
    uint32_t followed_count;

    /* Under --keep. */
    uint64_t paced_ns;     /* when its prompt began, or its last token came */
    uint64_t paced_prompt; /* tokens since then */
    uint32_t paced_pass;

    uint32_t tokens_sampled;
    bool has_sampled;
    int32_t last_token;
    uint32_t repeats;
    uint64_t sampled_at; /* or, before its first token, when it arrived or began */
    bool has_arrived;    /* the engine said when */
    bool is_awaited;     /* it counts in the ring's pulse */
    bool has_text;
    size_t unfinished_size; /* of a character that the next token must complete */
    char unfinished[4];
};

/* A sequence, which serves one request after another. */
struct sonde_request {
    sonde_model *model;
    int64_t sequence;
    sonde_request *next_spare;
    uint32_t thread; /* the last that recorded for it */
    bool is_inferred;
    bool keeps_cache; /* what it has cached is what its passes have put there */
    int64_t position;
    struct turn turn;
};

/* Where something happens. */
struct whereabouts {
    sonde_request *request; /* may be NULL, as may the model */
    const sonde_model *model;
    enum step step;
    int64_t layer;
    uint64_t ticks; /* 0 for now */
};

/* In the public structs, 0 stands for unknown. */
static inline int64_t count_of(int64_t given)
{
    return given > 0 ? given : UNKNOWN;
}

static inline struct list shape_of(const sonde_tensor *tensor)
{
    return tensor ? (struct list){tensor->shape, MIN(tensor->rank, SONDE_MAX_RANK)}
                  : (struct list){0};
}

static inline uint64_t context_of(const struct whereabouts *at)
{
    return at->request ? at->request->model->number : 0;
}

static inline int64_t sequence_of(const struct whereabouts *at)
{
    return at->request ? at->request->sequence : 0;
}

#define EMIT_AT(at, kind, name, id, ...) \
    recorder_emit_at((at)->ticks, EVENT_##kind, (id), &(struct name##_event){__VA_ARGS__})

/* request.c */

/* Before this thread records anything of the request: makes that follow what others have. */
void request_take(sonde_request *request);

/* Before a pass that has this part of it. Returns the part's position. */
int64_t request_enter_pass(const sonde_batch_part *part, enum phase phase, uint32_t serial);
void request_enter_helper_pass(sonde_request *request, enum phase phase);

/* Begins it, unless it has begun. */
void request_begin(sonde_request *request);

/* It has got a pass or a token. */
void request_is_served(sonde_request *request);

/* As far as it can be told without the program. */
enum request_ending request_ending(const sonde_request *request);
void request_end(sonde_request *request, enum request_ending ending);

static inline int64_t request_number(const sonde_request *request)
{
    return request ? (int64_t)request->turn.number - 1 : UNKNOWN;
}

/* detail.c */

/* Holds for this thread until its next pass. */
enum pass_detail detail_begin_pass(sonde_model *model, enum phase phase, bool is_nested);
void detail_end_pass(void);
void detail_note_prompt(sonde_request *request, size_t tokens);
void detail_note_token(sonde_request *request);

/* hashes.c */

/* False if there is no key to be had. */
bool hashes_are_ready(void);

/* Of the window that ends with this token. */
int16_t hash_of_window(const int32_t *tokens, size_t last);

/* rank.c */

/* Records the rank that the environment gives, unless this process has one. */
void rank_from_environment(void);

/* UNKNOWN for none. */
int64_t rank_of_process(void);

/* steps.c */

/* A pass that is open on this thread. */
struct open_pass {
    sonde_model *model;
    sonde_request *request; /* if it has just one */
    uint32_t serial;
    bool is_helper;
    uint8_t outer_spoiled; /* of the pass around it, for when that goes on */
};

/* The innermost, or NULL. */
const struct open_pass *pass_at_hand(void);
/* Of the steps that are open outside any pass, or NULL. */
const sonde_request *step_request(void);
bool pass_is_open(uint32_t serial);

/* Returns whether it is to be recorded. */
bool pass_push(struct open_pass pass);

/* Ends the steps that are open in the innermost pass, and leaves that. Returns whether it was
 * recorded. `*pass` has no serial if there was none, or it lay too deep. */
bool pass_pop(struct open_pass *pass);

/* Fills in what the caller left to the open batch. STEP_NONE stands for the open step. */
struct whereabouts whereabouts_of(sonde_request *request, enum step step);

bool step_is_wanted(const struct whereabouts *at);
void record_stats(const struct whereabouts *at, enum tensor_of of, const sonde_tensor_stats *stats);

/* results.c */

/* `stats` are of all of `logits`, and have been checked; or NULL. */
void record_logits(const struct whereabouts *at, int64_t position, const sonde_tensor *logits,
                   const sonde_tensor_stats *stats);

/* logit_samples.c */

/* `position` is the last row's. If each token of the request's pass has a row, all are sampled. */
void record_logit_samples(const struct whereabouts *at, int64_t position,
                          const sonde_tensor *logits);

/* values.c */

static inline size_t rows_in(const sonde_tensor *tensor)
{
    size_t rows = 1;
    for (uint32_t axis = 0; axis + 1 < tensor->rank; axis++)
        rows *= (size_t)tensor->shape[axis];
    return rows;
}

/* Of a tensor whose last dimension is the row's. */
sonde_tensor row_at(const sonde_tensor *tensor, size_t index);

/* Of a well-formed tensor, with or without data. */
sonde_tensor last_row_of(const sonde_tensor *tensor);

/* `request` is the pass's, if it has just one. */
void values_begin_batch(enum phase phase, bool has_token_rows, const sonde_request *request);
void values_add_part(const sonde_batch_part *part, int64_t position);
void values_end_batch(void);
/* Without a wish or a tensor, only its name and its inputs are noted. `inputs` may be NULL. */
void values_of_tensor(uint32_t node, unsigned wish, const sonde_tensor *tensor, const char *name,
                      const char *const *inputs, const int32_t *ranking);
void values_of_step(const struct whereabouts *at, const sonde_tensor *output);

/* inputs.c */

/* For each of an engine's tensors, once it has its pass and order. */
void inputs_of_tensor(const struct row_place *place, const char *name, const char *const *inputs);

#endif
