/* The graphs view: time by graph, step and op, for programs that make no tokens. */
#include "tool/analysis/graphs/graphs.h"
#include "tool/base/units.h"

enum {
    SUMMARY_GRAPHS_SHOWN = 5,
    SUMMARY_STEPS_SHOWN = 4,
    STEPS_SHOWN = 50,
    OPS_SHOWN = 15
};

/* 0 if the time of some is not known. */
static double time_of_all(const struct graphs *graphs)
{
    double ns = 0;
    vector_each (total, &graphs->totals) {
        if (total->is_queued)
            return 0;
        ns += (double)total->ns;
    }
    return ns;
}

static struct table *add_graphs(const struct graphs *graphs)
{
    static const struct table_column columns[] = {
        {"graph", "graph"},
        {"inferred_role", "role (inferred)", UNIT_LABEL},
        {"count", "runs", UNIT_COUNT},
        {"share", "share", UNIT_BAR},
        {"total_ns", "total", UNIT_NS},
        {"mean_ns", "mean", UNIT_NS},
        {"output", "output", UNIT_LABEL, true},
        {"nodes"},
        {0},
    };
    struct table *table =
        result_table(graphs->analysis->result, "graphs", "graphs, by time", columns);
    double all_ns = time_of_all(graphs);
    vector_each (total, &graphs->totals) {
        if (total->count > 0)
            table_add(table, string_value(total->label), string_value(total->role),
                      uint_value(total->count), ratio_value((double)total->ns, all_ns),
                      value_if(!total->is_queued, uint_value(total->ns)),
                      value_if(!total->is_queued, uint_value(total->ns / total->count)),
                      string_value(total->output), uint_value(total->nodes));
    }
    table_sort(table, "total_ns");
    return table;
}

static struct table *add_steps(const struct graphs *graphs)
{
    static const struct table_column columns[] = {
        {"series", "series"},
        {"step", "step"},
        {"steps", "of"},
        {"graph", "longest graph", UNIT_LABEL},
        {"graphs", "graphs run", UNIT_COUNT},
        {"total_ns", "total", UNIT_NS_BAR},
        {"graph_ns", "in graphs", UNIT_NS},
        {0},
    };
    struct table *table = result_table(graphs->analysis->result, "graph_steps",
                                       "steps, as the program counts them", columns);
    vector_each (step, &graphs->steps)
        table_add(table, uint_value(step->series), uint_value(step->number),
                  uint_value(step->steps),
                  string_value(step->graphs ? graphs->totals.items[step->longest].label : NULL),
                  uint_value(step->graphs), uint_value(step->ns),
                  value_if(!step->is_queued, uint_value(step->graph_ns)));
    return table;
}

static struct table *add_ops(const struct graphs *graphs)
{
    static const struct table_column columns[] = {
        {"graph", "graph"},
        {"inferred_role", "role (inferred)", UNIT_LABEL},
        {"output", "output", UNIT_LABEL, true},
        {"op", "op"},
        {"count", "count", UNIT_COUNT},
        {"share", "share", UNIT_BAR},
        {"total_ns", "total", UNIT_NS},
        {0},
    };
    struct table *table = result_table(graphs->analysis->result, "graph_ops",
                                       "operations, with their share of the graph", columns);
    vector_each (total, &graphs->totals) {
        for (size_t op = 0; op < total->ops.count; op++) {
            const struct op_time *time = &total->ops.items[op];
            if (time->count > 0)
                table_add(table, string_value(total->label), string_value(total->role),
                          string_value(total->output), text_value(graphs->ops.keys.items[op]),
                          uint_value(time->count),
                          value_if(!total->is_queued,
                                   ratio_value((double)time->ns, (double)total->running_ns)),
                          uint_value(time->ns));
        }
    }
    table_sort(table, "total_ns");
    return table;
}

static void tell_what_is_unlisted(const struct graphs *graphs)
{
    if (graphs->unlisted > 0)
        result_finding(graphs->analysis->result, SEVERITY_NOTE, "rows-left-out",
                       format("The tables of graphs and steps are full, and leave out %s more.",
                              show_count(graphs->unlisted)),
                       "`--view ops` has the time of them all.");
}

void graphs_add_to_summary(const struct graphs *graphs)
{
    const struct query *query = graphs->analysis->query;
    add_graphs(graphs)->rows_shown = query_rows(query, SUMMARY_GRAPHS_SHOWN);
    add_steps(graphs)->rows_shown = query_rows(query, SUMMARY_STEPS_SHOWN);
    tell_what_is_unlisted(graphs);
}

static void *begin(const struct analysis *analysis)
{
    return graphs_begin(analysis);
}

static void finish(const struct analysis *analysis, void *state)
{
    struct table *table = add_graphs(state);
    table->rows_shown = analysis->query->top;
    add_steps(state)->rows_shown = query_rows(analysis->query, STEPS_SHOWN);
    add_ops(state)->rows_shown = query_rows(analysis->query, OPS_SHOWN);
    tell_what_is_unlisted(state);
    if (table_rows(table) == 0)
        explain_empty(analysis, "graphs without tokens",
                      "They come from a ggml program such as stable-diffusion.cpp; see "
                      "docs/graphs.md.");
}

const struct view graphs_view = {"graphs", "time by graph, step and op, where no tokens are made",
                                 false, begin, finish};
