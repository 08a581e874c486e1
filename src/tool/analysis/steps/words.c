/* Puts a step into words. */
#include "tool/analysis/steps/words.h"

#include <inttypes.h>
#include <math.h>

#include "tool/base/unicode.h"
#include "tool/base/units.h"

enum {
    TEXT_SHOWN = 60, /* bytes */
    TOKENS_SHOWN = 8
};

static void begin_part(string_builder *out)
{
    append(out, text_of(out->count ? " · " : ""));
}

static void append_sizes(string_builder *out, struct dimensions shape, const char *separator)
{
    for (size_t i = 0; i < shape.rank; i++)
        append_format(out, "%s%" PRId64, i ? separator : "", shape.sizes[i]);
}

const char *shape_words(struct dimensions shape)
{
    string_builder out = {0};
    append_sizes(&out, shape, ",");
    return shape.rank ? format("[%s]", out.items) : NULL;
}

static void append_text(string_builder *out, const struct step_details *details, bool in_full)
{
    struct text whole = built(&details->text);
    struct text shown = in_full ? whole : text_prefix(whole, TEXT_SHOWN);
    append_format(out, "\"%s%s\"", printable(shown), shown.size < whole.size ? "…" : "");
}

static void append_tokenized(string_builder *out, const struct step_details *details, bool in_full)
{
    if (details->has_text) {
        append_text(out, details, in_full);
        append(out, text_of(" → "));
    }
    append(out, text_of(show_plural((uint64_t)MAX(details->token_count, 0), "token")));
    size_t shown =
        in_full ? details->tokens.count : MIN(details->tokens.count, (size_t)TOKENS_SHOWN);
    for (size_t i = 0; i < shown; i++)
        append_format(out, "%s%" PRId64, i ? " " : ": ", details->tokens.items[i]);
    append(out, text_of(shown < details->tokens.count ? " …" : ""));
}

static void append_top(string_builder *out, const struct step_details *details, bool are_shares)
{
    if (details->top_count > 0)
        begin_part(out);
    for (size_t i = 0; i < details->top_count; i++)
        append_format(out, "%s%" PRId64 "=%s", i ? " " : "top ", details->top_tokens[i],
                      are_shares ? show_share(details->top_values[i])
                                 : show_real(details->top_values[i]));
}

static void append_sampling(string_builder *out, const struct step_details *details)
{
    if (!isnan(details->temperature))
        append_format(out, "temperature %.3g", details->temperature);
    if (details->top_k > 0) {
        begin_part(out);
        append_format(out, "top-k %" PRId64, details->top_k);
    }
    append_top(out, details, true);
    vector_each (token, &details->tokens) {
        begin_part(out);
        append_format(out, "chose %" PRId64, *token);
    }
}

static void append_kernel(string_builder *out, const struct trace *trace,
                          const struct step_details *details)
{
    append_format(out, "%s · grid ", printable(trace_name(trace, details->kernel)));
    append_sizes(out, details->grid, "×");
    append(out, text_of(" · block "));
    append_sizes(out, details->block, "×");
    append_format(out, " · %s shared", show_scaled((double)details->shared_bytes, "B"));
    if (details->strategy.count > 0)
        append_format(out, " · %s", printable(built(&details->strategy)));
}

const char *details_words(const struct trace *trace, const struct listed_step *step, bool in_full)
{
    const struct step_details *details = step->details;
    string_builder out = {0};
    if (!details)
        return NULL;
    if (step->step == STEP_TOKENIZE) {
        append_tokenized(&out, details, in_full);
    } else if (step->step == STEP_LM_HEAD) {
        append_top(&out, details, false);
    } else if (step->step == STEP_SAMPLE) {
        append_sampling(&out, details);
    } else if (step->step == STEP_KERNEL) {
        append_kernel(&out, trace, details);
    } else if (details->has_text && details->tokens.count > 0) {
        append_format(&out, "%" PRId64 " → ", details->tokens.items[0]);
        append_text(&out, details, in_full);
    }
    return out.count ? out.items : NULL;
}

const char *step_words(const struct trace *trace, const struct listed_step *step, bool in_full)
{
    string_builder out = {0};
    const char *input = shape_words(step->input.shape);
    const char *output = shape_words(step->output.shape);
    if (input && (!output || strcmp(input, output) != 0))
        append_format(&out, "%s →%s", input, output ? " " : "");
    append(&out, text_of(output));

    const struct tensor_event *stats = &step->output.stats;
    if (stats->count > stats->nan_count + stats->inf_count) {
        begin_part(&out);
        append_format(&out, "%.3g…%.3g, mean %.2g, std %.3g", stats->min, stats->max, stats->mean,
                      stats->std);
    }
    const char *details = details_words(trace, step, in_full);
    if (details) {
        begin_part(&out);
        append(&out, text_of(details));
    }
    return out.count ? out.items : NULL;
}

const char *step_status(const struct step_list *pass, size_t index,
                        const struct listed_step **failed)
{
    const struct listed_step *step = &pass->steps.items[index];
    *failed = NULL;
    for (size_t i = index, end = step_extent(pass, index); i < end; i++) {
        const struct fault_event *fault = worst_fault(&pass->steps.items[i]);
        if (fault && (!*failed || (worst_fault(*failed)->is_warning && !fault->is_warning)))
            *failed = &pass->steps.items[i];
    }
    if (*failed)
        return worst_fault(*failed)->is_warning ? "warning" : "error";
    if (step->is_unfinished)
        return "unfinished";
    const struct tensor_event *stats = &step->output.stats;
    if (stats->nan_count + stats->inf_count -
            (step->step == STEP_LM_HEAD ? stats->neg_inf_count : 0) >
        0)
        return "not finite";
    bool has_tensor = step->step >= STEP_EMBED && step->step <= STEP_LM_HEAD;
    return (has_tensor ? step->output.stats.count > 0 : step->details != NULL) ? "ok"
                                                                               : "not captured";
}

const char *times_words(const struct brick_time *times, const char *const *names, size_t count)
{
    string_builder out = {0};
    for (size_t i = 0; i < count; i++) {
        if (times[i].count == 0)
            continue;
        begin_part(&out);
        append_format(&out, "%s %s (%s)", names[i], show_duration((double)times[i].ns),
                      show_count(times[i].count));
    }
    return out.items;
}
