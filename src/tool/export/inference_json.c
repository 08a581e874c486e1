/* Inference JSON: an event for each step entered, left or failed, as a state machine's history. */
#include <inttypes.h>
#include <time.h>

#include "core/format/faults.h"
#include "tool/base/json.h"
#include "tool/export/export.h"
#include "tool/model/steps/steps.h"

struct named_history {
    const struct trace *trace;
    FILE *out;
    bool has_begun;
    uint64_t last_id;
    const char *model;  /* of the pass at hand, or NULL */
    uint64_t faults[2]; /* errors and warnings */
};

static void write_key(FILE *out, const char *key)
{
    fprintf(out, ", \"%s\": ", key);
}

static void write_count(FILE *out, const char *key, int64_t count)
{
    write_key(out, key);
    if (count < 0)
        fputs("null", out);
    else
        fprintf(out, "%" PRId64, count);
}

static void write_real(FILE *out, const char *key, double value)
{
    write_key(out, key);
    json_write_real(out, value);
}

static void write_text(FILE *out, const char *key, struct text text, bool is_known)
{
    write_key(out, key);
    if (is_known)
        json_write_text(out, text);
    else
        fputs("null", out);
}

static void write_shape(FILE *out, const char *key, struct dimensions shape)
{
    write_key(out, key);
    if (shape.rank > 0)
        json_write_ints(out, shape.sizes, shape.rank);
    else
        fputs("null", out);
}

static void write_timestamp(const struct named_history *history, uint64_t ns)
{
    uint64_t began = history->trace->recording.unix_ns;
    time_t seconds = (time_t)((began + ns) / 1000000000);
    struct tm parts;
    char date[32];
    bool is_known =
        began > 0 && gmtime_r(&seconds, &parts) && strftime(date, sizeof date, "%FT%T", &parts);
    write_key(history->out, "timestamp");
    if (is_known)
        fprintf(history->out, "\"%s.%06" PRIu64 "Z\"", date, (began + ns) % 1000000000 / 1000);
    else
        fputs("null", history->out);
}

static void begin_document(struct named_history *history)
{
    const struct trace *trace = history->trace;
    FILE *out = history->out;
    if (history->has_begun)
        return;
    history->has_begun = true;
    struct model_event model = trace_main_model(trace)->about;
    fputs("{\"version\": \"1.0\"", out);
    write_timestamp(history, 0);
    fputs(",\n\"model\": {\"name\": ", out);
    if (model.name.size > 0)
        json_write_text(out, model.name);
    else
        fputs("null", out);
    write_count(out, "num_layers", model.layers);
    write_count(out, "hidden_dim", model.hidden);
    write_count(out, "vocab_size", model.vocabulary);
    write_count(out, "num_heads", model.heads);
    write_text(out, "quantization", model.quantization, model.quantization.size > 0);
    fputs("},\n\"events\": [", out);
}

static void write_stats(FILE *out, const struct tensor_event *stats)
{
    write_key(out, "stats");
    if (stats->count == 0) {
        fputs("null", out);
        return;
    }
    fprintf(out, "{\"count\": %" PRIu64, stats->count);
    write_real(out, "min", stats->min);
    write_real(out, "max", stats->max);
    write_real(out, "mean", stats->mean);
    write_real(out, "std", stats->std);
    write_real(out, "l2", stats->l2);
    fprintf(out, ", \"has_nan\": %s, \"has_inf\": %s}", stats->nan_count ? "true" : "false",
            stats->inf_count ? "true" : "false");
}

enum moment {
    ENTERED,
    FAILED,
    EXITED
};

