/* What `sonde check` shows: the findings, how much lies behind them, and what to try next. */
#include "tool/analysis/report/views.h"
#include "tool/analysis/requests/repetition.h"
#include "tool/analysis/verification/verification.h"
#include "tool/base/units.h"
#include "tool/dialect/backends.h"

struct check {
    struct repetition *repetition;
    uint64_t logit_rows;
    uint64_t step_tensors;
    uint64_t tokens; /* that were searched for loops */
};

static void on_tensor(void *state, const struct track *track, const struct event *event)
{
    struct check *check = state;
    if (event->place.is_left_out)
        return;
    if (event->kind == EVENT_LOGITS)
        check->logit_rows += event->fields->logits.count > 0;
    else
        check->step_tensors += event->fields->tensor.of != TENSOR_OF_LOGITS;
}

static void *begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_LOGITS, EVENT_TENSOR, 0};
    struct check *check = NEW(struct check);
    check->repetition = repetition_begin(analysis);
    trace_observe(analysis->trace, (struct observer){check, .on_kind = on_tensor, .kinds = kinds});
    return check;
}

static const char *amount(uint64_t count, const char *noun)
{
    return count ? show_plural(count, noun) : NULL;
}

/* `looked_at` is NULL for what was not checked. */
static void add_checked(struct table *table, const char *key, const char *title,
                        const char *looked_at)
{
    table_add(table, string_value(key), bool_value(looked_at != NULL), string_value(title),
              string_value(looked_at ? looked_at : "not checked"));
}

static const char *share_verified(const struct result *result)
{
    double share = value_number(result_get(result, "share_verified"));
    return share > 0 ? format("%s of the nodes", show_share(share)) : NULL;
}

static void add_what_was_checked(const struct analysis *analysis, const struct check *check,
                                 bool is_shown)
{
    static const struct table_column columns[] = {
        {"check"}, {"was_checked"}, {"looked_for", "for"}, {"looked_at", "in"}, {0}};
    struct result *result = analysis->result;
    struct table *table =
        result_table(result, "checked", is_shown ? "what was checked" : NULL, columns);
    const char *rows = amount(result_get(result, "tensor_rows").u, "row");
    add_checked(table, "output", "output that loops", amount(check->tokens, "token"));
    add_checked(table, "logits", "logits that are NaN, Inf or flat",
                amount(check->logit_rows, "row"));
    add_checked(table, "tensors", "NaN and Inf inside the model",
                rows ? rows : amount(check->step_tensors, "tensor"));
    add_checked(table, "weights", "NaN and Inf in the model's file",
                amount(analysis->trace->weights.count, "weight"));
    add_checked(table, "arithmetic", "kernels that compute wrong values", share_verified(result));
}

static bool runs_on_ggml(const struct trace *trace)
{
    vector_each (library, &trace->libraries) {
        if (library_is_ggml(library->name))
            return true;
    }
    return false;
}

static void add_what_to_try(const struct analysis *analysis)
{
    static const struct table_column columns[] = {{"command", "run"}, {"purpose", "to"}, {0}};
    struct result *result = analysis->result;
    struct table *table = result_table(result, "next_steps", "if the output is wrong", columns);
    if (runs_on_ggml(analysis->trace) && result_get(result, "verified").type == VALUE_NULL)
        table_add(table, string_value("sonde record --verify -- COMMAND"),
                  string_value("check each kernel's arithmetic"));
    else if (value_number(result_get(result, "share_verified")) > 0)
        table_add(table, string_value("sonde record --verify-all -- COMMAND"),
                  string_value("check every value, on a few tokens"));
    if (result_get(result, "tensor_rows").u == 0)
        table_add(table, string_value("sonde record --tensors -- COMMAND"),
                  string_value("find the first NaN or Inf"));
    table_add(table, string_value("sonde diff GOOD.sonde BAD.sonde"),
              string_value("find where it parts from a good run"));
}

static void finish(const struct analysis *analysis, void *state)
{
    struct check *check = state;
    static const struct table_column columns[] = {
        {"code"}, {"severity"}, {"message"}, {"hint"}, {0}};
    struct result *result = analysis->result;
    trace_require_selected(analysis->trace);
    check->tokens = repetition_finish(analysis, check->repetition);
    uint64_t rows = result_get(result, "tensor_rows").u;
    if (rows == 0 && analysis->trace->events > 0)
        result_finding(
            result, SEVERITY_NOTE, "no-tensors",
            "This trace holds no tensors, so a NaN inside the model may go unseen.",
            analysis->trace->weights.count > 0
                ? "If you gave --only, --layer or --positions, no node may fit them. `sonde "
                  "report --view ops` has the nodes' names."
                : "Record with `sonde record --tensors -- COMMAND`.");
    result->headlines.count = MIN(result->headlines.count, 1);
    verification_headline(analysis, NULL);
    result_sort_findings(result);

    uint64_t counts[SEVERITY_NOTE + 1] = {0};
    struct table *table = result_table(result, "findings", NULL, columns);
    vector_each (finding, &result->findings) {
        counts[finding->severity]++;
        table_add(table, string_value(finding->code),
                  string_value(severity_name(finding->severity)), string_value(finding->message),
                  string_value(finding->hint));
    }
    /* A warning may be of speed, and then says nothing of the output. */
    bool is_unexplained = counts[SEVERITY_ERROR] == 0 && analysis->trace->models_run > 0;
    add_what_was_checked(analysis, check, is_unexplained);
    if (is_unexplained)
        add_what_to_try(analysis);
    result->closing = format("%s, %s%s", show_plural(counts[SEVERITY_ERROR], "error"),
                             show_plural(counts[SEVERITY_WARNING], "warning"),
                             rows ? format(" in %s of values and %s", show_plural(rows, "row"),
                                           show_plural(analysis->trace->weights.count, "weight"))
                                  : "");
}

const struct view check_view = {.name = "check", .begin = begin, .finish = finish};
