/* Records the values of tensors, row by row, for Sonde's own probes and for engines' steps. */
#ifndef TARGET_RECORDER_VALUES_H
#define TARGET_RECORDER_VALUES_H

#include "target/recorder/recorder.h"

/* llama.cpp's name for the logits, which an engine's get too. */
#define LOGITS_TENSOR "result_output"

/* Whose row it is. */
struct token_row {
    uint32_t request; /* from 0 */
    uint32_t position;
    int32_t token; /* or -1 */
};

/* The tokens of this thread's open batch, under --tensors. A warm-up has none. */
SONDE_API const struct token_row *recorder_batch_rows(size_t *count);

/* A number for one computation of a graph, later than all before. */
SONDE_API uint64_t recorder_next_pass(void);

/* What is wanted of a tensor. The bits below these are an enum values_flag. */
enum {
    WISH_SUMMARY = 1 << 8,
    WISH_SKETCH = 1 << 9,
    WISH_DUMP = 1 << 10
};

/* By the user's filters; 0 for nothing. `weight` may be NULL. */
SONDE_API unsigned recorder_wish(const char *name, const char *weight, int64_t layer);

struct row_place {
    uint32_t node;
    unsigned wish;
    uint64_t pass;
    uint64_t order;
    struct token_row row;
};

/* A filter of positions leaves out the rows that have none. */
static inline bool row_is_wanted(const struct row_place *place)
{
    const struct session *session = recorder_session();
    if (place->wish & VALUES_NO_TOKEN)
        return session->first_position == 0 && session->last_position >= UINT32_MAX;
    return place->row.position >= session->first_position &&
           place->row.position <= session->last_position;
}

/* All of `values` is one row. On any thread. */
SONDE_API void recorder_values(const struct row_place *place, const sonde_tensor *values);

/* A router's choice for one token: `count` experts, best first, and a row of all experts' f32
 * scores. */
SONDE_API void recorder_experts(const struct row_place *place, const int32_t *ranking, size_t count,
                                const sonde_tensor *scores);

#endif