/* Writes all but the rest of `details`, and returns the id. `fault` is for FAILED. */
static uint64_t begin_event(struct named_history *history, const struct listed_step *step,
                            enum moment moment, uint64_t entry, const struct fault_event *fault)
{
    static const char *const types[] = {"TaskStateEntered", "ExecutionFailed", "TaskStateExited"};
    FILE *out = history->out;
    bool is_over = moment != ENTERED;
    fprintf(out, "%s\n{\"id\": %" PRIu64, history->last_id ? "," : "", history->last_id + 1);
    write_timestamp(history, step->start + (uint64_t)(is_over ? MAX(step->duration, 0) : 0));
    write_text(out, "type", text_of(types[moment]), true);
    write_count(out, "previous_event_id", is_over ? (int64_t)entry : UNKNOWN);
    write_text(out, "step", text_of(step_name(step->step)), step->step != STEP_NONE);
    write_count(out, "iteration", step->iteration);
    write_count(out, "layer", step->layer);
    write_shape(out, "input_shape", step->input.shape);
    write_shape(out, "output_shape", is_over ? step->output.shape : (struct dimensions){0});
    write_real(out, "duration_us",
               is_over && step->duration >= 0 ? (double)step->duration / 1000 : __builtin_nan(""));
    write_stats(out, is_over ? &step->output.stats : &step->input.stats);

    /* An engine's own error is its message, and what lies behind Sonde's is Sonde's message. */
    bool is_engines =
        fault && text_equal(fault->code, text_of(fault_kinds[FAULT_EXECUTION_FAILED].code));
    write_text(out, "error",
               !fault       ? text_of("")
               : is_engines ? fault->message
                            : fault->code,
               fault != NULL);
    write_text(out, "cause",
               !fault       ? text_of("")
               : is_engines ? fault->cause
                            : fault->message,
               fault != NULL);
    fprintf(out, ", \"details\": {\"request\": ");
    if (step->request < 0)
        fputs("null", out);
    else
        fprintf(out, "%" PRId64, step->request);
    write_text(out, "model", text_of(history->model), history->model != NULL);
    return ++history->last_id;
}

static void write_top(FILE *out, const char *key, const char *value_key,
                      const struct step_details *details)
{
    write_key(out, key);
    fputs(details->top_count ? "[" : "null", out);
    for (size_t i = 0; i < details->top_count; i++) {
        fprintf(out, "%s{\"token_id\": %" PRId64 ", \"%s\": ", i ? ", " : "",
                details->top_tokens[i], value_key);
        json_write_float(out, details->top_values[i]);
        fputs(i + 1 < details->top_count ? "}" : "}]", out);
    }
}

static void write_details(const struct named_history *history, enum step step,
                          const struct step_details *details)
{
    FILE *out = history->out;
    if (step == STEP_TOKENIZE || step == STEP_DETOKENIZE)
        write_text(out, "text", built(&details->text), details->has_text);
    if (step == STEP_SAMPLE || step == STEP_DETOKENIZE)
        write_count(out, "token_id", details->tokens.count ? details->tokens.items[0] : UNKNOWN);
    if (step == STEP_TOKENIZE) {
        write_count(out, "token_count", details->token_count);
        write_key(out, "token_ids");
        if (details->has_text)
            json_write_ints(out, details->tokens.items, details->tokens.count);
        else
            fputs("null", out);
    } else if (step == STEP_LM_HEAD) {
        write_top(out, "top_logits", "logit", details);
    } else if (step == STEP_SAMPLE) {
        write_real(out, "temperature", details->temperature);
        write_count(out, "top_k", details->top_k);
        write_top(out, "top_probabilities", "probability", details);
    } else if (step == STEP_KERNEL) {
        write_text(out, "kernel", trace_name(history->trace, details->kernel), true);
        write_shape(out, "grid", details->grid);
        write_shape(out, "block", details->block);
        write_count(out, "shared_bytes", (int64_t)details->shared_bytes);
        write_text(out, "strategy", built(&details->strategy), details->strategy.count > 0);
    }
}

static void write_fault(struct named_history *history, const struct fault_event *fault)
{
    write_text(history->out, "code", fault->code, true);
    write_text(history->out, "detail", fault->detail, fault->detail.size > 0);
    write_text(history->out, "hint", text_of(fault_hint(fault->code)), true);
    history->faults[fault->is_warning != 0]++;
}

