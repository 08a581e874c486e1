/* Batches, and the steps in them. */
#include <stdatomic.h>

#include "target/recorder/engine/checks.h"

enum {
    MAX_DEPTH = 12, /* deeper ones are not recorded */
    BATCH = STEP_LIMIT
};

/* Small, since a library that is loaded late gets little thread-local storage. */
struct level {
    uint8_t step; /* or BATCH */
    bool is_recorded;
    bool input_is_finite;
    int32_t layer;
};

/* Kept whether or not anything records, so that a recording may begin and end at any moment. */
static THREAD_LOCAL struct {
    struct level levels[MAX_DEPTH];
    uint32_t depth;
    const sonde_model *model; /* of the open batch */
    sonde_request *request;   /* if it has just one */
} nest;

/* NULL past the limit, and when nothing is open. */
static struct level *innermost(void)
{
    return nest.depth > 0 && nest.depth <= MAX_DEPTH ? &nest.levels[nest.depth - 1] : NULL;
}

struct whereabouts whereabouts_of(sonde_request *request, enum step step)
{
    request = request ? request : nest.request;
    struct whereabouts at = {request, request ? request->model : nest.model, step, UNKNOWN};
    const struct level *level = innermost();
    if (step == STEP_NONE && level && level->step != BATCH) {
        at.step = level->step;
        at.layer = level->layer;
    }
    return at;
}

bool step_is_wanted(const struct whereabouts *at)
{
    return SONDE_RECORDING() && at->step != STEP_NONE &&
           !(at->model && steps_hold(at->model->left_out, at->step)) && recorder_is_live();
}

bool sonde_step_enabled(const sonde_request *request, int step)
{
    struct whereabouts at = {NULL, request ? request->model : nest.model,
                             step_numbered((uint64_t)step)};
    return step_is_wanted(&at);
}

static bool has_values(const sonde_tensor *tensor)
{
    return tensor && (tensor->data || tensor->stats);
}

void record_stats(const struct whereabouts *at, enum tensor_of of, const sonde_tensor_stats *stats)
{
    EMIT_AT(at, TENSOR, tensor, 0, of, stats->count, stats->min, stats->max, stats->mean,
            stats->std, stats->l2, stats->nan_count, stats->inf_count, stats->neg_inf_count,
            stats->zero_count);
}

/* Norms inside attention and the FFN work on other widths. */
static bool is_inside_sublayer(void)
{
    for (uint32_t i = 0; i + 1 < nest.depth; i++) {
        if (nest.levels[i].step == STEP_ATTENTION || nest.levels[i].step == STEP_FFN)
            return true;
    }
    return false;
}

void sonde_step_begin(sonde_request *request, int step, int layer, const sonde_tensor *input)
{
    nest.depth++;
    struct level *level = innermost();
    if (!level)
        return;
    *level = (struct level){(uint8_t)step_numbered((uint64_t)step), .layer = MAX(layer, UNKNOWN)};
    struct whereabouts at = whereabouts_of(request, STEP_NONE);
    level->is_recorded = step_is_wanted(&at);
    if (!level->is_recorded)
        return;

    sonde_tensor_stats stats = has_values(input) ? sonde_tensor_stats_of(input) : sonde_no_stats_();
    level->input_is_finite = stats.count > 0 && stats.nan_count + stats.inf_count == 0;
    EMIT(STEP, step, recorder_name(step_name(at.step)), context_of(&at), sequence_of(&at), at.step,
         at.layer, shape_of(input));
    if (stats.count > 0) {
        record_stats(&at, TENSOR_OF_INPUT, &stats);
        check_values(&at, TENSOR_OF_INPUT, &stats, false);
    }
    check_layer(&at);
    if (at.step == STEP_BLOCK)
        recorder_count_layer(at.layer);
    if (!is_inside_sublayer())
        check_shape(&at, TENSOR_OF_INPUT, shape_of(input));
}

static void record_output(struct whereabouts *at, const sonde_tensor *output, bool input_is_finite)
{
    if (!is_inside_sublayer()) {
        check_shape(at, TENSOR_OF_OUTPUT, shape_of(output));
        values_of_step(at, output);
    }
    sonde_tensor_stats stats =
        has_values(output) ? sonde_tensor_stats_of(output) : sonde_no_stats_();
    if (stats.count == 0)
        return;
    record_stats(at, TENSOR_OF_OUTPUT, &stats);
    check_values(at, TENSOR_OF_OUTPUT, &stats, input_is_finite);
    if (at->step == STEP_LM_HEAD && at->request)
        record_logits(at, output, &stats);
}

void sonde_step_end(sonde_request *request, const sonde_tensor *output)
{
    const struct level *level = innermost();
    if (nest.depth == 0 || (level && level->step == BATCH))
        return;
    if (level && level->is_recorded && SONDE_RECORDING()) {
        struct whereabouts at = whereabouts_of(request, STEP_NONE);
        if (at.step == STEP_BLOCK)
            recorder_count_layer(NOT_IN_LAYER);
        at.ticks = recorder_now();
        if (output && recorder_is_live())
            record_output(&at, output, level->input_is_finite);
        EMIT_AT(&at, STEP_END, step_end, 0, shape_of(output));
    }
    nest.depth--;
}

