/* Gathers the runtimes, agents and queues of a trace. */
#include "tool/analysis/devices/roster.h"

enum {
    MOST_OF_A_KIND = 1 << 16,
    MOST_REMARKS = 16
};

const enum event_kind DEVICE_LOG_KINDS[] = {EVENT_RUNTIME_INIT,
                                            EVENT_RUNTIME_SHUTDOWN,
                                            EVENT_AGENT_ITERATE_BEGIN,
                                            EVENT_AGENT_ITERATE_VISIT,
                                            EVENT_AGENT_GET_INFO,
                                            EVENT_MEMORY_ALLOCATE,
                                            EVENT_MEMORY_FREE,
                                            EVENT_SIGNAL_CREATE,
                                            EVENT_SIGNAL_DESTROY,
                                            EVENT_QUEUE_CREATE,
                                            EVENT_QUEUE_DESTROY,
                                            EVENT_QUEUE_DOORBELL,
                                            EVENT_QUEUE_INDEX_STORE,
                                            EVENT_PACKET_OBSERVED,
                                            EVENT_PACKET_VALIDATE_FAILED,
                                            EVENT_DISPATCH_VALIDATED,
                                            EVENT_DISPATCH_REJECTED,
                                            EVENT_DIAGNOSTIC_COMPLETE,
                                            EVENT_UNSUPPORTED,
                                            0};

static uint32_t number_in(struct map *keys, uint64_t owner, uint64_t id)
{
    uint64_t key[] = {owner, id};
    return keys->keys.count < MOST_OF_A_KIND || map_holds_of(keys, key) ? map_number_of(keys, key)
                                                                        : MOST_OF_A_KIND - 1;
}

static uint32_t runtime_number(struct roster *roster, uint64_t process, uint32_t name)
{
    uint32_t number = number_in(&roster->runtime_keys, process, name);
    struct text none = text_of("");
    if (number == roster->runtimes.count)
        *vector_push(&roster->runtimes) = (struct runtime){
            .about = {trace_name(roster->trace, name), none, none, none}, .shut_down_at = UNKNOWN};
    return number;
}

uint32_t roster_runtime(struct roster *roster, const struct track *track, struct text name)
{
    uint32_t number =
        runtime_number(roster, track->process->id.number, map_number(&roster->trace->names, name));
    roster->runtimes.items[number].pid = track->process->id.pid;
    return number;
}

static uint32_t agent_number(struct roster *roster, uint32_t runtime, uint64_t handle)
{
    uint32_t number = number_in(&roster->agent_keys, runtime, handle);
    if (number == roster->agents.count)
        *vector_push(&roster->agents) = (struct agent){runtime, handle, text_of(""), text_of("")};
    return number;
}

uint32_t roster_agent_of(struct roster *roster, const struct execution *execution)
{
    return agent_number(roster, runtime_number(roster, execution->process, execution->runtime),
                        execution->agent);
}

static struct queue *queue_of(struct roster *roster, uint32_t runtime, uint64_t id)
{
    uint32_t number = number_in(&roster->queue_keys, runtime, id);
    if (number == roster->queues.count)
        *vector_push(&roster->queues) = (struct queue){runtime, id, UNKNOWN, UNKNOWN};
    return &roster->queues.items[number];
}

static void name_agent(struct roster *roster, uint32_t runtime, uint64_t handle, struct text kind,
                       struct text name)
{
    uint32_t number = agent_number(roster, runtime, handle);
    struct agent *agent = &roster->agents.items[number];
    if (agent->kind.size == 0 && kind.size > 0)
        agent->kind = text_copy(kind);
    if (agent->name.size == 0 && name.size > 0)
        agent->name = text_copy(name);
}

static void on_definition(void *state, const struct track *track, const struct event *event)
{
    struct roster *roster = state;
    const union event_fields *fields = event->fields;
    if (event->kind == EVENT_GPU_PROBE) {
        if (roster->probes.count == MOST_REMARKS)
            return;
        struct gpu_probe_event *probe = vector_push(&roster->probes);
        *probe = fields->gpu_probe;
        keep_texts(EVENT_GPU_PROBE, probe);
        return;
    }
    uint32_t number = roster_runtime(roster, track, fields->runtime.runtime);
    struct runtime *runtime = &roster->runtimes.items[number];
    if (event->kind == EVENT_AGENT) {
        name_agent(roster, number, fields->agent.handle, fields->agent.kind, fields->agent.name);
    } else if (!runtime->is_described ||
               fidelity_named(fields->runtime.fidelity) < runtime->fidelity) {
        runtime->is_described = true;
        runtime->about = fields->runtime;
        runtime->fidelity = fidelity_named(fields->runtime.fidelity);
        keep_texts(EVENT_RUNTIME, &runtime->about);
    }
}