static void write_warnings(struct named_history *history, const struct listed_step *step)
{
    bool has_begun = false;
    vector_each (fault, &step->faults) {
        if (!fault->is_warning)
            continue;
        fputs(has_begun ? ", {\"message\": " : ", \"warnings\": [{\"message\": ", history->out);
        json_write_text(history->out, fault->message);
        write_fault(history, fault);
        putc('}', history->out);
        has_begun = true;
    }
    fputs(has_begun ? "]" : "", history->out);
}

static uint64_t enter_step(struct named_history *history, const struct listed_step *step)
{
    uint64_t entry = begin_event(history, step, ENTERED, 0, NULL);
    if (step->is_unfinished) {
        fputs(", \"unfinished\": true", history->out);
        write_warnings(history, step);
    }
    fputs("}}", history->out);
    return entry;
}

static void leave_step(struct named_history *history, const struct listed_step *step,
                       uint64_t entry)
{
    vector_each (fault, &step->faults) {
        if (fault->is_warning)
            continue;
        begin_event(history, step, FAILED, entry, fault);
        write_fault(history, fault);
        fputs("}}", history->out);
    }
    if (step->is_unfinished)
        return;
    begin_event(history, step, EXITED, entry, NULL);
    if (step->details)
        write_details(history, step->step, step->details);
    write_warnings(history, step);
    fputs("}}", history->out);
}

static void write_times(FILE *out, const char *key, const struct brick_time *times,
                        const char *const *names, size_t count)
{
    const char *separator = "{";
    write_key(out, key);
    for (size_t i = 0; i < count; i++) {
        if (times[i].count == 0)
            continue;
        fprintf(out, "%s\"%s\": {\"count\": %" PRIu64, separator, names[i], times[i].count);
        write_real(out, "duration_us", (double)times[i].ns / 1000);
        putc('}', out);
        separator = ", ";
    }
    putc('}', out);
}

static void write_profile(struct named_history *history, const struct step_list *pass)
{
    const struct batch_part *part = pass->parts.count == 1 ? pass->parts.items : NULL;
    struct listed_step step = {STEP_BRICKS,
                               UNKNOWN,
                               part ? part->request : UNKNOWN,
                               part ? part->iteration : UNKNOWN,
                               .start = pass->start,
                               .duration = (int64_t)pass->profile.all.ns};
    begin_event(history, &step, EXITED, enter_step(history, &step), NULL);
    write_times(history->out, "bricks", pass->profile.bricks, brick_names, BRICK_LIMIT);
    write_times(history->out, "categories", pass->profile.categories, category_names,
                CATEGORY_LIMIT);
    fputs("}}", history->out);
}

static void on_pass(void *context, const struct step_list *pass)
{
    struct named_history *history = context;
    if (pass->place.is_left_out)
        return;
    history->model = trace_model(history->trace, pass->place.model)->label;
    bool is_warmup = pass->place.phase == PHASE_WARMUP;
    struct entered {
        const struct listed_step *step;
        uint64_t id;
    };
    VECTOR(struct entered) open = {0};
    begin_document(history);
    for (size_t i = 0; i <= pass->steps.count; i++) {
        const struct listed_step *step = i < pass->steps.count ? &pass->steps.items[i] : NULL;
        while (open.count > 0 && (!step || open.items[open.count - 1].step->depth >= step->depth)) {
            open.count--;
            leave_step(history, open.items[open.count].step, open.items[open.count].id);
        }
        if (step && !step->is_left_out && (!is_warmup || step->faults.count > 0))
            *vector_push(&open) = (struct entered){step, enter_step(history, step)};
    }
    release(open.items);
    if (pass->profile.all.count > 0 && !is_warmup && !steps_hold(pass->left_out, STEP_BRICKS))
        write_profile(history, pass);
}

void export_inference_json(const struct export_job *job)
{
    struct trace *trace = job->trace;
    FILE *out = job->output->stream;
    struct named_history history = {trace, out};
    struct step_builder *builder = steps_begin(trace, 0, on_pass, &history);
    trace_read(trace);
    steps_end(builder);
    begin_document(&history);
    fprintf(out, "\n],\n\"error_count\": %" PRIu64 ", \"warning_count\": %" PRIu64 "}\n",
            history.faults[0], history.faults[1]);
}
