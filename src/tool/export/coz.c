/* Causal experiments in the profile format of Coz, for its viewer. */
#include <inttypes.h>

#include "tool/analysis/causal/experiments.h"
#include "tool/base/unicode.h"
#include "tool/export/export.h"

void export_coz(const struct export_job *job)
{
    struct trace *trace = job->trace;
    FILE *out = job->output->stream;
    experiments list = {0};
    experiments_observe(trace, &list);
    trace_read(trace);
    if (list.count == 0)
        fail("%s has no experiments; make them with `sonde record --causal`", trace->path);
    fprintf(out, "startup\ttime=%" PRIu64 "\n", trace->recording.unix_ns);
    vector_each (experiment, &list) {
        const struct experiment_event *event = &experiment->event;
        fprintf(out,
                "experiment\tselected=%s\tspeedup=%.2f\tduration=%" PRIu64
                "\tselected-samples=%" PRIu64 "\n",
                printable(trace_name(trace, experiment->span)), event->speedup, virtual_ns(event),
                event->count);
        fprintf(out, "progress-point\tname=%s\ttype=source\tdelta=%" PRIu64 "\n",
                printable(experiment->progress), event->points);
    }
    fprintf(out, "runtime\ttime=%" PRIu64 "\n", trace->duration);
}
