/* Collects experiments. */
#include "tool/analysis/causal/experiments.h"

/* Some hours of them. */
enum {
    MOST_EXPERIMENTS = 1 << 18
};

struct collector {
    const struct trace *trace;
    experiments *list;
};

static void on_experiment(void *state, const struct track *track, const struct event *event)
{
    struct collector *collector = state;
    const struct experiment_event *fields = &event->fields->experiment;
    const struct process *process = track->process;
    if (collector->list->count == MOST_EXPERIMENTS || fields->points == 0 ||
        !(fields->speedup >= 0 && fields->speedup <= 1))
        return;
    uint32_t progress =
        fields->progress < process->names.count ? process->names.items[fields->progress] : 0;
    *vector_push(collector->list) = (struct experiment){
        process->id.number, event->subject,
        fields->progress ? trace_name(collector->trace, progress) : text_of("token"), *fields};
}

void experiments_observe(struct trace *trace, experiments *list)
{
    static const enum event_kind kinds[] = {EVENT_EXPERIMENT, 0};
    struct collector *collector = NEW(struct collector);
    *collector = (struct collector){trace, list};
    trace_observe(trace, (struct observer){collector, .on_kind = on_experiment, .kinds = kinds});
}
