/* Runs all views in one reading. */
#include "tool/page/page.h"

#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/report/each_model.h"
#include "tool/analysis/report/time_spent.h"
#include "tool/analysis/stacks/functions.h"
#include "tool/base/files.h"

static const struct plan {
    const char *title;
    const struct view *view;
    const struct view *figure; /* or NULL */
    const char *table;         /* which must have rows */
    const char *remedy;
    const char *column; /* if not NULL, one of those rows must have a value there */
} plans[] = {
    {"The whole run", &whole_run_figure, NULL, "run_slices",
     "record llama.cpp, or mark spans with SONDE_SPAN()"},
    {"Requests", &requests_view, &waterfall_figure, "requests",
     "record llama.cpp, or mark your engine's requests"},
    {"Tokens", &tokens_view, &latency_figure, "tokens",
     "record llama.cpp, or mark your engine's tokens"},
    {"Operations", &ops_view, &heat_figure, "ops",
     "record llama.cpp without --ops off, or mark your engine's steps"},
    {"Graphs", &graphs_view, NULL, "graphs", "record a ggml program that makes no tokens"},
    {"GPU", &gpu_view, NULL, "transfers", "record llama.cpp with --gpu"},
    {"Kernels", &kernels_view, NULL, "kernels", "record with --gpu"},
    {"Flame graph", &spans_view, &flame_figure, "frames", "mark spans with SONDE_SPAN()"},
    {"Call stacks", &stacks_view, &call_stacks_figure, "functions", "record with --stacks"},
    {"Roofline", &roofline_view, NULL, "roofline", "it needs the shapes of operations",
     "flops_per_byte"},
    {"Layers", &layers_view, NULL, "layers", "they need operations or steps that name their layer",
     "layer"},
    {"Tensors", &tensors_view, NULL, "tensor_layers", "record with --tensors"},
    {"Threads", &threads_view, NULL, "threads", "they need spans or operations"},
    {"Timed loops", &loops_view, NULL, "phases", "mark a loop with sonde_phase_mark()"},
    {"Memory", &system_view, NULL, "timeline", "record with sonde record"},
    {"Heap", &heap_view, NULL, "heap_phases", "record with --heap"},
    {"I/O", &io_view, &traffic_figure, "io", "record without --no-io"},
    {"Devices", &devices_view, NULL, "runtimes", "record with --gpu"},
};

struct making {
    struct analysis analysis; /* with a result of its own */
    void *state;
    void *figure;
};

static struct section finish_section(const struct plan *plan, struct making *making,
                                     const struct result *whole)
{
    struct result *own = making->analysis.result;
    vector_each (fact, &whole->facts)
        result_fact(own, fact->key, fact->value);
    plan->view->finish(&making->analysis, making->state);
    if (plan->figure && plan->figure->finish)
        plan->figure->finish(&making->analysis, making->figure);
    const struct table *table = result_table_named(own, plan->table);
    bool has_data = false;
    for (size_t row = 0; table && row < table_rows(table); row++)
        has_data |= !plan->column || table_cell(table, row, plan->column).type != VALUE_NULL;
    const char *remedy = making->analysis.trace->file.is_import
                             ? "the import gave nothing of this kind"
                             : plan->remedy;
    return (struct section){plan->view->name, plan->title, has_data ? own : NULL, remedy};
}

/* Its replay is slow, and of use here only with experiments. */
static struct section causal_section(const struct trace *trace, const struct query *query)
{
    struct section section = {causal_view.name, "Causal profile", NULL, "record with --causal"};
    if (trace->experiments > 0 && file_size(trace->path) >= 0) {
        struct analysis *analysis = NEW(struct analysis);
        *analysis = (struct analysis){trace_again(trace), query, NULL, NEW(struct result)};
        analysis->overview = overview_begin(analysis->trace, query);
        void *state = causal_view.begin(analysis);
        trace_read(analysis->trace);
        causal_view.finish(analysis, state);
        section.result = analysis->result;
    }
    return section;
}

/* For one model, only the views that are of one. */
static struct making *begin_sections(const struct analysis *analysis)
{
    struct making *makings = allocate(COUNT_OF(plans), sizeof *makings);
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        if (analysis->query->only_model && !plans[i].view->is_of_one_model)
            continue;
        struct analysis *own = &makings[i].analysis;
        *own = *analysis;
        own->result = NEW(struct result);
        makings[i].state = plans[i].view->begin ? plans[i].view->begin(own) : NULL;
        makings[i].figure =
            plans[i].figure && plans[i].figure->begin ? plans[i].figure->begin(own) : NULL;
    }
    return makings;
}

/* The first that has something to show keeps the view's name. */
static void add_model_sections(struct result *result, size_t plan, const model_analyses *all,
                               struct making **makings)
{
    size_t shown = 0;
    for (size_t i = 0; i < all->count; i++) {
        const struct model_analysis *own = all->items[i];
        struct section section =
            finish_section(&plans[plan], &makings[i][plan], own->analysis.result);
        if (!section.result && (shown > 0 || i + 1 < all->count))
            continue;
        if (section.result)
            section.title =
                format("%s: %s", section.title, own->label ? own->label : "outside the models");
        section.name = shown++ ? format("%s-%zu", section.name, shown) : section.name;
        *vector_push(&result->sections) = section;
    }
}

struct result *analyze_all(const char *path, const struct query *query)
{
    struct analysis *analysis = analysis_begin(path, query);
    struct making *makings = begin_sections(analysis);
    void **bottlenecks = bottlenecks_begin(analysis);
    analysis_read(analysis);

    bool has_several = trace_models_used(analysis->trace).count > 1;
    model_analyses each = has_several ? each_model_begin(analysis) : (model_analyses){0};
    struct making **own_makings = allocate(each.count, sizeof *own_makings);
    for (size_t i = 0; i < each.count; i++)
        own_makings[i] = begin_sections(&each.items[i]->analysis);
    each_model_read(analysis, &each);
    bottlenecks_finish(analysis, bottlenecks);

    struct result *result = analysis->result;
    struct section causal = causal_section(analysis->trace, query);
    *vector_push(&result->sections) = causal;
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        if (has_several && plans[i].view->is_of_one_model) {
            add_model_sections(result, i, &each, own_makings);
            continue;
        }
        struct section section = finish_section(&plans[i], &makings[i], result);
        *vector_push(&result->sections) = section;
    }
    add_time_spent(analysis);
    stack_profile_headline(analysis);
    result_sort_findings(result);
    return result;
}

struct result *make_report(const char *path, const struct report_options *options, bool is_page)
{
    return is_page && !options->names_view ? analyze_all(path, &options->query)
                                           : analyze(path, options->view, &options->query);
}
