/* The kernels view: the devices' time by kernel, by token and by the span that asked for it. */
#include "tool/analysis/devices/kernels.h"

#include <inttypes.h>

#include "tool/analysis/devices/devices.h"
#include "tool/analysis/operations/node_totals.h"
#include "tool/base/units.h"
#include "tool/symbols/demangle.h"

enum {
    KERNELS_SHOWN = 15,
    OTHERS_SHOWN = 8,
    TOKENS_LISTED = 50000
};

struct work_total {
    struct execution last;
    uint64_t count;
    struct distribution durations; /* of those that were timed */
    uint64_t timed_bytes;
    int64_t bytes;
    uint64_t delay_ns;
    uint64_t delays;
};

/* By a kind of work and one or two numbers. */
struct grouping {
    struct map keys;
    VECTOR(struct work_total) totals;
};

struct kernel_totals {
    const struct analysis *analysis;
    struct grouping by_name;
    struct grouping by_span;
    struct map op_groups;
    VECTOR(uint32_t) group_by_node; /* + 1 */
    struct grouping by_op;          /* of the kernels that ggml launched */
};

static void add_to(struct grouping *grouping, uint32_t first, uint32_t second,
                   const struct execution *execution)
{
    uint32_t key[] = {execution->kind, first, second};
    struct work_total *total = vector_at(&grouping->totals, map_number_of(&grouping->keys, key));
    total->last = *execution;
    total->count++;
    if (total->bytes < 0 || execution->bytes < 0 ||
        __builtin_add_overflow(total->bytes, execution->bytes, &total->bytes))
        total->bytes = UNKNOWN;
    if (execution->duration < 0)
        return;
    distribution_add(&total->durations, (uint64_t)execution->duration);
    total->timed_bytes += (uint64_t)execution->bytes;
    total->delay_ns += (uint64_t)MAX(launch_delay(execution), 0);
    total->delays += launch_delay(execution) >= 0;
}

/* 0 for a kernel that has no node. */
static uint32_t op_number(struct kernel_totals *totals, uint32_t node)
{
    uint32_t *group = vector_at(&totals->group_by_node, node);
    if (node && !*group)
        *group =
            op_group_of(&totals->op_groups, &totals->analysis->trace->nodes.items[node], false) + 1;
    return *group;
}

static void on_execution(void *state, const struct execution *execution)
{
    struct kernel_totals *totals = state;
    if (!query_covers_execution(totals->analysis->query, totals->analysis->trace, execution))
        return;
    add_to(&totals->by_name, execution->name, execution->runtime, execution);
    if (execution->kind == EVENT_KERNEL_EXECUTION)
        add_to(&totals->by_span, execution->launch.span, execution->launch.place.phase, execution);
    if (execution->kind == EVENT_KERNEL_EXECUTION && execution->launch.is_in_split)
        add_to(&totals->by_op, execution->name, op_number(totals, execution->launch.node),
               execution);
}

struct kernel_totals *kernel_totals_begin(const struct analysis *analysis)
{
    struct kernel_totals *totals = NEW(struct kernel_totals);
    totals->analysis = analysis;
    trace_observe(analysis->trace, (struct observer){totals, .on_execution = on_execution});
    return totals;
}

static struct value time_of(const struct work_total *total)
{
    return value_if(total->durations.count > 0, uint_value(total->durations.sum));
}

static struct value share_of(const struct analysis *analysis, const struct work_total *total)
{
    return value_if(
        total->durations.count > 0,
        ratio_value((double)total->durations.sum, (double)analysis->devices->busy->kernels.sum));
}

static struct value mean_of(uint64_t sum, uint64_t count)
{
    return count ? uint_value(sum / count) : NO_VALUE;
}

static struct value axes_value(const int64_t axes[3])
{
    return string_value(
        axes[0] ? format("%" PRId64 ",%" PRId64 ",%" PRId64, axes[0], axes[1], axes[2]) : NULL);
}

