/* Hooks the calls that show where a sequence's request ends, and what its cache holds. */
#include "target/probes/llama/sequences.h"

#include "target/probes/interpose/hook.h"
#include "target/probes/llama/delivery.h"
#include "target/probes/llama/mtmd.h"
#include "target/probes/llama/phase.h"
#include "target/probes/llama/positions.h"
#include "target/probes/llama/sampling.h"
#include "target/probes/llama/tokenize.h"
#include "target/recorder/recorder.h"

/* NULL for one that has had no request, and for -1, which stands for all. */
static sonde_request *known_request(struct context *context, int32_t sequence)
{
    return context && sequence >= 0 ? context->requests[sequence % SEQUENCE_SLOTS] : NULL;
}

void sequence_computed(struct context *context, const struct entry *last, enum phase phase)
{
    struct sequence_history *history = context_history(context, last->sequence);
    *context_sequence(context, last->sequence) = (struct sequence){0};
    history->batch = context->batches;
    history->phase = phase;
    if (phase != PHASE_PREFILL)
        return;
    history->tokenized = tokenize_count();
    history->awaits_prompt &= !last->is_output;
    if (last->is_output)
        recorder_request_has_result(known_request(context, last->sequence));
}

void sequence_shares(struct context *context, int32_t source, int32_t copy, uint64_t batch)
{
    const int32_t both[] = {source, copy};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        struct sequence_history *history = context_history(context, both[i]);
        history->is_due = true;
        history->source = source;
        history->source_batch = batch;
    }
    context_history(context, source)->shared_batch = batch;
}

int32_t sequence_served(struct context *context, int32_t source)
{
    const struct sequence_history *own = context_history(context, source);
    if (own->phase != PHASE_PREFILL || own->shared_batch != own->batch)
        return source;
    for (int32_t id = 0; id < SEQUENCE_SLOTS; id++) {
        struct sequence_history *history = context_history(context, id);
        if (!history->is_due || history->source != source || history->source_batch != own->batch)
            continue;
        if (id != source && history->batch != own->batch) {
            recorder_request_share_prompt(context_request(context, id),
                                          context_request(context, source));
            history->batch = own->batch;
            history->tokenized = own->tokenized;
            history->awaits_prompt = false;
            *context_sequence(context, id) = (struct sequence){0};
        }
        return id;
    }
    return source;
}

void sequence_sampled(struct context *context, int32_t sequence)
{
    context_history(context, sequence)->is_due = false;
}

static THREAD_LOCAL bool has_new_sampler;

HOOK(llama_sampler_chain_init)
{
    has_new_sampler = true;
}

/* llama-server gives a slot a new sampler when a task begins there, and takes it when that ends. It
 * also does that once at the start, and for a task that samples nothing only at the end. */
HOOK(llama_set_sampler, struct llama_context *context, int32_t sequence)
{
    struct context *state = context_find(context);
    if (!state || state->as_draft || sequence < 0)
        return;
    sampling_settle();
    delivery_ends(context, sequence);
    struct sequence_history *history = context_history(state, sequence);
    sonde_request *request = context_request(state, sequence);
    sonde_request_end(request, history->awaits_prompt ? SONDE_ENDED_CANCELLED : 0);
    history->is_taken = has_new_sampler && history->is_marked && !history->is_taken;
    has_new_sampler = history->has_started = false;
    /* The client's thread has tokenized the prompt. */
    recorder_follow_others();
    recorder_slot_changed(request, history->is_taken ? SLOT_TAKEN : SLOT_RELEASED, UNKNOWN);
    recorder_request_is_marked(request);
    history->is_marked = history->awaits_prompt = true;
    history->is_due = false;
    *context_sequence(state, sequence) = (struct sequence){0};
}

/* llama-bench begins each repetition with this. One that only decodes shows no other beginning. */
HOOK(llama_memory_clear, const void *memory)
{
    phase_memory_cleared();
    if (program_is_llama_bench())
        sonde_request_end(known_request(context_of_memory(memory), 0), 0);
}

static void cache_changes(struct context *context, int32_t sequence, bool is_shifted)
{
    for (int32_t id = MAX(sequence, 0);
         context && id < (sequence < 0 ? SEQUENCE_SLOTS : sequence + 1); id++)
        recorder_request_cache_changed(known_request(context, id), is_shifted);
}

