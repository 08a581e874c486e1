/* throttled, oversubscribed and barrier-wait: threads that have no core, or nothing to do on it. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/system/system.h"
#include "tool/base/units.h"

/* In less time than this, one hiccup of the machine is a large share. */
static const double LEAST_NS = 100e6;
static const double LEAST_THROTTLED_SHARE = 0.05;
static const double LEAST_QUEUED_SHARE = 0.25; /* of the time that threads could have run */
static const double LEAST_WAIT_SHARE = 0.4;    /* a 135M model on two cores has about 10% */

/* A longer wait in one node is a stall, and says nothing of the passes outside the sample. */
static const double LONGEST_USUAL_WAIT_NS = 2e6;

enum {
    MOST_WORKERS = 512
};

/* In prefill and decode. */
struct barriers {
    VECTOR(double) wait_ns; /* by worker */
    double split_ns;
    double mean_wait_ns;
    uint64_t workers;

    /* In most of decode only worker 0 is timed. The others' waits there go by the sample. */
    VECTOR(double) sampled_wait_ns; /* by worker, without stalls */
    double sampled_ns;
    double unsampled_ns;
    uint64_t unsampled_workers;
};

static void add_to_sample(struct barriers *barriers, const struct event *event)
{
    const struct work_event *work = &event->fields->work;
    double unit_ns = (double)work->unit * (double)event->tick_length / 0x1p32;
    double usual_ns = 0;
    for (size_t i = 0; i < work->wait.count; i++)
        usual_ns += MIN((double)work->wait.items[i] * unit_ns, LONGEST_USUAL_WAIT_NS);
    *vector_at(&barriers->sampled_wait_ns, work->worker) += usual_ns;
}

static void on_work(void *state, const struct track *track, const struct event *event)
{
    struct barriers *barriers = state;
    const struct work_event *work = &event->fields->work;
    enum phase phase = track_place(track).phase;
    if (track->open.count == 0 || phase == PHASE_WARMUP || work->worker >= work->workers ||
        work->workers > MOST_WORKERS)
        return;
    barriers->workers = MAX(barriers->workers, work->workers);
    if (!track->split_is_whole)
        return;
    double ns = work_wait_ns(event);
    double split_ns = work->worker == 0 && work->first == 0
                          ? (double)(track->now - track->open.items[track->open.count - 1].start)
                          : 0;
    *vector_at(&barriers->wait_ns, work->worker) += ns;
    barriers->mean_wait_ns += ns / (double)work->workers;
    barriers->split_ns += split_ns;
    if (work_is_untimed(work)) {
        barriers->unsampled_ns += split_ns;
        barriers->unsampled_workers = work->workers;
    } else if (phase == PHASE_DECODE && work->workers > 1) {
        barriers->sampled_ns += split_ns;
        add_to_sample(barriers, event);
    }
}

static bool is_estimated(const struct barriers *barriers)
{
    return barriers->unsampled_ns > 0 && barriers->sampled_ns > 0;
}

static void add_unsampled(struct barriers *barriers)
{
    size_t workers = MIN(barriers->sampled_wait_ns.count, barriers->unsampled_workers);
    for (size_t worker = 1; worker < workers && is_estimated(barriers); worker++) {
        double ns =
            barriers->sampled_wait_ns.items[worker] / barriers->sampled_ns * barriers->unsampled_ns;
        barriers->wait_ns.items[worker] += ns;
        barriers->mean_wait_ns += ns / (double)barriers->unsampled_workers;
    }
}

static void *begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_WORK, 0};
    struct barriers *barriers = NEW(struct barriers);
    trace_observe(analysis->trace, (struct observer){barriers, .on_kind = on_work, .kinds = kinds});
    return barriers;
}

/* What the kernel counted from just before the first batch to just after the last. For a program
 * that has graphs but no batches, it is the whole run. */
struct window {
    int64_t cpu_ns;
    int64_t queued_ns;
    int64_t throttled_ns;
    int64_t quota;
    int64_t cpus;
};

