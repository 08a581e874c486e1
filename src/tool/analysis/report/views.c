/* Runs a view over a trace. */
#include "tool/analysis/report/views.h"

#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/devices/devices.h"
#include "tool/analysis/gpu/idle.h"
#include "tool/analysis/hangs/hangs.h"
#include "tool/analysis/heap/totals.h"
#include "tool/analysis/io/totals.h"
#include "tool/analysis/recording/findings.h"
#include "tool/analysis/recording/history.h"
#include "tool/analysis/recording/sweep.h"
#include "tool/analysis/report/each_model.h"
#include "tool/analysis/report/time_spent.h"
#include "tool/analysis/requests/findings.h"
#include "tool/analysis/requests/speculation.h"
#include "tool/analysis/requests/table.h"
#include "tool/analysis/stacks/functions.h"
#include "tool/analysis/steps/faults.h"
#include "tool/analysis/system/system.h"
#include "tool/analysis/verification/verification.h"
#include "tool/base/units.h"
#include "tool/tensors/origin.h"

enum {
    SUMMARY_REQUESTS_SHOWN = 5,
    SUMMARY_REQUESTS_LISTED = 10000
};

const struct view *const views[] = {&summary_view, &requests_view, &tokens_view,   &layers_view,
                                    &ops_view,     &threads_view,  &graphs_view,   &spans_view,
                                    &steps_view,   &loops_view,    &tensors_view,  &io_view,
                                    &system_view,  &heap_view,     &roofline_view, &gpu_view,
                                    &kernels_view, &devices_view,  &causal_view,   &stacks_view,
                                    NULL};

const struct view brief_view = {.name = "brief"};

struct analysis *analysis_begin(const char *path, const struct query *query)
{
    struct analysis *analysis = NEW(struct analysis);
    *analysis = (struct analysis){trace_new(path), query, NULL, NEW(struct result)};
    analysis->trace->selection = query->selection;
    analysis->overview = overview_begin(analysis->trace, query);
    analysis->origins = origins_begin(analysis->trace);
    analysis->system = system_begin(analysis);
    analysis->io = io_begin(analysis);
    analysis->heap = heap_begin(analysis);
    analysis->devices = devices_begin(analysis);
    analysis->hangs = hangs_begin(analysis);
    analysis->request_findings = request_findings_begin(analysis);
    analysis->speculation = speculation_begin(analysis);
    analysis->verification = verification_begin(analysis);
    analysis->stacks = stack_profile_begin(analysis);
    analysis->sweep = sweep_begin(analysis);
    return analysis;
}

void analysis_read(const struct analysis *analysis)
{
    struct result *result = analysis->result;
    trace_read(analysis->trace);
    overview_finish(analysis->overview, result);
    sweep_finish(analysis);
    speculation_facts(analysis);
    history_facts(analysis);
    verification_finish(analysis);
    fault_findings(analysis->trace, origins_finish(analysis->origins, result), result);
    live_trace_finding(analysis->trace, result);
    earlier_trace_finding(analysis->trace, result);
    hangs_add_finding(analysis, analysis->hangs);
    recording_findings(analysis->trace, result);
    request_findings_add(analysis, analysis->request_findings);
    speculation_findings(analysis);
    system_finish(analysis);
    io_finish(analysis);
    heap_finish(analysis);
    devices_finish(analysis);
    stack_profile_finish(analysis);
    if (result_get(result, "tensor_rows").u > 0)
        result_headline(result, "these times include the reading of tensors");
    result_fact(result, "experiments", uint_value(analysis->trace->experiments));
    if (analysis->trace->experiments > 0)
        result_headline(result,
                        format("these times include the pauses of %s",
                               show_plural(analysis->trace->experiments, "causal experiment")));
}

/* The summary is made for each model, but its requests are of the whole run, and come first. */
static void add_requests_to_summary(const struct analysis *analysis, struct request_list *list)
{
    struct result *result = analysis->result;
    uint64_t left_out = 0;
    if (analysis->overview->requests < 2)
        return;
    struct table *table = request_list_table(list, &left_out);
    if (table_rows(table) > SUMMARY_REQUESTS_SHOWN) {
        table->title = NULL;
        result->tables.count -= left_out > 0;
        table = request_list_slowest(list, "requests that waited longest", SUMMARY_REQUESTS_SHOWN);
    }
    result_make_main(result, table);
    if (analysis->overview->per_token.count > 1 || analysis->overview->queue.count > 0)
        result->next = analysis->trace->faults.count ? result->next
                                                     : format("sonde report %s --view requests",
                                                              shell_quoted(analysis->trace->path));
}

struct result *analyze(const char *path, const struct view *view, const struct query *query)
{
    return analysis_complete(analysis_begin(path, query), view);
}

struct result *analysis_complete(struct analysis *analysis, const struct view *view)
{
    void *state = view->begin ? view->begin(analysis) : NULL;
    struct request_list *requests =
        view == &summary_view ? request_list_begin(analysis, SUMMARY_REQUESTS_LISTED) : NULL;
    void **bottlenecks = bottlenecks_begin(analysis);
    analysis_read(analysis);
    bool has_several = trace_models_used(analysis->trace).count > 1;
    if (has_several && view->is_of_one_model)
        analysis->result->tables.count = 0;
    if (has_several)
        each_model_view(analysis, view->is_of_one_model ? view : NULL);
    bottlenecks_finish(analysis, bottlenecks);
    if (view->finish && !(has_several && view->is_of_one_model))
        view->finish(analysis, state);
    if (view == &summary_view) {
        idle_headline(analysis);
        add_time_spent(analysis);
        add_requests_to_summary(analysis, requests);
    }
    if (view == &summary_view || view == &brief_view)
        stack_profile_headline(analysis);
    if (view == &summary_view || view == &tokens_view || view == &requests_view)
        overview_models_table(analysis->overview, analysis->result);
    if (view == &summary_view || view == &check_view || view == &requests_view ||
        view == &threads_view)
        hangs_add_threads(analysis, analysis->hangs);
    history_findings(analysis);
    result_sort_findings(analysis->result);
    return analysis->result;
}