struct table *kernels_table(const struct analysis *analysis, struct kernel_totals *totals)
{
    static const struct table_column columns[] = {
        {"name", "kernel"},
        {"count", "count", UNIT_COUNT},
        {"total_ns", "total", UNIT_NS},
        {"share", "share", UNIT_BAR},
        {"mean_ns", "mean", UNIT_NS},
        {"max_ns", "max", UNIT_NS, true},
        {"launch_delay_ns", "delay", UNIT_NS},
        {"grid_size", "grid", UNIT_LABEL, true},
        {"workgroup_size", "workgroup", UNIT_LABEL, true},
        {"p50_ns"},
        {"runtime"},
        {"symbol"},
        {0},
    };
    bool has_warmup = analysis->overview->warmup_ns > 0 && !query_filters(analysis->query);
    struct table *table = result_table(
        analysis->result, "kernels",
        has_warmup ? "kernels, with the warm-up's, which --phase leaves out" : "kernels", columns);
    vector_each (total, &totals->by_name.totals) {
        if (total->last.kind != EVENT_KERNEL_EXECUTION)
            continue;
        struct distribution *durations = &total->durations;
        struct text symbol = trace_name(analysis->trace, total->last.name);
        table_add(table, string_value(function_name(symbol.bytes)), uint_value(total->count),
                  time_of(total), share_of(analysis, total),
                  mean_of(durations->sum, durations->count),
                  value_if(durations->count > 0, uint_value(durations->max)),
                  mean_of(total->delay_ns, total->delays), axes_value(total->last.grid),
                  axes_value(total->last.workgroup),
                  durations->count ? uint_value(distribution_percentile(durations, 50)) : NO_VALUE,
                  text_value(trace_name(analysis->trace, total->last.runtime)), text_value(symbol));
    }
    table_sort(table, "total_ns");
    return table;
}

static void add_others(const struct analysis *analysis, const struct kernel_totals *totals,
                       enum event_kind kind, const char *key, const char *title)
{
    static const struct table_column columns[] = {
        {"name", "name"},
        {"count", "count", UNIT_COUNT},
        {"total_ns", "total", UNIT_NS},
        {"bytes", "bytes", UNIT_BYTES},
        {"bytes_per_s", "speed", UNIT_BYTE_RATE},
        {"runtime"},
        {0},
    };
    struct table *table = result_table(analysis->result, key, title, columns);
    table->rows_shown = query_rows(analysis->query, OTHERS_SHOWN);
    vector_each (total, &totals->by_name.totals) {
        if (total->last.kind == kind)
            table_add(table, text_value(trace_name(analysis->trace, total->last.name)),
                      uint_value(total->count), time_of(total), count_value(total->bytes),
                      value_if(total->bytes >= 0, ratio_value((double)total->timed_bytes * 1e9,
                                                              (double)total->durations.sum)),
                      text_value(trace_name(analysis->trace, total->last.runtime)));
    }
    table_sort(table, "total_ns");
}

static void add_launchers(const struct analysis *analysis, const struct kernel_totals *totals)
{
    static const struct table_column columns[] = {
        {"span", "span"},
        {"phase", "phase"},
        {"count", "kernels", UNIT_COUNT},
        {"total_ns", "total", UNIT_NS},
        {"share", "share", UNIT_BAR},
        {0},
    };
    struct table *table = result_table(analysis->result, "launchers", NULL, columns);
    table->rows_shown = query_rows(analysis->query, OTHERS_SHOWN);
    vector_each (total, &totals->by_span.totals) {
        const struct launch *launch = &total->last.launch;
        table->title = launch->span ? "kernels, by the span that launched them" : table->title;
        table_add(table,
                  value_if(launch->span, text_value(trace_name(analysis->trace, launch->span))),
                  string_value(phase_name(launch->place.phase)), uint_value(total->count),
                  time_of(total), share_of(analysis, total));
    }
    table_sort(table, "total_ns");
}

static void add_ops(const struct analysis *analysis, const struct kernel_totals *totals)
{
    static const struct table_column columns[] = {
        {"op", "op"},
        {"weight", "weight", UNIT_LABEL},
        {"name", "kernel"},
        {"count", "count", UNIT_COUNT},
        {"total_ns", "total", UNIT_NS},
        {"share", "share", UNIT_BAR},
        {0},
    };
    struct table *table = result_table(analysis->result, "kernel_ops", "kernels, by op", columns);
    table->rows_shown = query_rows(analysis->query, KERNELS_SHOWN);
    vector_each (total, &totals->by_op.totals) {
        const struct graph_node *node = &analysis->trace->nodes.items[total->last.launch.node];
        table_add(table, value_if(total->last.launch.node, text_value(node->op)),
                  value_if(total->last.launch.node, label_value(node->role)),
                  string_value(function_name(trace_name(analysis->trace, total->last.name).bytes)),
                  uint_value(total->count), time_of(total), share_of(analysis, total));
    }
    table_sort(table, "total_ns");
}