static struct window window_of(const struct analysis *analysis)
{
    const struct timeline *main = system_main_timeline(analysis->system);
    const struct recording_event *recording = &analysis->trace->recording;
    if (!main || inference_ns(analysis) <= 0)
        return (struct window){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, recording->cpus};
    const struct system_point *first = point_before(main, main->first_batch);
    const struct system_point *last =
        point_after(main, main->batch_ns ? main->last_batch : UINT64_MAX);
    struct window window = {rise_between(first->sample.cpu_ns, last->sample.cpu_ns),
                            rise_between(first->sample.queued_ns, last->sample.queued_ns),
                            throttled_between(first, last), UNKNOWN, UNKNOWN};
    for (const struct system_point *point = first; point <= last; point++) {
        window.cpus = MAX(window.cpus, point->sample.cpus);
        window.quota = point->sample.quota > 0 ? point->sample.quota : window.quota;
    }
    return window;
}

/* How long the thread that ran the batches was kept from its work, or UNMEASURED. It may sleep for
 * other reasons too, so no more counts than `kernel_ns`, the sum over all threads, if that is
 * known. */
static double measured_wait(const struct analysis *analysis, const struct barriers *barriers,
                            double kernel_ns)
{
    if (!analysis->system->knows_off_cpu && barriers->mean_wait_ns <= 0)
        return UNMEASURED;
    struct off_cpu off = system_inference_off_cpu(analysis->system);
    double ns = (double)off.ns[OFF_CPU_QUEUED] + (double)off.ns[OFF_CPU_ASLEEP] +
                (double)off.ns[OFF_CPU_BLOCKED] - (double)off.left_out[OFF_CPU_BLOCKED];
    ns = MAX(ns, barriers->mean_wait_ns);
    return kernel_ns < 0 ? ns : MIN(ns, kernel_ns);
}

/* Barrier waits alone are only a part of the wait, and so rule nothing out. */
static bool is_too_short(const struct analysis *analysis, double ns, double least_ns)
{
    return analysis->system->knows_off_cpu && ns < least_ns;
}

static void find_throttling(const struct analysis *analysis, struct window window,
                            const struct barriers *barriers)
{
    /* The kernel adds up the time of each CPU on which the group was held back. */
    uint64_t workers = barriers->workers;
    int64_t cpus = MAX(workers ? MIN((int64_t)workers, window.cpus) : window.cpus, 1);
    double least_ns = MAX(LEAST_NS / 4, LEAST_THROTTLED_SHARE * inference_ns(analysis));
    double ns = measured_wait(analysis, barriers, (double)window.throttled_ns);
    if (window.quota <= 0 || (double)window.throttled_ns / (double)cpus < least_ns ||
        is_too_short(analysis, ns, least_ns))
        return;
    double quota = (double)window.quota / 1000;
    struct finding *finding = bottleneck(
        analysis, "throttled", ns, inference_ns(analysis),
        format("The program's cgroup allows %s CPUs, and held it back%s.", show_real(quota),
               ns >= 0 ? format(" for %s", show_part(analysis, ns)) : ""),
        "Raise the quota (docker --cpus, a pod's CPU limit, CPUQuota), or run no more threads than "
        "it allows: those that wait at a barrier use it up.");
    finding_fact(finding, "cpu_quota", real_value(quota));
    finding_fact(finding, "throttled_ns", int_value(window.throttled_ns));
    finding_fact(finding, "threads", value_if(workers > 0, uint_value(workers)));
}

