/* Hooks llama_process() of newer builds. Its batch is opaque, so the probe keeps a copy by
 * following the calls that fill it. */
#include <stdlib.h>

#include "target/probes/interpose/hook.h"
#include "target/probes/llama/batch.h"
#include "target/recorder/recorder.h"

enum {
    PROCESS_ENCODE = 0
};

struct llama_builder;

struct llama_embedding {
    const float *data;
    size_t rows;
    size_t size;
};

struct builder {
    struct registered head;
    struct entries entries;
};

static struct registry builders;

/* Returns `index`, which is negative if llama.cpp refused the entry. */
static int32_t added(struct llama_builder *builder, int32_t index, int32_t sequence, int32_t token)
{
    struct builder *state =
        SONDE_RECORDING() && index >= 0 ? registry_get(&builders, builder, sizeof *state) : NULL;
    if (state && RESERVE(state->entries.items, state->entries.capacity, (size_t)index + 1)) {
        state->entries.items[index] = (struct entry){token, UNKNOWN, sequence, false};
        state->entries.count = (size_t)index + 1;
    }
    return index;
}

static struct entry *entry_at(struct llama_builder *builder, int32_t index)
{
    struct builder *state = registry_find(&builders, builder);
    return state && (size_t)index < state->entries.count ? &state->entries.items[index] : NULL;
}

HOOK(int32_t, llama_batch_ext_add, struct llama_builder *builder, int32_t sequence)
{
    return added(builder, REAL(llama_batch_ext_add)(builder, sequence), sequence, LLAMA_NO_TOKEN);
}

HOOK(int32_t, llama_batch_ext_add_token, struct llama_builder *builder, int32_t sequence,
     int32_t token)
{
    return added(builder, REAL(llama_batch_ext_add_token)(builder, sequence, token), sequence,
                 token);
}

HOOK(int32_t, llama_batch_ext_add_embd, struct llama_builder *builder, int32_t sequence,
     struct llama_embedding embedding)
{
    return added(builder, REAL(llama_batch_ext_add_embd)(builder, sequence, embedding), sequence,
                 LLAMA_NO_TOKEN);
}

HOOK(int32_t, llama_batch_ext_add_embd_row, struct llama_builder *builder, int32_t sequence,
     int32_t row)
{
    return added(builder, REAL(llama_batch_ext_add_embd_row)(builder, sequence, row), sequence,
                 LLAMA_NO_TOKEN);
}

HOOK(bool, llama_batch_ext_set_pos, struct llama_builder *builder, int32_t index,
     const int32_t *position)
{
    bool accepted = REAL(llama_batch_ext_set_pos)(builder, index, position);
    struct entry *entry = accepted && position ? entry_at(builder, index) : NULL;
    if (entry)
        entry->position = *position;
    return accepted;
}

HOOK(bool, llama_batch_ext_set_output_logits, struct llama_builder *builder, int32_t index,
     bool wanted)
{
    struct entry *entry = entry_at(builder, index);
    if (entry)
        entry->is_output = wanted;
    return REAL(llama_batch_ext_set_output_logits)(builder, index, wanted);
}

HOOK(void, llama_batch_ext_clear, struct llama_builder *builder)
{
    struct builder *state = registry_find(&builders, builder);
    if (state)
        state->entries.count = 0;
    REAL(llama_batch_ext_clear)(builder);
}

HOOK(void, llama_batch_ext_free, struct llama_builder *builder)
{
    struct builder *state = registry_find(&builders, builder);
    if (state) {
        free(state->entries.items);
        registry_remove(state, sizeof *state);
    }
    REAL(llama_batch_ext_free)(builder);
}

HOOK(int32_t, llama_process, struct llama_context *context, int type, struct llama_builder *builder)
{
    __typeof__(&llama_process) real = REAL(llama_process);
    const struct builder *source = registry_find(&builders, builder);
    size_t count = source ? source->entries.count : 0;
    struct context *state = count > 0 ? context_of(real, context) : NULL;
    if (state && RESERVE(state->batch.items, state->batch.capacity, count)) {
        memcpy(state->batch.items, source->entries.items, count * sizeof *state->batch.items);
        state->batch.count = count;
    } else {
        state = NULL;
    }
    __attribute__((cleanup(batch_end))) struct open_batch open =
        batch_begin(state, context, type == PROCESS_ENCODE);
    open.status = real(context, type, builder);
    return open.status;
}
