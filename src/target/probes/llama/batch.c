/* Records batches, and hooks the calls that take a llama_batch. */
#include "target/probes/llama/batch.h"

#include "target/probes/ggml/paging.h"
#include "target/probes/ggml/rows.h"
#include "target/probes/interpose/hook.h"
#include "target/probes/llama/describe.h"
#include "target/probes/llama/drafts.h"
#include "target/probes/llama/phase.h"
#include "target/probes/llama/positions.h"
#include "target/probes/llama/sampling.h"
#include "target/probes/llama/sequences.h"
#include "target/probes/llama/tokenize.h"
#include "target/recorder/recorder.h"

/* The status of a batch that an exception ended. */
enum {
    STATUS_THROWN = INT32_MIN
};

static THREAD_LOCAL bool in_batch;

/* How many entries from `start` on belong to one sequence. */
static size_t part_length(const struct entries *batch, size_t start)
{
    size_t end = start + 1;
    while (end < batch->count && batch->items[end].sequence == batch->items[start].sequence)
        end++;
    return end - start;
}

static int64_t position_of(const struct llama_context *context, const struct entry *entry)
{
    if (entry->position >= 0 || entry->sequence != 0)
        return entry->position; /* llama.cpp would abort if asked about a sequence that it lacks */
    void *memory = llama.get_memory && llama.memory_seq_pos_max ? llama.get_memory(context) : NULL;
    return memory ? llama.memory_seq_pos_max(memory, 0) + 1 : UNKNOWN;
}

/* Returns how many parts there are. */
static size_t list_parts(struct context *state, const struct llama_context *context,
                         bool is_encoding)
{
    const struct entries *batch = &state->batch;
    bool is_warmup = (state->has_warmed_encoder && !is_encoding) || phase_is_warmup(state);
    state->has_warmed_encoder = is_warmup && is_encoding && state->as_encoder;
    struct context *owner = is_warmup ? state : draft_target(state, context);
    size_t count = 0;
    for (size_t start = 0, length = 0; start < batch->count; start += length) {
        length = part_length(batch, start);
        struct entry *first = batch->items + start;
        bool ends_prompt = start == 0 && !is_warmup && draft_follows_prompt(state, first, length);
        bool is_draft = start > 0 && first[-1].sequence == first->sequence;
        length = ends_prompt ? 1 : length;
        int64_t position = position_of(context, first);
        for (size_t i = 0; i < length; i++) {
            state->tokens[start + i] = first[i].token;
            if (first[i].position < 0 && position >= 0)
                first[i].position = (int32_t)(position + (int64_t)i);
        }
        position = positions_count_tokens(state, first, length, position);
        state->parts[count++] = (sonde_batch_part){
            .request = owner ? context_request(owner, first->sequence) : NULL,
            .tokens = first->token == LLAMA_NO_TOKEN ? NULL : state->tokens + start,
            .count = length,
            .position = position,
            .pass = is_warmup                    ? PHASE_WARMUP
                    : state->as_draft            ? draft_pass_kind(owner, first->sequence)
                    : is_draft                   ? PHASE_DECODE
                    : is_encoding || ends_prompt ? PHASE_PREFILL
                                                 : phase_of_part(state, first, length),
        };
    }
    return count;
}

struct open_batch batch_begin(struct context *state, const struct llama_context *context,
                              bool is_encoding)
{
    if (!state || state->batch.count == 0 || in_batch ||
        !RESERVE(state->parts, state->part_capacity, state->batch.count) ||
        !RESERVE(state->tokens, state->token_capacity, state->batch.count))
        return (struct open_batch){0};
    sampling_settle();
    sonde_model *encoder = is_encoding && !state->as_draft ? context_encoder(state) : NULL;
    size_t count = list_parts(state, context, is_encoding);
    if (!state->has_computed)
        describe_context(context, state->described);
    context_computes(state);

    /* Another thread may have run the last batch, or tokenized this prompt. */
    bool follows_others = state->thread != &in_batch;
    for (size_t i = 0; i < count; i++)
        follows_others |= state->parts[i].pass == PHASE_PREFILL && tokenize_was_called();
    if (follows_others)
        recorder_follow_others();
    state->thread = &in_batch;

    paging_before_batch();
    state->part_count = count;
    sonde_batch_begin_on(state->as_draft ? state->as_draft : encoder, state->parts, count);
    /* An encoder's rows have no position. */
    if (!encoder || state->has_warmed_encoder)
        rows_begin_batch(&state->batch.items->sequence, sizeof *state->batch.items);
    in_batch = true;
    return (struct open_batch){state, STATUS_THROWN, encoder != NULL};
}

