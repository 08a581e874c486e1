/* Hooks llama_process() of newer builds. Its batch is opaque, so the probe keeps a copy by
 * following the calls that fill it. */
#include <stdlib.h>

#include "target/probes/interpose/hook.h"
#include "target/probes/llama/batch.h"
#include "target/probes/llama/sequences.h"
#include "target/recorder/recorder.h"

enum {
    PROCESS_ENCODE = 0
};

struct llama_builder;

struct builder {
    struct registered head;
    struct entries entries;
    /* The further sequences of the last entry that has any. */
    int32_t shared_entry;
    size_t sharer_count;
    int32_t sharers[SEQUENCE_SLOTS];
};

static struct registry builders;

static void add(struct hooked_call *call, struct llama_builder *builder, int32_t sequence,
                int32_t token)
{
    if (!library_observes(&llama_library, call->real))
        return;
    int32_t index = forward_call(call).integer; /* negative if llama.cpp refused the entry */
    struct builder *state = index >= 0 ? registry_get(&builders, builder, sizeof *state) : NULL;
    if (state && RESERVE(state->entries.items, state->entries.capacity, (size_t)index + 1)) {
        state->entries.items[index] = (struct entry){token, UNKNOWN, sequence, false};
        state->entries.count = (size_t)index + 1;
    }
}

static struct entry *entry_at(struct llama_builder *builder, int32_t index)
{
    struct builder *state = registry_find(&builders, builder);
    return state && (size_t)index < state->entries.count ? &state->entries.items[index] : NULL;
}

HOOK(llama_batch_ext_add, struct llama_builder *builder, int32_t sequence)
{
    add(call, builder, sequence, LLAMA_NO_TOKEN);
}

HOOK(llama_batch_ext_add_token, struct llama_builder *builder, int32_t sequence, int32_t token)
{
    add(call, builder, sequence, token);
}

HOOK(llama_batch_ext_add_embd, struct llama_builder *builder, int32_t sequence)
{
    add(call, builder, sequence, LLAMA_NO_TOKEN);
}

HOOK(llama_batch_ext_add_embd_row, struct llama_builder *builder, int32_t sequence)
{
    add(call, builder, sequence, LLAMA_NO_TOKEN);
}

HOOK(llama_batch_ext_add_seq, struct llama_builder *builder, int32_t index, int32_t sequence)
{
    struct builder *state = registry_find(&builders, builder);
    if (!entry_at(builder, index) || !forward_call(call).truth)
        return;
    state->sharer_count = index == state->shared_entry ? state->sharer_count : 0;
    state->shared_entry = index;
    if (state->sharer_count < COUNT_OF(state->sharers))
        state->sharers[state->sharer_count++] = sequence;
}

HOOK(llama_batch_ext_set_pos, struct llama_builder *builder, int32_t index, const int32_t *position)
{
    struct entry *entry = position ? entry_at(builder, index) : NULL;
    if (entry && forward_call(call).truth)
        entry->position = *position;
}

static void set_output(struct llama_builder *builder, int32_t index, bool wanted)
{
    struct entry *entry = entry_at(builder, index);
    if (entry)
        entry->is_output = wanted;
}

HOOK(llama_batch_ext_set_output_logits, struct llama_builder *builder, int32_t index, bool wanted)
{
    set_output(builder, index, wanted);
}

HOOK(llama_batch_ext_set_output_embd, struct llama_builder *builder, int32_t index, bool wanted)
{
    set_output(builder, index, wanted);
}

HOOK(llama_batch_ext_clear, struct llama_builder *builder)
{
    struct builder *state = registry_find(&builders, builder);
    if (state)
        state->entries.count = state->sharer_count = 0;
}

HOOK(llama_batch_ext_free, struct llama_builder *builder)
{
    struct builder *state = registry_find(&builders, builder);
    if (state) {
        free(state->entries.items);
        registry_remove(state, sizeof *state);
    }
}

HOOK(llama_process, struct llama_context *context, int type, struct llama_builder *builder)
{
    const struct builder *source = registry_find(&builders, builder);
    size_t count = source ? source->entries.count : 0;
    struct context *state = count > 0 ? context_of(call->real, context) : NULL;
    if (!state || !RESERVE(state->batch.items, state->batch.capacity, count))
        return;
    memcpy(state->batch.items, source->entries.items, count * sizeof *state->batch.items);
    state->batch.count = count;
    for (size_t i = 0; i < source->sharer_count && (size_t)source->shared_entry < count; i++)
        sequence_shares(state, source->entries.items[source->shared_entry].sequence,
                        source->sharers[i], state->batches + 1);
    __attribute__((cleanup(batch_end))) struct open_batch open =
        batch_begin(state, context, type == PROCESS_ENCODE);
    open.status = forward_call(call).integer;
}
