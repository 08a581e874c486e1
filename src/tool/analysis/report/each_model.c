/* Makes views for each of several models. */
#include "tool/analysis/report/each_model.h"

#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/base/files.h"
#include "tool/result/merge.h"

static struct model_analysis *begin_model(const struct analysis *whole, struct trace *trace,
                                          const struct model *model)
{
    struct query *query = NEW(struct query);
    *query = *whole->query;
    query->only_model = model;
    struct model_analysis *own = NEW(struct model_analysis);
    *own = (struct model_analysis){model->label, *whole};
    own->analysis.trace = trace;
    own->analysis.query = query;
    own->analysis.overview = overview_begin(trace, query);
    own->analysis.result = NEW(struct result);
    own->bottlenecks = model->id ? bottlenecks_begin(&own->analysis) : NULL;
    return own;
}

model_analyses each_model_begin(const struct analysis *whole)
{
    model_analyses all = {0};
    if (file_size(whole->trace->path) < 0) {
        result_finding(whole->result, SEVERITY_WARNING, "several-models",
                       "Several models ran, and their tables take a second reading, which a pipe "
                       "does not allow.",
                       "Name a file, or choose one model with --model.");
        return all;
    }
    struct trace *trace = trace_again(whole->trace);
    const struct model *main = trace_main_model(whole->trace);
    models used = trace_models_used(whole->trace);
    *vector_push(&all) = begin_model(whole, trace, main);
    vector_each (model, &used) {
        if (*model != main)
            *vector_push(&all) = begin_model(whole, trace, *model);
    }
    *vector_push(&all) = begin_model(whole, trace, trace_model(whole->trace, 0));
    return all;
}

void each_model_read(const struct analysis *whole, const model_analyses *all)
{
    if (all->count > 0)
        trace_read(all->items[0]->analysis.trace);
    vector_each (each, all) {
        struct analysis *own = &(*each)->analysis;
        own->overview->has_device = whole->overview->has_device;
        overview_speed_facts(own->overview, own->result);
        struct map keys = {0};
        vector_each (fact, &own->result->facts)
            map_number(&keys, text_of(fact->key));
        vector_each (fact, &whole->result->facts) {
            if (!map_holds(&keys, text_of(fact->key)))
                result_fact(own->result, fact->key, fact->value);
        }
        bottlenecks_finish(own, (*each)->bottlenecks);
        vector_each (finding, &own->result->findings)
            merge_finding(whole->result, finding, (*each)->label);
        own->result->findings.count = 0;
    }
}

/* That a view has nothing to show is worth saying only if that holds for every model. */
static void merge_findings(struct result *whole, const model_analyses *all)
{
    vector_each (each, all) {
        vector_each (finding, &(*each)->analysis.result->findings) {
            size_t sharing = 0;
            vector_each (other, all)
                sharing += result_finds((*other)->analysis.result, finding->code);
            bool says_empty =
                strcmp(finding->code, "no-data") == 0 || strcmp(finding->code, "no-match") == 0;
            if (sharing == all->count && !result_finds(whole, finding->code))
                merge_finding(whole, finding, NULL);
            else if (sharing < all->count && !says_empty)
                merge_finding(whole, finding, (*each)->label);
        }
    }
}

/* The facts that a view adds are the first model's if the run's figures are, and else null. */
static void merge_view(const struct analysis *whole, const model_analyses *all, size_t first_fact)
{
    struct result *result = whole->result;
    const struct result *first = all->items[0]->analysis.result;
    for (size_t i = first_fact; i < first->facts.count; i++)
        result_fact(result, first->facts.items[i].key,
                    value_if(trace_leaders(whole->trace) == 1, first->facts.items[i].value));
    result->facts_are_main = first->facts_are_main;
    result->closing = first->closing;
    result->next = first->next;
    vector_each (each, all) {
        struct result *own = (*each)->analysis.result;
        /* The summary is one screen. */
        for (size_t i = 0; !(*each)->label && own->facts_are_main && i < own->tables.count; i++)
            own->tables.items[i]->title =
                own->tables.items[i]->key ? NULL : own->tables.items[i]->title;
        if (!(*each)->label)
            own->headlines.count = 0;
        merge_tables(result, own, (*each)->label);
        merge_text(result, own, (*each)->label);
    }
    merge_findings(result, all);
}

void each_model_view(const struct analysis *whole, const struct view *view)
{
    model_analyses all = each_model_begin(whole);
    void **states = allocate(all.count, sizeof *states);
    for (size_t i = 0; view && view->begin && i < all.count; i++)
        states[i] = view->begin(&all.items[i]->analysis);
    each_model_read(whole, &all);
    if (!view || all.count == 0)
        return;
    size_t first_fact = all.items[0]->analysis.result->facts.count;
    for (size_t i = 0; i < all.count; i++)
        view->finish(&all.items[i]->analysis, states[i]);
    merge_view(whole, &all, first_fact);
}
