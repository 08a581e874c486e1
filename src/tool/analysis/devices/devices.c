/* The facts and findings about GPU runtimes. docs/gpu.md defines each. */
#include "tool/analysis/devices/devices.h"

#include <inttypes.h>

#include "tool/analysis/devices/missing_kernels.h"
#include "tool/analysis/devices/ties.h"
#include "tool/base/units.h"
#include "tool/symbols/demangle.h"

const char NO_DEVICES_HINT[] = "Record with `sonde record --gpu -- COMMAND` (docs/gpu.md).";

struct devices *devices_begin(const struct analysis *analysis)
{
    struct devices *devices = NEW(struct devices);
    devices->roster = roster_begin(analysis->trace);
    devices->memory = device_memory_begin(devices->roster);
    devices->busy = busy_begin(devices->roster, analysis->query);
    devices->cards = cards_begin(analysis->trace);
    devices->missing = missing_kernels_begin(devices->roster);
    devices->ties = kernel_ties_begin(analysis);
    return devices;
}

/* The one that ran the most kernels, or else a GPU, or else the profile. */
static const char *main_agent(const struct roster *roster, const struct runtime *runtime)
{
    const struct agent *best = NULL;
    vector_each (agent, &roster->agents) {
        if (&roster->runtimes.items[agent->runtime] == runtime && agent->name.size > 0 &&
            (best ? agent->kernels > best->kernels
                  : agent->kernels > 0 || text_equal(agent->kind, text_of("gpu"))))
            best = agent;
    }
    return best ? best->name.bytes : runtime->about.profile_id.bytes;
}

static void add_headlines(struct devices *devices, struct result *result)
{
    struct map said = {0};
    devices->fidelity = FIDELITY_LIMIT - 1;
    vector_each (runtime, &devices->roster->runtimes) {
        if (runtime->events == 0)
            continue;
        devices->were_seen = true;
        devices->fidelity = MIN(devices->fidelity, runtime->fidelity);
        const struct fidelity *fidelity = &fidelities[runtime->fidelity];
        struct text key = text_of(format("%s %s", fidelity->name, runtime->about.runtime.bytes));
        if (map_holds(&said, key))
            continue;
        map_number(&said, key);
        const char *agent = main_agent(devices->roster, runtime);
        result_headline(result,
                        format("%s%s%s", runtime->about.runtime.bytes, *agent ? " on " : "", agent),
                        format("fidelity %s: %s", fidelity->name, fidelity->meaning));
    }
}

static struct value percentile_of(struct distribution *values, unsigned percent)
{
    return values->count ? uint_value(distribution_percentile(values, percent)) : NO_VALUE;
}

static void add_facts(const struct devices *devices, struct result *result)
{
    struct busy *busy = devices->busy;
    bool is_timed = busy->all.last > 0;
    result_fact(result, "fidelity",
                string_value(devices->were_seen ? fidelities[devices->fidelity].name : NULL));
    result_fact(
        result, "kernels",
        value_if(devices->were_seen, uint_value(busy->kernels.count + busy->untimed_kernels)));
    result_fact(result, "kernel_ns", value_if(busy->kernels.count, uint_value(busy->kernels.sum)));
    result_fact(result, "device_busy_ns", value_if(is_timed, uint_value(busy->all.busy_ns)));
    result_fact(result, "device_idle_ns",
                value_if(is_timed, uint_value(coverage_ns(&busy->all) - busy->all.busy_ns)));
    result_fact(result, "launch_delay_p50_ns", percentile_of(&busy->delays, 50));
    result_fact(result, "launch_delay_p99_ns", percentile_of(&busy->delays, 99));
}