/* A status above 0 only asks for a smaller batch, or says that the program gave up. */
static void report_failure(int32_t status)
{
    if (status < 0)
        sonde_execution_failed(NULL, "llama.cpp could not run the batch",
                               status == STATUS_THROWN ? "it threw an exception"
                               : status == -1          ? "the batch is invalid"
                               : status == -2          ? "an allocation failed"
                                                       : "the computation failed");
}

void batch_end(const struct open_batch *open)
{
    struct context *state = open->context;
    if (!state)
        return;
    report_failure(open->status);
    sonde_batch_end(open->status);
    paging_after_batch();
    rows_begin_batch(NULL, 0);
    in_batch = false;
    /* After a failure the same tokens come again, in smaller batches. */
    state->results_pending = state->has_unsampled_logits = open->status == 0;
    if (open->status != 0) {
        state->batch.count = 0; /* the context has no rows for it, and maybe no room for them */
        return;
    }
    state->drawn_count = 0;
    state->batches++;
    const struct entry *end = state->batch.items;
    for (size_t i = 0; i < state->part_count; i++) {
        end += state->parts[i].count;
        if (open->is_for_decoder)
            context_history(state, end[-1].sequence)->awaits_prompt = !state->has_warmed_encoder;
        else
            sequence_computed(state, end - 1, (enum phase)state->parts[i].pass);
    }
    for (size_t start = 0, length = 0; start < state->batch.count; start += length) {
        const struct entry *first = state->batch.items + start;
        struct sequence_history *history = context_history(state, first->sequence);
        length = part_length(&state->batch, start);
        history->draft_position =
            length > 1 && history->phase == PHASE_DECODE ? first->position : 0;
    }
}

/* Members that Sonde does not know may stand in for what a batch leaves out. */
static bool is_understood(const struct llama_batch *batch)
{
    static atomic_bool told;
    if (batch_layout != BATCH_LONGER || (batch->positions && batch->sequences))
        return true;
    if (!atomic_exchange(&told, true))
        recorder_notice("unknown-runtime", true,
                        "Batches that do not state their positions and sequences are not recorded: "
                        "this llama_batch has members that Sonde does not know.",
                        "The program itself is not affected. Try a newer Sonde, or report this "
                        "with the runtime's version.");
    return false;
}

static int32_t position_in(const struct llama_batch *batch, size_t index)
{
    if (batch->positions || batch_layout != BATCH_EARLY)
        return batch->positions ? batch->positions[index] : UNKNOWN;
    const struct llama_early_batch *early = (const void *)batch;
    return (int32_t)(early->first_position + (int64_t)index * early->position_step);
}

static int32_t default_sequence(const struct llama_batch *batch)
{
    return batch_layout == BATCH_EARLY && !batch->sequences
               ? ((const struct llama_early_batch *)batch)->sequence
               : 0;
}

static bool copy_batch(struct context *state, const struct llama_batch *batch)
{
    struct entries *entries = &state->batch;
    size_t count = (size_t)MAX(batch->count, 0);
    entries->count = 0;
    if (!is_understood(batch) || !RESERVE(entries->items, entries->capacity, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        bool has_sequence = batch->sequences && batch->sequences[i] &&
                            (!batch->sequence_counts || batch->sequence_counts[i] > 0);
        entries->items[entries->count++] = (struct entry){
            .token = batch->tokens ? batch->tokens[i] : LLAMA_NO_TOKEN,
            .position = position_in(batch, i),
            .sequence = has_sequence ? batch->sequences[i][0] : default_sequence(batch),
            .is_output = batch->outputs ? batch->outputs[i] != 0 : i + 1 == count,
        };
        bool has_others = has_sequence && batch->sequence_counts && entries->items[i].is_output;
        for (int32_t other = 1; has_others && other < batch->sequence_counts[i]; other++)
            sequence_shares(state, batch->sequences[i][0], batch->sequences[i][other],
                            state->batches + 1);
    }
    return true;
}

static void run(struct hooked_call *call, struct llama_context *context, struct by_value batch,
                bool is_encoding)
{
    struct context *state = in_batch ? NULL : context_of(call->real, context);
    if (!state || !copy_batch(state, by_value_bytes(call, batch)))
        return;
    __attribute__((cleanup(batch_end))) struct open_batch open =
        batch_begin(state, context, is_encoding);
    open.status = forward_call(call).integer;
}

HOOK(llama_decode, struct llama_context *context, struct by_value batch)
{
    run(call, context, batch, false);
}

HOOK(llama_encode, struct llama_context *context, struct by_value batch)
{
    run(call, context, batch, true);
}
