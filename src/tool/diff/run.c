/* Reads the sides of a comparison. */
#include "tool/diff/run.h"

#include "tool/analysis/report/views.h"

struct run *run_read(const char *label, const char *path, struct selection selection)
{
    struct run *run = NEW(struct run);
    struct query *query = NEW(struct query);
    query->selection = selection;
    struct analysis *analysis = analysis_begin(path, query);
    run->label = label;
    run->trace = analysis->trace;
    run->totals = node_totals_begin(analysis);
    run->requests = requests_begin(analysis->trace);
    run->predictions = predictions_begin(analysis->trace);
    run->rows = rows_begin(analysis->trace, false);
    analysis_read(analysis);
    trace_require_selected(run->trace);
    run->analysis = *analysis;
    run->model = trace_main_model(run->trace);

    /* An old trace does not say which model a worker's row is of. */
    vector_each (row, &run->rows->all) {
        if (row->model == 0 && !row->no_token && row->request < run->requests->all.count)
            row->model = run->requests->all.items[row->request].model;
        run->has_loose_rows |= row->model == 0;
    }
    return run;
}

struct run *run_of_model(const struct run *whole, const struct model *model, struct keys *keys)
{
    struct run *run = NEW(struct run);
    *run = *whole;
    run->keys = keys;
    if (model) {
        run->model = model;
        run->is_one_of_several = true;
        run->analysis.overview = overview_of_model(whole->analysis.overview, model->id);
        run->rows = NEW(struct rows);
        *run->rows = *whole->rows;
        memset(&run->rows->all, 0, sizeof run->rows->all);
        vector_each (row, &whole->rows->all) {
            if (row->model == model->id)
                *vector_push(&run->rows->all) = *row;
        }
    }
    keys_assign(keys, run->rows);
    return run;
}