static void find_crowding(const struct analysis *analysis, struct window window,
                          const struct barriers *barriers)
{
    /* The kernel counts a throttled thread as queued too. */
    double queued_ns = window.queued_ns < 0
                           ? UNMEASURED
                           : (double)MAX(window.queued_ns - MAX(window.throttled_ns, 0), 0);
    double queued = queued_ns >= 0 && window.cpu_ns > 0
                        ? queued_ns / ((double)window.cpu_ns + queued_ns)
                        : UNMEASURED;
    double ns = measured_wait(analysis, barriers, queued_ns);
    bool are_too_many = window.cpus > 0 && barriers->workers > (uint64_t)window.cpus;
    if (!are_too_many &&
        (queued < LEAST_QUEUED_SHARE || queued * inference_ns(analysis) < LEAST_NS ||
         is_too_short(analysis, ns, LEAST_NS)))
        return;
    const char *cause = are_too_many
                            ? format("%s share %s.", show_plural(barriers->workers, "thread"),
                                     show_plural((uint64_t)window.cpus, "CPU"))
                            : "More threads want to run than there are CPUs.";
    struct finding *finding = bottleneck(
        analysis, "oversubscribed", ns, inference_ns(analysis),
        ns < 0 ? cause
               : format("%s The wait for a CPU or for another thread took %s.", cause,
                        show_part(analysis, ns)),
        are_too_many ? format("Use -t %lld, or the number of physical cores if that is less.",
                              (long long)window.cpus)
        : barriers->workers == 1
            ? "Stop the other work. A BLAS library has threads of its own, which OMP_NUM_THREADS "
              "limits."
            : "Stop the other work, or use fewer threads. A BLAS library has threads of its "
              "own, which OMP_NUM_THREADS limits.");
    finding_fact(finding, "threads",
                 value_if(barriers->workers > 0, uint_value(barriers->workers)));
    finding_fact(finding, "cpus", count_value(window.cpus));
    finding_fact(finding, "queued_share", value_if(queued >= 0, real_value(queued)));
}

/* While one worker has no CPU or waits for the disk, all the others wait for it. */
static double explained_wait(const struct analysis *analysis, struct window window,
                             const struct barriers *barriers)
{
    if (window.queued_ns < 0 && result_finds(analysis->result, "oversubscribed"))
        return barriers->mean_wait_ns;
    /* The samples end before the program does, so the calling thread's own wait may say more. */
    struct off_cpu off = system_inference_off_cpu(analysis->system);
    double workers = (double)barriers->workers;
    return MAX((double)MAX(window.queued_ns, window.throttled_ns),
               (double)off.ns[OFF_CPU_QUEUED] * workers) +
           (double)off.ns[OFF_CPU_DISK] * workers;
}

static void find_barrier_wait(const struct analysis *analysis, struct window window,
                              const struct barriers *barriers)
{
    double ns = barriers->mean_wait_ns;
    /* Under --keep, all of that may lie in the passes that were timed. */
    double explained_ns = explained_wait(analysis, window, barriers);
    if (ns - explained_ns <
            MAX(LEAST_NS, LEAST_WAIT_SHARE * (timed_inference_ns(analysis) - explained_ns)) ||
        barriers->split_ns <= 0)
        return;
    const double *least = barriers->wait_ns.items;
    const double *most = least;
    vector_each (wait, &barriers->wait_ns) {
        least = *wait < *least ? wait : least;
        most = *wait > *most ? wait : most;
    }
    ptrdiff_t busiest = least - barriers->wait_ns.items;
    struct finding *finding = bottleneck(
        analysis, "barrier-wait", ns, timed_inference_ns(analysis),
        format(
            "Each of %s waited at barriers for %s, on average. Worker %td waited least, %s of its "
            "time, and worker %td most, %s.%s",
            show_plural(barriers->workers, "worker"), show_timed_part(analysis, ns), busiest,
            show_share(*least / barriers->split_ns), most - barriers->wait_ns.items,
            show_share(*most / barriers->split_ns),
            is_estimated(barriers) ? " This is estimated from a sample of the tokens." : ""),
        "The operations may be too small to share, or one core slower. Use fewer threads, and keep "
        "them on cores of one kind. `--view threads` says where they wait.");
    finding_fact(finding, "threads", uint_value(barriers->workers));
    finding_fact(finding, "busiest_worker", int_value(busiest));
}

static void finish(const struct analysis *analysis, void *state)
{
    struct barriers *barriers = state;
    add_unsampled(barriers);
    struct window window = window_of(analysis);
    find_throttling(analysis, window, barriers);
    find_crowding(analysis, window, barriers);
    find_barrier_wait(analysis, window, barriers);
}

const struct detector cores_detector = {begin, finish};
