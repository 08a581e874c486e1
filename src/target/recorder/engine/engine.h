/* What the calls of sonde/inference.h share. */
#ifndef TARGET_RECORDER_ENGINE_ENGINE_H
#define TARGET_RECORDER_ENGINE_ENGINE_H

#include <pthread.h>

#include "core/format/steps.h"
#include "target/recorder/values.h"

struct sonde_model {
    sonde_model_info info; /* its numbers alone */
    uint32_t number;       /* the `context` of its events */
    step_set left_out;

    pthread_mutex_t lock; /* for the rest */
    int64_t sequences;
    sonde_request *spare; /* so that sequence numbers stay few, and a reader's memory bounded */

    uint32_t id; /* in the dictionary */
};

/* From a prompt to the last token sampled for it. */
struct turn {
    uint32_t number; /* among the process's, from 1; 0 before its prefill */
    uint32_t tokens_sampled;
    uint32_t faults; /* a bit for each kind that has been raised */
    bool has_sampled;
    int32_t last_token;
    uint32_t repeats;
    uint64_t sampled_at;
    bool has_text;
    size_t unfinished_size; /* of a character that the next token must complete */
    char unfinished[4];
};

struct sonde_request {
    sonde_model *model;
    int64_t sequence;
    sonde_request *next_spare;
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

/* steps.c */

/* Fills in what the caller left to the open batch. STEP_NONE stands for the open step. */
struct whereabouts whereabouts_of(sonde_request *request, enum step step);

bool step_is_wanted(const struct whereabouts *at);
void record_stats(const struct whereabouts *at, enum tensor_of of, const sonde_tensor_stats *stats);

/* results.c */

/* `stats` are of all of `logits`, and have been checked; or NULL. */
void record_logits(const struct whereabouts *at, const sonde_tensor *logits,
                   const sonde_tensor_stats *stats);

/* values.c */

static inline size_t rows_in(const sonde_tensor *tensor)
{
    size_t rows = 1;
    for (uint32_t axis = 0; axis + 1 < tensor->rank; axis++)
        rows *= (size_t)tensor->shape[axis];
    return rows;
}

/* Of a well-formed tensor, with or without data. */
sonde_tensor last_row_of(const sonde_tensor *tensor);

void values_begin_batch(void);
void values_add_part(const sonde_batch_part *part, int64_t position);
void values_end_batch(void);
/* Without a wish or a tensor, only its name and its inputs are noted. `inputs` may be NULL. */
void values_of_tensor(uint32_t node, unsigned wish, const sonde_tensor *tensor, const char *name,
                      const char *const *inputs);
void values_of_step(const struct whereabouts *at, const sonde_tensor *output);

/* inputs.c */

/* For each of an engine's tensors, once it has its pass and order. */
void inputs_of_tensor(const struct row_place *place, const char *name, const char *const *inputs);

#endif
