/* The line that lists the parts of a run, the longest first. */
#include "tool/analysis/report/time_spent.h"

#include "tool/base/units.h"

/* A part that is less than this of them all is not worth its words. */
static const double LEAST_SHARE = 0.02;

enum {
    MOST_PARTS = 4 /* which fit one line */
};

struct part {
    const char *name;
    double ns;
};

static int by_time(const void *a, const void *b)
{
    return ORDER(((const struct part *)b)->ns, ((const struct part *)a)->ns);
}

/* Whether the trace holds all parts, and they came one after another. */
static bool parts_add_up(const struct analysis *analysis)
{
    const struct trace *trace = analysis->trace;
    return !analysis->overview->may_overlap && analysis->overview->first_runner &&
           trace->dropped + trace->overwritten == 0 && !trace_is_damaged(trace) &&
           trace->history.first_part == 0;
}

void add_time_spent(const struct analysis *analysis)
{
    const struct overview *overview = analysis->overview;
    struct result *result = analysis->result;
    double sample_ns = (double)overview_in_all(overview, PHASE_PREFILL).stage_ns[STAGE_SAMPLE] +
                       (double)overview_in_all(overview, PHASE_DECODE).stage_ns[STAGE_SAMPLE];
    struct part parts[] = {
        {overview_phase_name(overview, PHASE_PREFILL),
         (double)overview_phase_ns(overview, PHASE_PREFILL)},
        {"decode", (double)overview_phase_ns(overview, PHASE_DECODE)},
        {"graphs", (double)overview_phase_ns(overview, PHASE_OTHER)},
        {"sampling", sample_ns},
        {"load", value_number(result_get(result, "load_ns"))},
        {"dry run", value_number(result_get(result, "dry_run_ns"))},
        {"warm-up", value_number(result_get(result, "warmup_ns"))},
    };
    double known_ns = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        known_ns += parts[i].ns;
    if (known_ns == 0 || query_filters(analysis->query) || result->headlines.count == 0)
        return;
    qsort(parts, COUNT_OF(parts), sizeof *parts, by_time);

    double whole_ns = (double)analysis->trace->duration;
    bool has_whole = parts_add_up(analysis) && known_ns <= whole_ns;
    string_builder line = {0};
    append(&line, text_of(has_whole ? format("%s in all:", show_duration(whole_ns)) : "time:"));
    double rest_ns = whole_ns;
    for (size_t i = 0; i < MOST_PARTS && parts[i].ns >= LEAST_SHARE * known_ns; i++) {
        append_format(&line, "%s %s %s", i ? " ·" : "", parts[i].name, show_duration(parts[i].ns));
        rest_ns -= parts[i].ns;
    }
    if (has_whole && rest_ns >= LEAST_SHARE * whole_ns)
        append_format(&line, " · other %s", show_duration(rest_ns));

    vector_push(&result->headlines);
    const char **lines = result->headlines.items;
    memmove(lines + 2, lines + 1, (result->headlines.count - 2) * sizeof *lines);
    lines[1] = line.items;
}
