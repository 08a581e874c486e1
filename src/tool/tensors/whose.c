/* Says in a finding which model, process and request it is of. */
#include "tool/tensors/whose.h"

#include <inttypes.h>

const char *whose_words(const struct trace *trace, struct whose whose)
{
    string_builder words = {0};
    if (whose.request >= 0 && trace->requests > 1)
        append_format(&words, ", request %" PRId64, whose.request);
    if (whose.model && trace->models_run > 1)
        append_format(&words, ", model %s", trace_model(trace, whose.model)->label);
    if (whose.process.rank >= 0)
        append_format(&words, ", rank %" PRId64, whose.process.rank);
    else if (trace->recorded_processes.count > 1)
        append_format(&words, ", process %" PRIu64, whose.process.pid);
    return words.count ? format(" That is in%s.", words.items + 1) : "";
}

void add_whose(struct finding *finding, const struct trace *trace, struct whose whose)
{
    finding_fact(finding, "request", count_value(whose.request));
    finding_fact(finding, "model", string_value(trace_model(trace, whose.model)->label));
    finding_fact(finding, "rank", count_value(whose.process.rank));
    finding_fact(finding, "pid", value_if(whose.process.pid, uint_value(whose.process.pid)));
}