static void keep_unsupported(struct roster *roster, const struct unsupported_event *event)
{
    vector_each (known, &roster->unsupported) {
        if (text_equal(known->runtime, event->runtime) && text_equal(known->api, event->api))
            return;
    }
    if (roster->unsupported.count < MOST_REMARKS) {
        struct unsupported_event *kept = vector_push(&roster->unsupported);
        *kept = *event;
        keep_texts(EVENT_UNSUPPORTED, kept);
    }
}

static void keep_rejection(struct roster *roster, uint64_t time,
                           const struct dispatch_rejected_event *event)
{
    if (roster->rejections++ > 0 && roster->first_rejection_time <= time)
        return;
    roster->first_rejection = *event;
    roster->first_rejection_time = time;
    keep_texts(EVENT_DISPATCH_REJECTED, &roster->first_rejection);
}

static void on_log(void *state, const struct track *track, const struct event *event)
{
    struct roster *roster = state;
    const union event_fields *fields = event->fields;
    uint32_t number = roster_runtime(roster, track, fields->runtime.runtime);
    struct runtime *runtime = &roster->runtimes.items[number];
    struct queue *queue = NULL;
    runtime->events++;
    switch (event->kind) {
    case EVENT_RUNTIME_SHUTDOWN:
        if (fields->runtime_shutdown.reference_count == 0)
            runtime->shut_down_at = MAX(runtime->shut_down_at, (int64_t)track->now);
        break;
    case EVENT_AGENT_ITERATE_VISIT:
        name_agent(roster, number, fields->agent_iterate_visit.handle,
                   fields->agent_iterate_visit.kind, text_of(""));
        break;
    case EVENT_QUEUE_CREATE:
        queue = queue_of(roster, number, fields->queue_create.queue);
        queue->size = fields->queue_create.size;
        queue->agent = agent_number(roster, number, fields->queue_create.agent);
        break;
    case EVENT_QUEUE_DOORBELL:
        queue_of(roster, number, fields->queue_doorbell.queue)->doorbells++;
        break;
    case EVENT_PACKET_OBSERVED:
        queue_of(roster, number, fields->packet_observed.queue)->packets++;
        break;
    case EVENT_DISPATCH_VALIDATED:
        queue_of(roster, number, fields->dispatch_validated.queue)->validated++;
        break;
    case EVENT_DISPATCH_REJECTED:
        queue_of(roster, number, fields->dispatch_rejected.queue)->rejected++;
        keep_rejection(roster, track->now, &fields->dispatch_rejected);
        break;
    case EVENT_DIAGNOSTIC_COMPLETE:
        queue_of(roster, number, fields->diagnostic_complete.queue)->retired++;
        break;
    case EVENT_UNSUPPORTED:
        keep_unsupported(roster, &fields->unsupported);
        break;
    default:
        break;
    }
}

static void on_work(void *state, const struct track *track, const struct event *event)
{
    struct roster *roster = state;
    uint32_t runtime = roster_runtime(roster, track, event->fields->runtime.runtime);
    roster->runtimes.items[runtime].events++;
    if (event->kind != EVENT_KERNEL_EXECUTION && event->kind != EVENT_COPY)
        return;
    const struct synchronisation_event *common = &event->fields->synchronisation;
    uint32_t agent = agent_number(roster, runtime, common->agent);
    struct queue *queue = queue_of(roster, runtime, common->queue);
    queue->agent = agent;
    queue->copies += event->kind == EVENT_COPY;
    queue->kernels += event->kind == EVENT_KERNEL_EXECUTION;
    roster->agents.items[agent].kernels += event->kind == EVENT_KERNEL_EXECUTION;
}

struct roster *roster_begin(struct trace *trace)
{
    static const enum event_kind definitions[] = {EVENT_GPU_PROBE, EVENT_RUNTIME, EVENT_AGENT, 0};
    static const enum event_kind work[] = {EVENT_ENQUEUE, EVENT_KERNEL_EXECUTION, EVENT_COPY,
                                           EVENT_SYNCHRONISATION, 0};
    struct roster *roster = NEW(struct roster);
    roster->trace = trace;
    trace_observe(trace, (struct observer){roster, .on_kind = on_definition, .kinds = definitions});
    trace_observe(trace, (struct observer){roster, .on_kind = on_log, .kinds = DEVICE_LOG_KINDS});
    trace_observe(trace, (struct observer){roster, .on_kind = on_work, .kinds = work});
    return roster;
}
