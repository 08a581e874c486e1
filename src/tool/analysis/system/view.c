/* The system view: memory, faults and the scheduler, over time and by phase. */
#include "tool/analysis/system/system.h"
#include "tool/base/units.h"

enum {
    MOMENTS_SHOWN = 12,
    WEIGHTS_SHOWN = 10
};

static const struct table_column timeline_columns[] = {
    {"pid"},
    {"time_ns", "until", UNIT_NS},
    {"resident_bytes", "resident", UNIT_BYTES},
    {"anonymous_bytes", "anonymous", UNIT_BYTES},
    {"cpus_used", "CPUs used"},
    {"queued_ns", "waiting for one", UNIT_NS},
    {"throttled_ns", "throttled", UNIT_NS},
    {"minor_faults", "faults", UNIT_COUNT, true},
    {"major_faults", "major", UNIT_COUNT},
    {"context_switches", "switches", UNIT_COUNT, true},
    {0},
};

/* With what happened since `before`, or since the process began if that is NULL. */
static void add_moment(struct table *table, const struct timeline *timeline,
                       const struct system_point *before, const struct system_point *point)
{
    static const struct system_event at_first = {.throttled_ns = UNKNOWN};
    const struct system_event *from = before ? &before->sample : &at_first;
    const struct system_event *to = &point->sample;
    int64_t cpu_ns = rise_between(from->cpu_ns, to->cpu_ns);
    table_add(table, uint_value(timeline->pid), uint_value(point->time), count_value(to->resident),
              count_value(to->anonymous),
              before && cpu_ns >= 0
                  ? ratio_value((double)cpu_ns, (double)(point->time - before->time))
                  : NO_VALUE,
              count_value(rise_between(from->queued_ns, to->queued_ns)),
              count_value(rise_between(from->throttled_ns, to->throttled_ns)),
              count_value(rise_between(from->minor_faults, to->minor_faults)),
              count_value(rise_between(from->major_faults, to->major_faults)),
              count_value(rise_between(from->switches, to->switches)));
}

/* Programs get every process and sample. People get the main process, at even steps. */
static void add_timelines(const struct analysis *analysis)
{
    struct table *all = result_table(analysis->result, "timeline", NULL, timeline_columns);
    vector_each (timeline, &analysis->system->timelines) {
        vector_each (point, &timeline->points)
            add_moment(all, timeline, point == timeline->points.items ? NULL : point - 1, point);
    }
    const struct timeline *main = system_main_timeline(analysis->system);
    if (!main)
        return;
    struct table *digest = result_table(
        analysis->result, NULL, format("process %llu, over time", (unsigned long long)main->pid),
        timeline_columns);
    uint64_t first = main->points.items->time;
    uint64_t length = main->points.items[main->points.count - 1].time - first;
    uint64_t step = length / query_rows(analysis->query, MOMENTS_SHOWN);
    const struct system_point *shown = NULL;
    vector_each (point, &main->points) {
        if (shown && point->time - shown->time < step && point->time < first + length)
            continue;
        add_moment(digest, main, shown, point);
        shown = point;
    }
}

static void add_phases(const struct analysis *analysis)
{
    static const struct table_column columns[] = {
        {"phase", "phase"},
        {"total_ns", "time", UNIT_NS},
        {"cpu_ns", "CPU time", UNIT_NS},
        {"minor_faults", "faults", UNIT_COUNT, true},
        {"major_faults", "major", UNIT_COUNT},
        {"disk_read_bytes", "from disk", UNIT_BYTES},
        {"disk_bytes_per_s", "rate", UNIT_BYTE_RATE, true},
        {"context_switches", "switches", UNIT_COUNT, true},
        {"preemptions", "forced", UNIT_COUNT},
        {0},
    };
    struct table *table = result_table(analysis->result, "system_phases", "by phase", columns);
    for (enum activity activity = 0; activity < ACTIVITY_LIMIT; activity++) {
        const struct phase_usage *phase = &analysis->system->phases[activity];
        const struct usage_event *usage = &phase->usage;
        if (phase->count > 0)
            table_add(table, string_value(activity_name(activity)), uint_value(phase->ns),
                      uint_value(usage->cpu_ns), uint_value(usage->minor_faults),
                      uint_value(usage->major_faults), uint_value(usage->disk_read),
                      value_if(usage->disk_read > 0,
                               ratio_value((double)usage->disk_read * 1e9, (double)phase->ns)),
                      uint_value(usage->switches), uint_value(usage->preemptions));
    }
}

static void add_files(const struct analysis *analysis)
{
    static const struct table_column columns[] = {{"path", "path", UNIT_PATH},
                                                  {"bytes", "size", UNIT_BYTES},
                                                  {"checked_bytes"},
                                                  {"cached_share", "in the page cache", UNIT_GAUGE},
                                                  {0}};
    struct table *table =
        result_table(analysis->result, "model_files", "model files, before loading", columns);
    vector_each (known, &analysis->system->files)
        table_add(table, text_value(trace_name(analysis->trace, known->path)),
                  uint_value(known->file.bytes), count_value(known->file.checked),
                  value_if(known->file.checked > 0,
                           ratio_value((double)known->file.cached, (double)known->file.checked)));
}

static void add_paged(const struct analysis *analysis)
{
    static const struct table_column columns[] = {{"weight", "weight"},
                                                  {"phase", "phase"},
                                                  {"token", "token", UNIT_LABEL},
                                                  {"bytes", "bytes", UNIT_BYTES},
                                                  {0}};
    struct table *table =
        result_table(analysis->result, "paged_weights", "weights that were paged in", columns);
    table->rows_shown = query_rows(analysis->query, WEIGHTS_SHOWN);
    vector_each (weight, &analysis->system->paged)
        table_add(table, text_value(trace_name(analysis->trace, weight->name)),
                  string_value(phase_name(weight->place.phase)), count_value(weight->place.token),
                  uint_value(weight->bytes));
    table_sort(table, "bytes");
    if (analysis->system->paged_unlisted > 0)
        result_finding(analysis->result, SEVERITY_NOTE, "rows-left-out",
                       format("The list of paged weights leaves out the last %s.",
                              show_count(analysis->system->paged_unlisted)),
                       "Choose a range with --tokens.");
}

static void finish(const struct analysis *analysis, void *state)
{
    const struct totals_event *totals = &analysis->system->totals;
    if (totals->peak_resident >= 0)
        result_headline(analysis->result,
                        format("peak resident %s", show_scaled((double)totals->peak_resident, "B")),
                        format("CPU time %s", show_duration((double)totals->cpu_ns)),
                        show_plural((uint64_t)totals->major_faults, "major fault"),
                        show_plural((uint64_t)totals->switches, "context switch"));
    add_timelines(analysis);
    add_phases(analysis);
    add_files(analysis);
    add_paged(analysis);
    if (totals->peak_resident < 0 && analysis->system->timelines.count == 0)
        explain_empty(analysis, "figures of the system", "They come from `sonde record`.");
}

const struct view system_view = {"system", "memory, page faults, the scheduler and the page cache",
                                 false, NULL, finish};
