/* Says what a trace holds, when the selection holds none of it. */
#include <inttypes.h>

#include "tool/base/units.h"
#include "tool/model/trace.h"

static const char *models_in(const struct trace *trace)
{
    string_builder words = {0};
    for (int64_t number = 0; number < trace->models_run; number++) {
        vector_each (model, &trace->models) {
            if ((*model)->number == number)
                append_format(&words, "%s%" PRId64 " \"%s\" (%s)", number ? ", " : "", number,
                              (*model)->about.name.bytes, role_name(role_of(*model)));
        }
    }
    return words.count ? format("The models are %s.", words.items) : "No model computed in it.";
}

static const char *processes_in(const struct trace *trace)
{
    string_builder words = {0};
    vector_each (process, &trace->recorded_processes) {
        append_format(&words, "%s%s (pid %" PRIu64, words.count ? ", " : "",
                      process->name.size ? process->name.bytes : "unnamed", process->id.pid);
        if (process->id.rank >= 0)
            append_format(&words, ", rank %" PRId64, process->id.rank);
        append(&words, text_of(")"));
    }
    return words.count ? format("Models ran in %s.", words.items)
                       : "`sonde report --view threads` lists the processes.";
}

const char *trace_selection_problem(const struct trace *trace)
{
    const struct selection *selection = &trace->selection;
    bool has_model = false;
    bool uses_model = false;
    vector_each (model, &trace->models) {
        has_model |= !(*model)->is_left_out;
        uses_model |= (*model)->is_used;
    }
    if (selection->process && !trace->has_selected_process)
        return format("No process of %s matches --process %s. %s", trace->path, selection->process,
                      processes_in(trace));
    if (selection->model && !has_model)
        return format("No model of %s matches --model %s. %s", trace->path, selection->model,
                      models_in(trace));
    if (selection->requests.is_set && !uses_model && trace->selected_requests == 0)
        return format("No request of %s matches the filters. It has %s, numbered from %" PRIu64 ".",
                      trace->path, show_plural(trace->requests, "request"), trace->first_request);
    return NULL;
}

void trace_require_selected(const struct trace *trace)
{
    const char *problem = trace_selection_problem(trace);
    if (problem)
        fail("%s", problem);
}