static enum phase phase_of(const sonde_batch_part *part)
{
    if (part->pass != SONDE_PASS_AUTO)
        return part->pass < PHASE_LIMIT ? (enum phase)part->pass : PHASE_OTHER;
    const struct turn *turn = part->request ? &part->request->turn : NULL;
    bool continues = turn && turn->has_sampled && part->count == 1 &&
                     (!part->tokens || part->tokens[0] == turn->last_token);
    return continues ? PHASE_DECODE : PHASE_PREFILL;
}

static void record_part(const sonde_batch_part *part, enum phase phase, int64_t position)
{
    int64_t tokens[EVENT_MAX_LIST];
    for (size_t start = 0; start < part->count; start += COUNT_OF(tokens)) {
        size_t taken = MIN(part->count - start, COUNT_OF(tokens));
        for (size_t i = 0; part->tokens && i < taken; i++)
            tokens[i] = part->tokens[start + i];
        EMIT(SEQUENCE, sequence, 0, part->request ? part->request->sequence : 0, phase,
             position < 0 ? UNKNOWN : position + (int64_t)start, taken,
             {tokens, part->tokens ? taken : 0},
             part->request && phase != PHASE_WARMUP ? (int64_t)part->request->turn.number - 1
                                                    : UNKNOWN);
    }
}

/* A reader tells requests apart by the same rule, but numbers only those that it sees. */
static void begin_turn(struct turn *turn, bool is_prompt, int64_t position)
{
    static atomic_uint last_number;
    if (is_prompt && (turn->has_sampled || (position == 0 && turn->number)))
        *turn = (struct turn){0};
    if (turn->number == 0)
        turn->number = ++last_number;
}

static void begin_part(const sonde_batch_part *part, bool is_recorded)
{
    sonde_request *request = part->request;
    enum phase phase = phase_of(part);
    int64_t position = part->position < 0 && request ? request->position : part->position;
    if (request)
        request->position = position + (int64_t)part->count;
    if (request && phase != PHASE_WARMUP)
        begin_turn(&request->turn, phase == PHASE_PREFILL, position);
    if (!is_recorded)
        return;
    record_part(part, phase, position);
    if (phase != PHASE_WARMUP)
        values_add_part(part, position);
    if (request && part->tokens && phase != PHASE_WARMUP) {
        struct whereabouts at =
            whereabouts_of(request, phase == PHASE_PREFILL ? STEP_TOKENIZE : STEP_EMBED);
        check_tokens(&at, part->tokens, part->count);
        if (phase == PHASE_PREFILL && position == 0)
            check_beginning(&at, part->tokens, part->count);
    }
}

void sonde_batch_begin_parts(const sonde_batch_part *parts, size_t count)
{
    static const char *const names[PHASE_LIMIT] = {"batch", "warm-up", "prefill", "decode"};
    nest.depth++;
    struct level *level = innermost();
    if (!level)
        return;
    checks_begin_pass();
    values_begin_batch();
    count = parts ? count : 0;
    *level = (struct level){BATCH, SONDE_RECORDING() && recorder_is_live()};
    nest.model = count > 0 && parts->request ? parts->request->model : NULL;
    nest.request = count == 1 ? parts->request : NULL;

    /* A batch in which any request reads a prompt takes as long as a prefill, and so is one. */
    enum phase phase = count > 0 ? phase_of(parts) : PHASE_OTHER;
    uint64_t tokens = 0;
    for (size_t i = 0; i < count; i++) {
        phase = phase_of(&parts[i]) == PHASE_PREFILL ? PHASE_PREFILL : phase;
        tokens += parts[i].count;
    }
    if (level->is_recorded) {
        recorder_usage_begin();
        EMIT(BATCH, batch, recorder_name(names[phase]), nest.model ? nest.model->number : 0, phase,
             tokens, nest.model ? nest.model->id : 0);
    }
    for (size_t i = 0; i < count; i++)
        begin_part(&parts[i], level->is_recorded);
}

void sonde_batch_begin(sonde_request *request, const int32_t *tokens, size_t count)
{
    sonde_batch_begin_parts(&(sonde_batch_part){request, tokens, count, UNKNOWN}, 1);
}

/* An engine that gives up in mid-pass need not end its steps. */
void sonde_batch_end(int status)
{
    uint32_t depth = MIN(nest.depth, MAX_DEPTH);
    while (depth > 0 && nest.levels[depth - 1].step != BATCH)
        depth--;
    if (depth == 0) {
        nest.depth -= nest.depth > MAX_DEPTH;
        return;
    }
    while (nest.depth > depth)
        sonde_step_end(NULL, NULL);
    if (innermost()->is_recorded) {
        recorder_usage_end();
        EMIT(BATCH_END, batch_end, 0, status);
    }
    nest.depth--;
    values_end_batch();
    nest.model = NULL;
    nest.request = NULL;
}
