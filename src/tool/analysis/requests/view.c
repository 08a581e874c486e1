/* The requests view: each request's account, percentiles over them, and the server over time. */
#include "tool/analysis/requests/speculation.h"
#include "tool/analysis/requests/table.h"
#include "tool/analysis/requests/traffic.h"
#include "tool/base/units.h"

/* Rows are kept in memory, so a long trace lists its first ones. The rest covers all. */
enum {
    REQUESTS_LISTED = 100000,
    REQUESTS_SHOWN = 20,
    SLOWEST_SHOWN = 10
};

struct requests_view {
    struct request_list *list;
    struct traffic *traffic;
};

static void *begin(const struct analysis *analysis)
{
    struct requests_view *view = NEW(struct requests_view);
    view->list = request_list_begin(analysis, REQUESTS_LISTED);
    view->traffic = traffic_begin(analysis);
    return view;
}

static void add_percentiles(struct table *table, const struct model *model, const char *measure,
                            struct distribution *times)
{
    if (times->count > 0)
        table_add(table, string_value(model->label), string_value(measure),
                  uint_value(times->count), uint_value(distribution_percentile(times, 50)),
                  uint_value(distribution_percentile(times, 90)),
                  uint_value(distribution_percentile(times, 99)), uint_value(times->max));
}

static struct table *percentiles_table(const struct analysis *analysis)
{
    static const struct table_column columns[] = {
        {"model", "model"},
        {"measure", "time"},
        {"requests", "requests", UNIT_COUNT},
        {"p50_ns", "p50", UNIT_NS},
        {"p90_ns", "p90", UNIT_NS},
        {"p99_ns", "p99", UNIT_NS},
        {"max_ns", "max", UNIT_NS},
        {0},
    };
    struct table *table = result_table(analysis->result, "percentiles", "percentiles",
                                       columns_of_models(analysis->trace, columns));
    for (size_t id = 0; id < analysis->overview->by_model.count; id++) {
        const struct model *model = trace_model(analysis->trace, (uint16_t)id);
        struct overview *overview = overview_of_model(analysis->overview, model->id);
        add_percentiles(table, model, "queue", &overview->queue);
        add_percentiles(table, model, "first token", &overview->first_token);
        add_percentiles(table, model, "per token", &overview->per_token);
        add_percentiles(table, model, "total", &overview->total);
    }
    return table;
}

static void add_throughput(const struct analysis *analysis)
{
    const struct overview *overview = analysis->overview;
    struct result *result = analysis->result;
    double ns = (double)overview->last_end - (double)overview->first_began;
    struct value requests = ratio_value((double)overview->total.count * 1e9, ns);
    struct value tokens = value_if(overview->generated_tokens > 0,
                                   ratio_value((double)overview->generated_tokens * 1e9, ns));
    result_fact(result, "requests_per_s", requests);
    result_fact(result, "generated_tokens_per_s", tokens);
    if (overview->total.count > 1 && ns > 0)
        result_headline(
            result,
            format("over %s: %s requests/s", show_duration(ns), show_real(value_number(requests))),
            tokens.type ? format("%s tokens/s generated", show_real(value_number(tokens))) : NULL);
}

static void finish(const struct analysis *analysis, void *state)
{
    struct requests_view *view = state;
    uint64_t left_out = 0;
    struct table *requests = request_list_table(view->list, &left_out);
    requests->rows_shown = query_rows(analysis->query, REQUESTS_SHOWN);
    bool are_all_shown = table_rows(requests) <= requests->rows_shown;
    request_list_slowest(view->list, are_all_shown ? NULL : "waited longest", SLOWEST_SHOWN);
    add_throughput(analysis);
    speculation_table(analysis);
    struct table *percentiles = percentiles_table(analysis);
    struct table *traffic = traffic_table(analysis, view->traffic);
    if (table_rows(requests) < 2)
        percentiles->title = traffic->title = NULL;
    if (left_out > 0)
        result_finding(analysis->result, SEVERITY_NOTE, "rows-left-out",
                       format("The list leaves out the last %s.", show_plural(left_out, "request")),
                       "The other tables and the findings cover all. Choose a range with "
                       "--request.");
    if (table_rows(requests) == 0 && analysis->trace->history.is_excerpt)
        explain_empty(analysis, "whole requests",
                      "It is cut before they end. `--view tokens` shows how far they got.");
    else if (table_rows(requests) == 0)
        explain_empty(analysis, "requests",
                      "They come from a program that runs a model with llama.cpp, or that reports "
                      "them (docs/engines.md).");
}

const struct view requests_view = {
    "requests", "each request's tokens, and its time from the queue to its last token", false,
    begin, finish};
