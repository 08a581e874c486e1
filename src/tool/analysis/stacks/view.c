/* The stacks view: the hottest functions outside the graph, by phase and by request. */
#include "tool/analysis/stacks/functions.h"
#include "tool/base/units.h"

enum {
    FUNCTIONS_SHOWN = 12,
    REQUESTS_SHOWN = 5,
    CALLERS_SHOWN = 3
};

/* In the order in which people want them. */
static const unsigned phases[] = {PHASE_DECODE, PHASE_PREFILL, SAMPLED_CLIENT,
                                  PHASE_OTHER,  SAMPLED_LOAD,  PHASE_WARMUP};

static void add_functions(const struct analysis *analysis)
{
    static const struct table_column columns[] = {
        {"phase", "phase", UNIT_LABEL},
        {"function", "function", UNIT_LABEL, .is_vital = true},
        {"library", "in", UNIT_LABEL, .is_extra = true},
        {"time_ns", "time", UNIT_NS, .is_vital = true},
        {"share", "of phase", UNIT_SHARE},
        {"self_ns"},
        {"total_ns", "with callees", UNIT_NS, .is_extra = true},
        {"callers", "called from", UNIT_LABEL},
        {0}};
    const struct stack_profile *profile = analysis->stacks;
    struct table *table = result_table(analysis->result, "functions",
                                       stack_profile_knows_graphs(analysis)
                                           ? "the hottest functions outside the graph"
                                           : "the hottest functions",
                                       columns);
    table->rows_shown = query_rows(analysis->query, FUNCTIONS_SHOWN);
    for (size_t i = 0; i < COUNT_OF(phases); i++) {
        if (phases[i] == PHASE_OTHER) /* what requests waited for comes first */
            table_sort(table, "time_ns");
        function_times times = stack_profile_functions(profile, phases[i]);
        vector_each (time, &times) {
            const struct sampled_function *function =
                &profile->samples->calls.functions.items[time->function];
            table_add(
                table, string_value(sampled_phase_name(phases[i])), string_value(function->name),
                label_value(text_of(function->library)), uint_value(time->ns),
                ratio_value((double)time->ns, (double)profile->phases[phases[i]].elapsed_ns),
                uint_value(time->self_ns), uint_value(time->total_ns),
                string_value(stack_profile_callers(profile, time->hottest_frame, CALLERS_SHOWN)));
        }
    }
}

static void add_phases(const struct analysis *analysis)
{
    static const struct table_column columns[] = {{"phase", "phase", UNIT_LABEL},
                                                  {"samples", "samples", UNIT_COUNT},
                                                  {"time_ns", "outside the graph", UNIT_NS},
                                                  {"elapsed_ns", "elapsed", UNIT_NS},
                                                  {"share", "share", UNIT_SHARE},
                                                  {0}};
    struct table *table = result_table(analysis->result, "stack_phases", "by phase", columns);
    for (size_t i = 0; i < COUNT_OF(phases); i++) {
        const struct phase_time *time = &analysis->stacks->phases[phases[i]];
        if (time->samples > 0 || time->elapsed_ns > 0)
            table_add(table, string_value(sampled_phase_name(phases[i])), uint_value(time->samples),
                      uint_value(time->ns),
                      value_if(time->elapsed_ns, uint_value(time->elapsed_ns)),
                      ratio_value((double)time->ns, (double)time->elapsed_ns));
    }
}

static void add_requests(const struct analysis *analysis)
{
    static const struct table_column columns[] = {{"request", "request"},
                                                  {"time_ns", "outside the graph", UNIT_NS},
                                                  {"prefill_ns", "prefill", UNIT_NS_PART},
                                                  {"decode_ns", "decode", UNIT_NS_PART},
                                                  {"client_ns", "its client", UNIT_NS_PART},
                                                  {"elapsed_ns"},
                                                  {"function", "most in", UNIT_LABEL},
                                                  {"function_ns", "there", UNIT_NS},
                                                  {0}};
    const struct stack_profile *profile = analysis->stacks;
    const char *title = profile->lacks_requests
                            ? format("by request, of the first %s; --request shows any other",
                                     show_count(profile->requests.count))
                            : "by request";
    struct table *table = result_table(analysis->result, "stack_requests",
                                       profile->requests.count > 1 ? title : NULL, columns);
    table->rows_shown = query_rows(analysis->query, REQUESTS_SHOWN);
    vector_each (time, &profile->requests) {
        const uint64_t *ns = time->ns;
        table_add(table, uint_value(time->request),
                  uint_value(ns[PHASE_PREFILL] + ns[PHASE_DECODE] + ns[SAMPLED_CLIENT]),
                  uint_value(ns[PHASE_PREFILL]), uint_value(ns[PHASE_DECODE]),
                  uint_value(ns[SAMPLED_CLIENT]), uint_value(time->elapsed_ns),
                  label_value(text_of(stack_function_name(profile, time->hottest))),
                  value_if(time->hottest_ns, uint_value(time->hottest_ns)));
    }
    table_sort(table, "time_ns");
}

static void finish(const struct analysis *analysis, void *state)
{
    const struct samples *samples = analysis->stacks->samples;
    add_functions(analysis);
    add_phases(analysis);
    add_requests(analysis);
    if (samples->were_taken)
        result_headline(analysis->result,
                        format("%s, %s lost", show_plural(samples->counts.taken, "stack sample"),
                               show_count(samples->counts.lost)),
                        samples->counts.has_kernel ? NULL : "without time in the kernel",
                        analysis->trace->history.events_from ? "of the recent events alone" : NULL);
    if (table_rows(result_table_named(analysis->result, "functions")) == 0 &&
        !result_finds(analysis->result, "no-stacks"))
        explain_empty(analysis, "call stacks outside the graph",
                      samples->were_taken ? "Record a longer run." : "Record with --stacks.");
}

const struct view stacks_view = {"stacks", "the hottest functions outside the graph", false, NULL,
                                 finish};
