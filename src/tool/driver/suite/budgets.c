/* Holds a workload to its budgets.
 *
 * Clean runs count first. Without a figure from those, the trace lane's will do: recording only
 * adds, so a budget that is met under it is met without it. */
#include <math.h>

#include "tool/driver/suite/folder.h"

struct budget {
    const char *key;
    const char *figure; /* of a clean run */
    const char *synonym;
    const char *fact; /* of a trace */
    bool is_floor;
    bool holds_for_each; /* run, rather than for their median */
};

static const struct budget kinds[] = {
    {"min_tokens_per_s", METRIC_TOKENS, METRIC_TOKENS, "tokens_per_s", true},
    {"max_p99", "p99_ns", "token_p99_ns", "token_p99_ns"},
    {"max_memory", METRIC_MEMORY, METRIC_MEMORY, "peak_resident_bytes", false, true},
};

static json_t *captured_under(json_t *executions, const struct lane *lane)
{
    json_t *chosen = json_array();
    document_each (record, executions) {
        if (member_is(record, "status", CAPTURED) &&
            lane_named(member_text(record, "lane")) == lane)
            json_array_append(chosen, record);
    }
    return chosen;
}

static double figure_from(const struct budget *budget, sample values)
{
    struct summary summary = summary_of(&values);
    return budget->holds_for_each ? summary.max : summary.median;
}

/* The worst, where a program reports several. NaN if it reports none. */
static double reported(const struct budget *budget, json_t *executions)
{
    double worst = NAN;
    json_t *metrics = json_object_get(json_array_get(executions, 0), "metrics");
    document_members (name, value, metrics) {
        if (metric_is(name, budget->figure) || metric_is(name, budget->synonym))
            worst = (budget->is_floor ? fmin : fmax)(
                worst, figure_from(budget, values_in(executions, "metrics", name)));
    }
    return worst;
}

json_t *judge_budgets(json_t *budgets, json_t *executions)
{
    json_t *clean = captured_under(executions, NULL);
    json_t *traced = captured_under(executions, &trace_lane);
    json_t *judged = json_array();
    for (const struct budget *budget = kinds; budget < kinds + COUNT_OF(kinds); budget++) {
        double limit = member_number(budgets, budget->key);
        if (isnan(limit))
            continue;
        double value = reported(budget, clean);
        const char *source = isnan(value) ? "trace" : "clean";
        if (isnan(value))
            value = figure_from(budget, values_in(traced, "facts", budget->fact));
        if (isnan(value) && !budget->holds_for_each)
            value = reported(budget, traced);
        json_t *met =
            isnan(value) ? NULL : json_boolean(budget->is_floor ? value >= limit : value <= limit);
        json_array_append_new(
            judged, json_pack("{s:s, s:s, s:o, s:o, s:s?, s:o?}", "budget", budget->key, "metric",
                              budget->figure, "limit", document_number(limit), "value",
                              document_number(value), "source", met ? source : NULL, "met", met));
    }
    return judged;
}
