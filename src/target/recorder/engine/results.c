/* What comes of steps: tokens, logits, text and kernels. */
#include "core/tensor/accumulator.h"
#include "core/tensor/top.h"
#include "target/recorder/engine/checks.h"
#include "target/recorder/process.h"
#include "target/recorder/pulse.h"
#include "target/recorder/sized.h"

enum {
    TOP_KEPT = 5
};

struct top {
    int64_t tokens[TOP_KEPT];
    float values[TOP_KEPT];
    size_t count;
};

/* `tokens` is NULL if an index is its token. The row is added to `total`, if there is one. */
static struct top top_of(const sonde_tensor *row, const int32_t *tokens, struct accumulator *total)
{
    struct ranked ranked[TOP_KEPT];
    struct top top = {.count = row->data ? tensor_top_and_add(row, ranked, TOP_KEPT, total) : 0};
    for (size_t i = 0; i < top.count; i++) {
        top.tokens[i] = tokens ? tokens[ranked[i].index] : ranked[i].index;
        top.values[i] = ranked[i].value;
    }
    return top;
}

static void record_hashes(const struct whereabouts *at, const int32_t *tokens, size_t count)
{
    int16_t hashes[EVENT_MAX_LIST];
    if (count < LEAST_MISS || !hashes_are_ready()) {
        EMIT(TOKENIZED, tokenized, 0, .context = context_of(at), sequence_of(at), (int64_t)count);
        return;
    }
    for (size_t start = 0; start < count; start += COUNT_OF(hashes)) {
        size_t taken = MIN(count - start, COUNT_OF(hashes));
        for (size_t i = 0; i < taken; i++)
            hashes[i] = hash_of_window(tokens, start + i);
        EMIT(TOKENIZED, tokenized, 0, .context = context_of(at), sequence_of(at), (int64_t)taken,
             start > 0, {hashes, taken});
    }
}

static void record_tokens(const struct whereabouts *at, struct text text, const int32_t *tokens,
                          size_t count)
{
    int64_t items[EVENT_MAX_LIST];
    if (recorder_session()->omit_content) {
        record_hashes(at, tokens, count);
        return;
    }
    for (bool continues = false; !continues || text.size > 0 || count > 0; continues = true) {
        struct text part = text_prefix(text, EVENT_MAX_TEXT);
        size_t taken = MIN(count, COUNT_OF(items));
        for (size_t i = 0; i < taken; i++)
            items[i] = *tokens++;
        EMIT(TOKENIZED, tokenized, 0, part, {items, taken}, context_of(at), sequence_of(at),
             (int64_t)taken, continues);
        text = text_after(text, part.size);
        count -= taken;
    }
}

void sonde_tokenized(sonde_request *request, const char *text, size_t size, const int32_t *tokens,
                     size_t count)
{
    if (!SONDE_RECORDING() || !recorder_is_live())
        return;
    struct whereabouts at = whereabouts_of(request, STEP_TOKENIZE);
    count = tokens ? count : 0;
    if (step_is_wanted(&at))
        record_tokens(&at, text ? (struct text){text, size} : text_of(""), tokens, count);
    check_tokens(&at, tokens, count);
    /* It may be any piece of a prompt, so only the batch shows whether BOS is missing. */
    check_single_bos(&at, tokens, count);
}

void recorder_tokenized_with_media(struct text text, const int32_t *tokens, size_t count)
{
    struct whereabouts at = whereabouts_of(NULL, STEP_TOKENIZE);
    if (step_is_wanted(&at))
        record_tokens(&at, text.bytes ? text : text_of(""), tokens, count);
}

void record_logits(const struct whereabouts *at, int64_t position, const sonde_tensor *logits,
                   const sonde_tensor_stats *stats)
{
    if (logits->rank < 1 || logits->rank > SONDE_MAX_RANK)
        return;
    for (uint32_t axis = 0; axis < logits->rank; axis++) {
        if (logits->shape[axis] < 1)
            return;
    }
    sonde_tensor row = last_row_of(logits);
    const sonde_tensor_stats *known = stats ? stats : logits->stats;
    bool is_known = known && known->count == (uint64_t)row.shape[0];
    struct accumulator total = {0};
    struct top top = top_of(&row, NULL, is_known ? NULL : &total);
    EMIT_AT(at, LOGITS, logits, 0, context_of(at), sequence_of(at), (uint64_t)row.shape[0],
            {top.tokens, top.count}, {top.values, top.count}, position);

    sonde_tensor_stats own = is_known ? *known : accumulator_finish(&total);
    if (!stats && own.count > 0) {
        record_stats(at, TENSOR_OF_LOGITS, &own);
        check_values(at, TENSOR_OF_LOGITS, &own, false);
    }
    check_flatness(at, &own);
}

static int64_t position_for(const sonde_request *request, int64_t given)
{
    return given >= 0 || !request || !request->turn.number ? given : request->turn.logits_position;
}

void recorder_logits_at(sonde_request *request, int64_t position, const sonde_tensor *logits)
{
    struct whereabouts at = whereabouts_of(request, STEP_LM_HEAD);
    if (at.request && at.model != at.request->model)
        at.request = NULL; /* a draft's are not the request's */
    recorder_request_has_result(at.request);
    if (!logits || !recorder_wants_detail() || !step_is_wanted(&at))
        return;
    record_logits(&at, position_for(at.request, position), logits, NULL);
    check_shape(&at, TENSOR_OF_LOGITS,
                (struct list){logits->shape, MIN(logits->rank, SONDE_MAX_RANK)});
}

