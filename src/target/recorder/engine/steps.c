/* The steps and passes that are open on a thread. */
#include "target/recorder/engine/checks.h"

enum {
    MAX_DEPTH = 12, /* deeper ones are not recorded */
    MAX_PASSES = 4, /* the same */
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
    struct open_pass passes[MAX_PASSES];
    uint32_t pass_count;
    const sonde_request *request; /* of the outermost step, outside any pass */
    uint32_t passes_past_limit;
    uint32_t depth_past_limit; /* of the outermost of those */
} nest;

/* NULL past the limit, and when nothing is open. */
static struct level *innermost(void)
{
    return nest.depth > 0 && nest.depth <= MAX_DEPTH && !nest.passes_past_limit
               ? &nest.levels[nest.depth - 1]
               : NULL;
}

/* The one that computes now. */
static const sonde_model *model_for(const sonde_request *request)
{
    const struct open_pass *pass = pass_at_hand();
    return pass && (pass->is_helper || !request) ? pass->model : request ? request->model : NULL;
}

struct whereabouts whereabouts_of(sonde_request *request, enum step step)
{
    const struct open_pass *pass = pass_at_hand();
    request = request || !pass ? request : pass->request;
    struct whereabouts at = {request, model_for(request), step, UNKNOWN};
    request_take(request);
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
    struct whereabouts at = {NULL, model_for(request), step_numbered((uint64_t)step)};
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
    for (uint32_t i = nest.depth - 1; i-- > 0 && nest.levels[i].step != BATCH;) {
        if (nest.levels[i].step == STEP_ATTENTION || nest.levels[i].step == STEP_FFN)
            return true;
    }
    return false;
}

/* Outside any pass. Text may be turned into tokens and back while the model stands still. */
static bool is_work_of_its_own(enum step step)
{
    return nest.depth == 1 && step != STEP_TOKENIZE && step != STEP_DETOKENIZE;
}

void sonde_step_begin(sonde_request *request, int step, int layer, const sonde_tensor *input)
{
    nest.depth++;
    struct level *level = innermost();
    if (!level)
        return;
    *level = (struct level){(uint8_t)step_numbered((uint64_t)step), .layer = MAX(layer, UNKNOWN)};
    struct whereabouts at = whereabouts_of(request, STEP_NONE);
    if (nest.depth == 1)
        nest.request = at.request;
    /* An engine need not mark its passes. */
    bool computes = at.step >= STEP_EMBED && at.step <= STEP_LM_HEAD;
    if (computes && at.request && nest.pass_count == 0 && at.request->position == 0)
        request_begin(at.request);
    if (at.step == STEP_LM_HEAD && at.request && at.model == at.request->model)
        at.request->turn.has_result = true;
    level->is_recorded = step_is_wanted(&at);
    if (!level->is_recorded)
        return;

    sonde_tensor_stats stats = has_values(input) ? sonde_tensor_stats_of(input) : sonde_no_stats_();
    level->input_is_finite = stats.count > 0 && stats.nan_count + stats.inf_count == 0;
    EMIT(STEP, step, recorder_name(step_name(at.step)), context_of(&at), sequence_of(&at), at.step,
         at.layer, shape_of(input));
    if (is_work_of_its_own(at.step))
        recorder_work_begins(false);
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
    if (at->step != STEP_LM_HEAD || !at->request || at->model != at->request->model)
        return;
    int64_t position = at->request->turn.pass ? at->request->position - 1 : UNKNOWN;
    record_logits(at, position, output, &stats);
    record_logit_samples(at, position, output);
}

void sonde_step_end(sonde_request *request, const sonde_tensor *output)
{
    const struct level *level = innermost();
    if (nest.depth == nest.depth_past_limit || (level && level->step == BATCH))
        return;
    if (level && level->is_recorded && SONDE_RECORDING()) {
        struct whereabouts at = whereabouts_of(request, STEP_NONE);
        if (at.step == STEP_BLOCK)
            recorder_count_layer(NOT_IN_LAYER);
        at.ticks = recorder_now();
        if (output && recorder_is_live())
            record_output(&at, output, level->input_is_finite);
        EMIT_AT(&at, STEP_END, step_end, 0, shape_of(output));
        if (is_work_of_its_own(at.step))
            recorder_work_ends();
    }
    nest.depth--;
}

const struct open_pass *pass_at_hand(void)
{
    return nest.pass_count > 0 ? &nest.passes[nest.pass_count - 1] : NULL;
}

const sonde_request *step_request(void)
{
    return nest.depth > 0 && nest.pass_count == 0 ? nest.request : NULL;
}

bool recorder_is_in_step(void)
{
    return nest.depth > 0;
}

bool pass_is_open(uint32_t serial)
{
    for (uint32_t i = 0; i < nest.pass_count; i++) {
        if (nest.passes[i].serial == serial)
            return true;
    }
    return false;
}

bool pass_push(struct open_pass pass)
{
    nest.depth++;
    if (nest.depth > MAX_DEPTH || nest.pass_count >= MAX_PASSES) {
        nest.depth_past_limit = nest.depth_past_limit ? nest.depth_past_limit : nest.depth;
        nest.passes_past_limit++;
        return false;
    }
    pass.outer_spoiled = checks_begin_pass();
    nest.passes[nest.pass_count++] = pass;
    *innermost() = (struct level){BATCH, SONDE_RECORDING() && recorder_is_live()};
    return innermost()->is_recorded;
}

/* An engine that gives up in mid-pass need not end its steps. */
bool pass_pop(struct open_pass *pass)
{
    *pass = (struct open_pass){0};
    if (nest.passes_past_limit > 0) {
        nest.depth = --nest.passes_past_limit > 0 ? MAX(nest.depth - 1, nest.depth_past_limit)
                                                  : nest.depth_past_limit - 1;
        nest.depth_past_limit = nest.passes_past_limit > 0 ? nest.depth_past_limit : 0;
        return false;
    }
    if (nest.pass_count == 0)
        return false;
    while (!innermost() || innermost()->step != BATCH)
        sonde_step_end(NULL, NULL);
    bool is_recorded = innermost()->is_recorded;
    *pass = nest.passes[--nest.pass_count];
    nest.depth--;
    if (nest.pass_count > 0)
        checks_resume_pass(pass->outer_spoiled);
    return is_recorded;
}
