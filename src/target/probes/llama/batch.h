/* Records one pass of the model, whichever call asked for it. */
#ifndef TARGET_PROBES_LLAMA_BATCH_H
#define TARGET_PROBES_LLAMA_BATCH_H

#include "target/probes/llama/context.h"

struct open_batch {
    struct context *context; /* NULL when nothing is recorded */
    int32_t status;
    bool is_for_decoder; /* whose first batch ends the prompt */
};

/* `state->batch` holds the entries. `state` may be NULL. */
struct open_batch batch_begin(struct context *state, const struct llama_context *context,
                              bool is_encoding);
void batch_end(const struct open_batch *open);

#endif