static void add_tokens(const struct analysis *analysis, const struct busy *busy)
{
    static const struct table_column columns[] = {
        {"token", "token"},
        {"phase", "phase"},
        {"kernels", "kernels", UNIT_COUNT},
        {"total_ns", "total", UNIT_NS},
        {"busy_ns", "busy", UNIT_NS},
        {"idle_ns", "idle", UNIT_NS},
        {"busy_share", "busy", UNIT_GAUGE},
        {"kernel_ns"},
        {"copy_ns", "copies", UNIT_NS, true},
        {"sync_ns", "host waits", UNIT_NS, true},
        {"launch_delay_ns", "delay", UNIT_NS, true},
        {"idle_before_ns"},
        /* In the order of the causes. */
        {"idle_program_ns"},
        {"idle_pass_ns"},
        {"idle_build_ns"},
        {"idle_launch_ns"},
        {"idle_cpu_ns"},
        {"idle_copy_ns"},
        {"idle_wait_ns"},
        {"idle_sample_ns"},
        {"idle_draft_ns"},
        {"idle_elsewhere_ns"},
        {0},
    };
    struct table *table = result_table(analysis->result, "tokens", "the device, by token", columns);
    table->rows_shown =
        query_rows(analysis->query, analysis->query->tokens.is_set ? 0 : OTHERS_SHOWN);
    for (size_t i = 0; i < busy->by_token.count && table_rows(table) < TOKENS_LISTED; i++) {
        const struct busy_token *token = &busy->by_token.items[i];
        uint64_t ns = coverage_ns(&token->time);
        bool is_timed = busy->untimed_kernels == 0 && busy->all.last > 0;
        if (ns == 0)
            continue;
        table_add(table, uint_value(i), string_value(phase_name(token->phase)),
                  uint_value(token->kernels), uint_value(ns),
                  value_if(is_timed, uint_value(token->time.busy_ns)),
                  value_if(busy_knows_idle(busy), uint_value(ns - token->time.busy_ns)),
                  value_if(is_timed, ratio_value((double)token->time.busy_ns, (double)ns)),
                  value_if(is_timed, uint_value(token->kernel_ns)), uint_value(token->copy_ns),
                  uint_value(token->wait_ns), mean_of(token->delay_ns, token->delays),
                  value_if(busy_knows_causes(busy), uint_value(token->before_ns)));
        struct value *causes = table_row(table, table_rows(table) - 1) + table->width - IDLE_CAUSES;
        struct idle_parts idle = busy_token_idle(token);
        for (size_t cause = 0; cause < IDLE_CAUSES; cause++)
            causes[cause] = value_if(busy_knows_causes(busy), uint_value(idle.ns[cause]));
    }
}

static void *begin(const struct analysis *analysis)
{
    return kernel_totals_begin(analysis);
}

static void finish(const struct analysis *analysis, void *state)
{
    struct busy *busy = analysis->devices->busy;
    /* The device's time is the whole run's, so it is told once, after each model's kernels. */
    const struct model *model = analysis->query->only_model;
    bool is_of_run = !model || model->id == 0;
    if (busy->kernels.count > 0 && !model)
        result_headline(
            analysis->result, show_plural(busy->kernels.count + busy->untimed_kernels, "kernel"),
            format("device busy for %s of %s", show_duration((double)busy->all.busy_ns),
                   show_duration((double)coverage_ns(&busy->all))),
            busy->delays.count
                ? format("launch delay p50 %s, p99 %s",
                         show_duration((double)distribution_percentile(&busy->delays, 50)),
                         show_duration((double)distribution_percentile(&busy->delays, 99)))
                : NULL);
    struct table *table = kernels_table(analysis, state);
    table->rows_shown = query_rows(analysis->query, KERNELS_SHOWN);
    add_ops(analysis, state);
    if (is_of_run)
        add_tokens(analysis, busy);
    add_launchers(analysis, state);
    add_others(analysis, state, EVENT_COPY, "copies", "copies");
    add_others(analysis, state, EVENT_SYNCHRONISATION, "waits", "the host's waits");
    if (table_rows(table) == 0)
        explain_empty(analysis, "kernels that ran",
                      analysis->devices->were_seen
                          ? "`--view devices` shows what the runtime was asked for."
                          : NO_DEVICES_HINT);
}

const struct view kernels_view = {
    "kernels", "a GPU's time by kernel, and its idle time by token (record --gpu)",
    true,      begin,
    finish,    true};