void sonde_logits(sonde_request *request, const sonde_tensor *logits)
{
    recorder_logits_at(request, UNKNOWN, logits);
    if (!logits || !recorder_wants_logits())
        return;
    struct whereabouts at = whereabouts_of(request, STEP_LM_HEAD);
    if (at.request && at.model == at.request->model && step_is_wanted(&at))
        record_logit_samples(&at, position_for(at.request, UNKNOWN), logits);
}

static void record_sampling(const struct whereabouts *at, const sonde_sampling *given)
{
    sonde_sampling sampling;
    if (!TAKE_SIZED(sonde_sampling, &sampling, given))
        return;
    sonde_tensor row = {sampling.probabilities, SONDE_F32, 1, {(int64_t)sampling.count}};
    struct top top = top_of(&row, sampling.tokens, NULL);
    while (top.count > 0 && top.values[top.count - 1] <= 0)
        top.count--;
    EMIT_AT(at, SAMPLING, sampling, 0, context_of(at), sequence_of(at), sampling.temperature,
            sampling.top_k, {top.tokens, top.count}, {top.values, top.count});
}

static void watch_latency(struct turn *turn, uint64_t ticks)
{
    const struct session *session = recorder_session();
    uint64_t before = turn->sampled_at;
    turn->sampled_at = ticks;
    if (session->slow_token_ns == 0 || before == 0 || ticks < before)
        return;
    struct clock clock = session_clock(session);
    if (ticks_to_ns(ticks - before, clock_tick_length(&clock)) > session->slow_token_ns) {
        process_trigger(TRIGGER_SLOW_TOKEN);
        turn->sampled_at = recorder_now(); /* the snapshot must not bring on another */
    }
}

/* `token` is NULL if it is not known. */
static void note_sampled(uint64_t ticks, sonde_request *request, int64_t position,
                         const int32_t *token, bool is_last, const sonde_sampling *sampling)
{
    size_t known = token != NULL;
    int32_t id = token ? *token : UNKNOWN;
    struct whereabouts at = whereabouts_of(request, STEP_SAMPLE);
    if (at.request)
        request_begin(at.request);
    position = position_for(at.request, position);
    struct turn *turn = at.request ? &at.request->turn : &(struct turn){0};
    turn->repeats = turn->has_sampled && known && id == turn->last_token ? turn->repeats + 1 : 1;
    turn->has_sampled = turn->has_decoded = turn->has_result = true;
    if (position >= 0 && at.request)
        turn->logits_position = MIN(position + 1, at.request->position - 1);
    turn->tokens_sampled++;
    turn->last_token = id;
    checks_end_pass(at.request);
    request_is_served(at.request);
    if (!SONDE_RECORDING() || !recorder_is_live()) {
        turn->sampled_at = 0;
        turn->has_text = false;
        turn->unfinished_size = 0;
        return;
    }

    at.ticks = ticks ? ticks : recorder_now();
    if (sampling && recorder_wants_detail() && step_is_wanted(&at))
        record_sampling(&at, sampling);
    EMIT_AT(&at, TOKEN, token, 0, context_of(&at), sequence_of(&at), {&(int64_t){id}, known},
            request_number(at.request), position, is_last);
    check_tokens(&at, token, known);
    check_repeats(&at);
    pulse_progress(at.ticks);
    if (at.request)
        detail_note_token(at.request);
    watch_latency(turn, at.ticks);
}

void recorder_sampled_at(uint64_t ticks, sonde_request *request, int64_t position, int32_t token,
                         bool is_last, const sonde_sampling *sampling)
{
    note_sampled(ticks, request, position, &token, is_last, sampling);
}

void recorder_sampled_unseen(sonde_request *request)
{
    note_sampled(0, request, UNKNOWN, NULL, false, NULL);
}

void sonde_sampled(sonde_request *request, int32_t token, const sonde_sampling *sampling)
{
    recorder_sampled_at(0, request, UNKNOWN, token, false, sampling);
}

void sonde_decoded(sonde_request *request, int32_t token, const char *bytes, size_t size)
{
    if (!SONDE_RECORDING() || !recorder_is_live())
        return;
    struct whereabouts at = whereabouts_of(request, STEP_DETOKENIZE);
    struct text text = bytes ? (struct text){bytes, size} : text_of("");
    EMIT(DECODED, decoded, 0, context_of(&at), sequence_of(&at), {&(int64_t){token}, 1}, text);
    check_tokens(&at, &token, 1);
    check_text(&at, token, text);
}

void sonde_kernel_launched(sonde_request *request, int layer, const sonde_kernel_info *given)
{
    struct whereabouts at = whereabouts_of(request, STEP_KERNEL);
    if (!step_is_wanted(&at))
        return;
    sonde_kernel_info kernel;
    if (!TAKE_SIZED(sonde_kernel_info, &kernel, given))
        return;
    int64_t grid[] = {kernel.grid[0], kernel.grid[1], kernel.grid[2]};
    int64_t block[] = {kernel.block[0], kernel.block[1], kernel.block[2]};
    EMIT(KERNEL_LAUNCH, kernel_launch, recorder_name(kernel.name), context_of(&at),
         sequence_of(&at), layer, {grid, COUNT_OF(grid)}, {block, COUNT_OF(block)},
         kernel.shared_bytes, text_of(kernel.strategy));
}

void sonde_execution_failed(sonde_request *request, const char *error, const char *cause)
{
    if (!SONDE_RECORDING() || !recorder_is_live())
        return;
    struct whereabouts at = whereabouts_of(request, STEP_NONE);
    fault_raise(&at, FAULT_EXECUTION_FAILED, error, NULL, cause);
}