static void copy_sequence(struct context *context, int32_t source, int32_t copy)
{
    if (!context || source < 0 || copy < 0 || source == copy)
        return;
    cache_changes(context, copy, false);
    positions_copy(context, source, copy);
    if (!context_sequence(context, source)->was_sampled)
        sequence_shares(context, source, copy, context_history(context, source)->batch);
}

HOOK(llama_memory_seq_cp, const void *memory, int32_t source, int32_t copy)
{
    copy_sequence(context_of_memory(memory), source, copy);
}

/* These two are ik_llama.cpp's, whose cache is no object of its own. */
HOOK(llama_kv_cache_seq_cp, struct llama_context *context, int32_t source, int32_t copy)
{
    if (!llama.get_memory)
        copy_sequence(context_find(context), source, copy);
}

HOOK(llama_kv_cache_seq_add, struct llama_context *context, int32_t sequence)
{
    if (!llama.get_memory)
        cache_changes(context_find(context), sequence, true);
}

static THREAD_LOCAL uint64_t turned_at;

/* This is the first that the server asks when it turns to a prompt. It does not say for which slot.
 */
HOOK(llama_memory_can_shift)
{
    turned_at = SONDE_RECORDING() ? recorder_now() : 0;
}

/* Before a prompt's first pass, the server rolls the slot's cache back to what can be reused. */
static void roll_back(struct context *context, int32_t sequence)
{
    struct sequence_history *history = context_history(context, sequence);
    if (history->is_taken && !history->has_started)
        recorder_slot_started(turned_at, known_request(context, sequence));
    turned_at = 0;
    history->has_started = true;
}

HOOK(llama_memory_seq_rm, const void *memory, int32_t sequence, int32_t from, int32_t to)
{
    mtmd_turn_to(MAX(sequence, 0));
    struct context *context = context_of_memory(memory);
    if (!context || sequence < 0)
        return;
    roll_back(context, sequence);
    context_history(context, sequence)->removed = to > from ? to - MAX(from, 0) : 0;
    sonde_request *request = known_request(context, sequence);
    if (!request || from > 0 || to >= 0)
        return;
    recorder_slot_changed(request, SLOT_CLEARED,
                          llama.memory_seq_pos_min ? llama.memory_seq_pos_min(memory, sequence)
                                                   : UNKNOWN);
}

/* A context shift closes the gap that has just been cut. So does --cache-reuse, but before a prompt
 * is read, and with nothing lost. */
HOOK(llama_memory_seq_add, const void *memory, int32_t sequence, int32_t from, int32_t to,
     int32_t distance)
{
    struct context *context = context_of_memory(memory);
    cache_changes(context, sequence, true);
    if (!context || sequence < 0)
        return;
    const struct sequence_history *history = context_history(context, sequence);
    if (history->removed > 0 && distance == -history->removed && !history->awaits_prompt)
        recorder_slot_changed(known_request(context, sequence), SLOT_TRUNCATED, history->removed);
}

HOOK(llama_state_set_data, struct llama_context *context)
{
    cache_changes(context_find(context), -1, false);
}

HOOK(llama_state_load_file, struct llama_context *context)
{
    cache_changes(context_find(context), -1, false);
}

HOOK(llama_state_seq_get_data_ext, struct llama_context *context, void *data, size_t size,
     int32_t sequence, uint32_t only_parts)
{
    if (!only_parts)
        positions_save(context_find(context), sequence, data);
    recorder_slot_saved(known_request(context_find(context), sequence), data,
                        (int64_t)(size & INT64_MAX));
}

HOOK(llama_state_seq_set_data, struct llama_context *context, const void *data, size_t size,
     int32_t sequence)
{
    cache_changes(context_find(context), sequence, false);
}

HOOK(llama_state_seq_set_data_ext, struct llama_context *context, const void *data, size_t size,
     int32_t sequence, uint32_t only_parts)
{
    struct context *state = context_find(context);
    if (!only_parts)
        positions_restore(state, sequence, data);
    if (state && sequence >= 0)
        roll_back(state, sequence);
    recorder_slot_changed(known_request(state, sequence), SLOT_RESTORED,
                          (int64_t)(size & INT64_MAX));
    cache_changes(state, sequence, false);
}

HOOK(llama_state_seq_load_file, struct llama_context *context, const char *path, int32_t sequence)
{
    cache_changes(context_find(context), sequence, false);
}
