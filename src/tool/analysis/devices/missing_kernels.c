/* Holds each process's latest work against its latest kernel. docs/gpu.md states the same
 * thresholds. A probe that knows of work which it cannot see says so itself, with the same code. */
#include "tool/analysis/devices/missing_kernels.h"

#include <inttypes.h>

#include "tool/base/units.h"
#include "tool/dialect/backends.h"
#include "tool/dialect/gpu_runtimes.h"

enum {
    MOST_PROCESSES = 1 << 12
};

enum ending {
    ENDED,
    CUT_OFF,
    ENDINGS
};

/* Kernels are reported late. A process that ends without its exit handlers loses a tenth of a
 * second of them. One that is cut off at full speed loses a buffer of CUPTI's, with thousands. */
static const uint64_t LATE_NS[ENDINGS] = {[ENDED] = 250000000, [CUT_OFF] = 10000000000};

/* One kind of evidence that a device had work. */
struct work_given {
    struct text given_to; /* a backend or a runtime; empty while there was none */
    uint64_t first;
    uint64_t last;
    /* Times of work, more than LATE_NS apart. So the kernels of the overdue one cannot be late. */
    uint64_t recent[ENDINGS];
    uint64_t overdue[ENDINGS];
    bool was_answered;
    uint64_t answered; /* when the last was reported */
};

struct submitter {
    uint64_t pid;
    struct work_given graphs;   /* of ggml, or passes with an op on a device; kernels answer them */
    struct work_given launches; /* that a probe saw; copies answer them too */
    uint64_t went_on;           /* when a wait for the device last ended */
};

struct missing_kernels {
    struct roster *roster;
    struct map numbers;
    VECTOR(struct submitter) submitters;
    struct submitter ignored; /* for those past the limit */
};

static struct submitter *submitter_of(struct missing_kernels *missing, const struct track *track)
{
    uint64_t key[] = {track->process->id.number};
    if (missing->submitters.count == MOST_PROCESSES && !map_holds_of(&missing->numbers, key))
        return &missing->ignored;
    struct submitter *submitter =
        vector_at(&missing->submitters, map_number_of(&missing->numbers, key));
    submitter->pid = track->process->id.pid;
    return submitter;
}

static void give(struct work_given *work, uint64_t time, struct text to)
{
    bool is_first = !work->given_to.bytes;
    work->first = is_first ? time : MIN(work->first, time);
    if (time < work->last)
        return;
    work->last = time;
    work->given_to = to;
    for (enum ending ending = ENDED; ending < ENDINGS; ending++) {
        if (is_first || time - work->recent[ending] > LATE_NS[ending]) {
            work->overdue[ending] = work->recent[ending];
            work->recent[ending] = time;
        }
    }
}

static void answer(struct work_given *work, uint64_t time)
{
    work->was_answered = true;
    work->answered = MAX(work->answered, time);
}

/* Only --gpu promises the kernels of a backend. */
static void on_backend(struct missing_kernels *missing, const struct track *track,
                       struct text backend, uint64_t time)
{
    if (backend_is_device(backend))
        give(&submitter_of(missing, track)->graphs, time, backend);
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct missing_kernels *missing = state;
    if (missing->roster->probes.count > 0 && span->kind == SPAN_SPLIT && span->finished)
        on_backend(missing, track, trace_name(missing->roster->trace, span->subject), span->start);
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    struct missing_kernels *missing = state;
    if (missing->roster->probes.count > 0 && span->finished && track_pass(track))
        on_backend(missing, track, missing->roster->trace->nodes.items[span->subject].backend,
                   track_pass(track)->start);
}

static void on_enqueue(struct trace *trace, struct submitter *submitter, uint64_t time,
                       const struct event *event)
{
    const struct enqueue_event *enqueue = &event->fields->enqueue;
    const char *call = trace_name(trace, event->subject).bytes;
    if (enqueue->executions > 0 || gpu_call_launches_graph(call))
        give(&submitter->launches, time,
             trace_name(trace, map_number(&trace->names, enqueue->runtime)));
    else if (gpu_call_waits(call))
        submitter->went_on = MAX(submitter->went_on, time);
}