static void report_rejections(const struct roster *roster, struct result *result)
{
    const struct dispatch_rejected_event *first = &roster->first_rejection;
    struct finding *finding = result_finding(
        result, SEVERITY_ERROR, "dispatch-rejected",
        format("%s dispatch %" PRIu64 " on queue %" PRIu64 " was rejected at %s: %s.%s",
               first->runtime.bytes, first->packet_index, first->queue,
               show_duration((double)roster->first_rejection_time), first->detail.bytes,
               roster->rejections > 1
                   ? format(" So were %s more.", show_count(roster->rejections - 1))
                   : ""),
        "`--view devices` lists each, with the calls that led to it.");
    finding_fact(finding, "count", uint_value(roster->rejections));
    finding_fact(finding, "queue", uint_value(first->queue));
    finding_fact(finding, "packet_index", uint_value(first->packet_index));
    finding_fact(finding, "contract", label_value(first->contract));
}

static void look_for_unfinished(const struct analysis *analysis, const struct roster *roster)
{
    const struct trace *trace = analysis->trace;
    uint64_t dispatches = 0;
    const struct queue *stuck = NULL;
    vector_each (queue, &roster->queues) {
        uint64_t open = queue->validated - MIN(queue->retired + queue->kernels, queue->validated);
        dispatches += open;
        stuck = open && !stuck ? queue : stuck;
    }
    uint64_t count = MAX(dispatches, trace->unexecuted);
    if (count == 0)
        return;
    const struct launch *first = &trace->first_unexecuted;
    const char *which =
        trace->unexecuted > 0 || !stuck
            ? format("%s, enqueued at %s%s%s", function_name(trace_name(trace, first->name).bytes),
                     show_duration((double)first->time), first->span ? " in " : "",
                     first->span ? trace_name(trace, first->span).bytes : "")
            : format("on queue %" PRIu64, stuck->id);
    struct finding *finding = result_finding(
        analysis->result, SEVERITY_WARNING, "never-completed",
        format("No completion was seen for %s of work on a device. The first is %s.",
               show_plural(count, "piece"), which),
        trace->exit.signal > 0
            ? "If the program hung, start there. If not, it died before the device had reported."
            : "It hung or failed, or the program ended without waiting for it.");
    finding_fact(finding, "count", uint_value(count));
}

static void report_probes(const struct devices *devices, struct result *result)
{
    string_builder reasons = {0};
    vector_each (probe, &devices->roster->probes) {
        bool has_devices = !text_equal(probe->runtime, text_of("NVTX"));
        if ((!devices->were_seen && has_devices) || !probe->is_offered)
            append_format(&reasons, " %s: %s.", probe->runtime.bytes,
                          probe->remark.size ? probe->remark.bytes : "no device was used");
    }
    /* A probe that was turned away has said so itself. --verify only wants the kernels' names. */
    if (reasons.count > 0 && !result_finds(result, "gpu-not-attached") &&
        !result_get(result, "verified").type)
        result_finding(
            result, devices->were_seen ? SEVERITY_NOTE : SEVERITY_WARNING, "gpu-not-attached",
            format("--gpu %s.%s",
                   devices->were_seen ? "could not attach to every runtime" : "saw no GPU runtime",
                   reasons.items),
            "The rest of the trace is unaffected. docs/gpu.md says what each needs.");
    vector_each (call, &devices->roster->unsupported)
        result_finding(result, SEVERITY_NOTE, "unsupported",
                       format("%s, %s: %s.", call->runtime.bytes, call->api.bytes,
                              call->detail.size ? call->detail.bytes : "not supported"),
                       "The log of `--view devices` shows when.");
}

void devices_finish(const struct analysis *analysis)
{
    struct devices *devices = analysis->devices;
    busy_finish(devices->busy);
    add_headlines(devices, analysis->result);
    add_facts(devices, analysis->result);
    cards_finish(analysis, devices->cards,
                 devices->busy->kernels.count > 0 &&
                     devices->fidelity >= SONDE_FIDELITY_HARDWARE_CONFORMANT);
    kernel_ties_finish(analysis, devices->ties);
    device_memory_finish(analysis, devices->memory);
    if (devices->roster->rejections > 0)
        report_rejections(devices->roster, analysis->result);
    report_probes(devices, analysis->result);
    if (!missing_kernels_report(analysis, devices->missing) && trace_is_whole(analysis->trace))
        look_for_unfinished(analysis, devices->roster);
}
