/* throttled, oversubscribed and barrier-wait: threads that have no core, or nothing to do on it. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/system/system.h"
#include "tool/base/units.h"

/* In less time than this, one hiccup of the machine is a large share. */
static const double LEAST_NS = 100e6;
static const double LEAST_THROTTLED_SHARE = 0.05;
static const double LEAST_QUEUED_SHARE = 0.25; /* of the time that threads could have run */
static const double LEAST_WAIT_SHARE = 0.4;    /* a 135M model on two cores has about 10% */

enum {
    MOST_WORKERS = 512
};

/* In prefill and decode. */
struct barriers {
    VECTOR(double) wait_ns; /* by worker */
    double split_ns;
    double mean_wait_ns;
    uint64_t workers;
};

static void on_work(void *state, const struct track *track, const struct event *event)
{
    struct barriers *barriers = state;
    const struct work_event *work = &event->fields->work;
    if (track->open.count == 0 || track_place(track).phase == PHASE_WARMUP ||
        work->worker >= work->workers || work->workers > MOST_WORKERS)
        return;
    double units = 0;
    for (size_t i = 0; i < work->wait.count; i++)
        units += (double)work->wait.items[i];
    double ns = units * (double)work->unit * (double)event->tick_length / 0x1p32;
    *vector_at(&barriers->wait_ns, work->worker) += ns;
    barriers->mean_wait_ns += ns / (double)work->workers;
    barriers->workers = MAX(barriers->workers, work->workers);
    if (work->worker == 0 && work->first == 0)
        barriers->split_ns += (double)(track->now - track->open.items[track->open.count - 1].start);
}

static void *begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_WORK, 0};
    struct barriers *barriers = NEW(struct barriers);
    trace_observe(analysis->trace, (struct observer){barriers, .on_kind = on_work, .kinds = kinds});
    return barriers;
}

/* What the kernel counted from just before the first batch to just after the last. */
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
    if (!main || main->batch_ns == 0)
        return (struct window){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, recording->cpus};
    const struct system_point *first = point_before(main, main->first_batch);
    const struct system_point *last = point_after(main, main->last_batch);
    struct window window = {rise_between(first->sample.cpu_ns, last->sample.cpu_ns),
                            rise_between(first->sample.queued_ns, last->sample.queued_ns),
                            throttled_between(first, last), UNKNOWN, UNKNOWN};
    for (const struct system_point *point = first; point <= last; point++) {
        window.cpus = MAX(window.cpus, point->sample.cpus);
        window.quota = point->sample.quota > 0 ? point->sample.quota : window.quota;
    }
    return window;
}

static bool find_throttling(const struct analysis *analysis, struct window window, uint64_t workers)
{
    /* The kernel adds up the time of each CPU on which the group was held back. */
    int64_t cpus = MAX(workers ? MIN((int64_t)workers, window.cpus) : window.cpus, 1);
    double ns = MIN((double)window.throttled_ns / (double)cpus, inference_ns(analysis));
    if (window.quota <= 0 || ns < LEAST_NS / 4 ||
        ns < LEAST_THROTTLED_SHARE * inference_ns(analysis))
        return false;
    double quota = (double)window.quota / 1000;
    struct finding *finding = bottleneck(
        analysis, "throttled", ns, inference_ns(analysis),
        format("The program's cgroup allows %s CPUs, and held it back for about %s.",
               show_real(quota), show_part(analysis, ns)),
        "Raise the quota (docker --cpus, a pod's CPU limit, CPUQuota), or run no more threads than "
        "it allows: those that wait at a barrier use it up.");
    finding_fact(finding, "cpu_quota", real_value(quota));
    finding_fact(finding, "throttled_ns", int_value(window.throttled_ns));
    finding_fact(finding, "threads", value_if(workers > 0, uint_value(workers)));
    return true;
}

static bool find_crowding(const struct analysis *analysis, struct window window,
                          const struct barriers *barriers, bool is_throttled)
{
    double runnable_ns = (double)window.cpu_ns + (double)window.queued_ns;
    double queued =
        window.queued_ns >= 0 && window.cpu_ns > 0 ? (double)window.queued_ns / runnable_ns : -1;
    bool are_too_many = window.cpus > 0 && barriers->workers > (uint64_t)window.cpus;
    /* The kernel counts a throttled thread as queued too. */
    if (!are_too_many &&
        (is_throttled || queued < LEAST_QUEUED_SHARE || queued * inference_ns(analysis) < LEAST_NS))
        return false;
    double ns = MAX(queued * inference_ns(analysis), barriers->mean_wait_ns);
    const char *cause = are_too_many
                            ? format("%s share %s.", show_plural(barriers->workers, "thread"),
                                     show_plural((uint64_t)window.cpus, "CPU"))
                            : "More threads want to run than there are CPUs.";
    struct finding *finding = bottleneck(
        analysis, "oversubscribed", ns, inference_ns(analysis),
        format("%s Each waited for a CPU or for another thread for about %s.", cause,
               show_part(analysis, ns)),
        are_too_many
            ? format("Use -t %lld, or the number of physical cores if that is less.",
                     (long long)window.cpus)
            : "Stop the other work, or use fewer threads. A BLAS library has threads of its "
              "own, which OMP_NUM_THREADS limits.");
    finding_fact(finding, "threads",
                 value_if(barriers->workers > 0, uint_value(barriers->workers)));
    finding_fact(finding, "cpus", count_value(window.cpus));
    finding_fact(finding, "queued_share", value_if(queued >= 0, real_value(queued)));
    return true;
}

static void find_barrier_wait(const struct analysis *analysis, const struct barriers *barriers)
{
    double ns = barriers->mean_wait_ns;
    if (ns < LEAST_NS || ns < LEAST_WAIT_SHARE * inference_ns(analysis) || barriers->split_ns <= 0)
        return;
    const double *least = barriers->wait_ns.items;
    const double *most = least;
    vector_each (wait, &barriers->wait_ns) {
        least = *wait < *least ? wait : least;
        most = *wait > *most ? wait : most;
    }
    ptrdiff_t busiest = least - barriers->wait_ns.items;
    struct finding *finding = bottleneck(
        analysis, "barrier-wait", ns, inference_ns(analysis),
        format(
            "Each of %s waited at barriers for %s, on average. Worker %td waited least, %s of its "
            "time, and worker %td most, %s.",
            show_plural(barriers->workers, "worker"), show_part(analysis, ns), busiest,
            show_share(*least / barriers->split_ns), most - barriers->wait_ns.items,
            show_share(*most / barriers->split_ns)),
        "The operations are too small to share, or one core is slower. Use fewer threads, and keep "
        "them on cores of one kind. `--view threads` says where they wait.");
    finding_fact(finding, "threads", uint_value(barriers->workers));
    finding_fact(finding, "busiest_worker", int_value(busiest));
}

static void finish(const struct analysis *analysis, void *state)
{
    const struct barriers *barriers = state;
    struct window window = window_of(analysis);
    bool is_throttled = find_throttling(analysis, window, barriers->workers);
    if (!find_crowding(analysis, window, barriers, is_throttled) && !is_throttled &&
        !result_finds(analysis->result, "paging"))
        find_barrier_wait(analysis, barriers);
}

const struct detector cores_detector = {begin, finish};