static void on_work(void *state, const struct track *track, const struct event *event)
{
    struct missing_kernels *missing = state;
    struct submitter *submitter = submitter_of(missing, track);
    if (event->kind == EVENT_ENQUEUE) {
        on_enqueue(missing->roster->trace, submitter, track->now, event);
        return;
    }
    answer(&submitter->launches, track->now);
    if (event->kind == EVENT_KERNEL_EXECUTION)
        answer(&submitter->graphs, track->now);
}

struct missing_kernels *missing_kernels_begin(struct roster *roster)
{
    static const enum event_kind kinds[] = {EVENT_ENQUEUE, EVENT_KERNEL_EXECUTION, EVENT_COPY, 0};
    struct missing_kernels *missing = NEW(struct missing_kernels);
    missing->roster = roster;
    trace_observe(roster->trace,
                  (struct observer){missing, .on_stage = on_stage, .on_node = on_node,
                                    .on_kind = on_work, .kinds = kinds});
    return missing;
}

static bool is_unanswered(const struct trace *trace, const struct work_given *work)
{
    enum ending ending = trace_is_whole(trace) && trace->exit.signal <= 0 ? ENDED : CUT_OFF;
    return work->given_to.bytes &&
           (work->overdue[ending] > work->answered || (ending == ENDED && !work->was_answered));
}

/* Where the host never came back from a wait, the device may be stuck, as never-completed says. */
static const struct work_given *unanswered_work(const struct trace *trace,
                                                const struct submitter *submitter)
{
    const struct work_given *launches = &submitter->launches;
    bool may_be_stuck = trace_is_whole(trace) && trace->unexecuted > 0 &&
                        submitter->went_on <= MAX(launches->answered, launches->first);
    if (is_unanswered(trace, &submitter->graphs))
        return &submitter->graphs;
    return is_unanswered(trace, launches) && !may_be_stuck ? launches : NULL;
}

static void report(const struct analysis *analysis, const struct submitter *submitter,
                   const struct work_given *work)
{
    const char *deed = format(work == &submitter->graphs ? "computed on %s" : "launched work on %s",
                              work->given_to.bytes);
    const char *last = show_duration((double)work->last);
    struct finding *finding = result_finding(
        analysis->result, SEVERITY_WARNING, "kernels-missing",
        work->was_answered
            ? format("No kernel was recorded after %s, but process %" PRIu64
                     " %s until %s. The device's times cover only the part before.",
                     show_duration((double)work->answered), submitter->pid, deed, last)
            : format("Process %" PRIu64 " %s from %s to %s, but none of its kernels was recorded.",
                     submitter->pid, deed, show_duration((double)work->first), last),
        work->was_answered || work == &submitter->launches
            ? "Another profiler may have taken the runtime over: record without it. If the program "
              "hung, the device has stopped."
            : "Record without any other profiler, and see docs/gpu.md for the runtimes that Sonde "
              "can watch. For ggml, `--ops callback` times each op without them.");
    finding_fact(finding, "pid", uint_value(submitter->pid));
    finding_fact(finding, "last_kernel_ns",
                 value_if(work->was_answered, uint_value(work->answered)));
    finding_fact(finding, "last_work_ns", uint_value(work->last));
}

static bool is_explained(const struct result *result)
{
    vector_each (finding, &result->findings) {
        if (finding->severity == SEVERITY_WARNING && (!strcmp(finding->code, "gpu-not-attached") ||
                                                      !strcmp(finding->code, "kernels-missing")))
            return true;
    }
    return false;
}

bool missing_kernels_report(const struct analysis *analysis, const struct missing_kernels *missing)
{
    const struct trace *trace = analysis->trace;
    /* The kernels may be what was lost. --verify only wants their names. */
    if (trace->dropped + trace->pauses > 0 || trace_is_damaged(trace) ||
        result_get(analysis->result, "verified").type || is_explained(analysis->result))
        return false;
    vector_each (submitter, &missing->submitters) {
        const struct work_given *work = unanswered_work(trace, submitter);
        if (work) {
            report(analysis, submitter, work);
            return true;
        }
    }
    return false;
}
