/* Puts the nodes of one of ONNX Runtime's runs into the pass that is open, at their own times.
 *
 * python/sonde/onnxruntime calls this. It has the run write its profile to a file in memory. */
#include "target/probes/onnx/node.h"
#include "target/recorder/recorder.h"

enum {
    MOST_NESTED_GRAPHS = 32,
    /* Once it has been profiled, ONNX Runtime's thread pool notes each loop that a thread gives it,
     * until that thread's next profile. So even a paused recording takes one now and then. */
    MOST_RUNS_WITHOUT_PROFILE = 1024
};

/* For the Python package, which has the same numbers. */
enum wish {
    WISH_NONE,
    WISH_REFUSED, /* events during the run would leave no room to backdate its nodes */
    WISH_LATER,
    WISH_NOW
};

enum outcome {
    OUTCOME_RECORDED,
    OUTCOME_UNREADABLE,
    OUTCOME_TOO_LATE,
    OUTCOME_ALL_ON_CPU
};

/* Its members belong to this file. */
struct run {
    uint64_t began;
    uint64_t ended; /* 0 until the profile has told it */
};

SONDE_API enum wish sonde_onnx_wish(void);
SONDE_API void sonde_onnx_begin(struct run *run);
SONDE_API enum outcome sonde_onnx_end(struct run *run, int file, enum device device);

static _Thread_local unsigned runs_without_profile;

static bool is_recorded(void)
{
    return SONDE_RECORDING() && recorder_is_live() && recorder_wants_detail();
}

/* Whether to profile the pass that has just begun. */
enum wish sonde_onnx_wish(void)
{
    const struct session *session = recorder_session();
    if (!SONDE_RECORDING() || session->ops == OPS_OFF)
        return WISH_NONE;
    if (session->gpu || session->heap)
        return WISH_REFUSED;
    return is_recorded() || ++runs_without_profile > MOST_RUNS_WITHOUT_PROFILE ? WISH_NOW
                                                                               : WISH_LATER;
}

/* Until sonde_onnx_end(), this thread's I/O is the profile's, and so not the program's. */
void sonde_onnx_begin(struct run *run)
{
    runs_without_profile = 0;
    recorder_own_work++;
    *run = (struct run){recorder_now()};
}

/* From the profile's microseconds to the trace's ticks. Both begin with the run. */
struct timebase {
    uint64_t began;
    uint64_t now;
    double ticks_per_us;
};

static uint64_t ticks_at(const struct timebase *base, int64_t us)
{
    double ticks = MIN((double)us * base->ticks_per_us, (double)(base->now - base->began));
    return base->began + (uint64_t)ticks;
}

/* Such a node is a span, so that the time of the nodes within is counted once. */
static bool holds_graph(const struct profile *profile, const struct timed_node *node,
                        struct text op)
{
    if (text_equal(op, text_of("If")) || text_equal(op, text_of("Loop")) ||
        text_equal(op, text_of("Scan")))
        return true;
    return node + 1 < profile->nodes + profile->count && node[1].thread == node->thread &&
           node[1].start_us < node->end_us;
}

/* Where nodes overlap, the recorder starts the later one as the earlier one ends. Returns whether
 * any ran elsewhere than on the CPU. */
static bool record_nodes(const struct profile *profile, const struct timebase *base,
                         enum device device)
{
    int64_t ends[MOST_NESTED_GRAPHS];
    size_t depth = 0;
    bool has_left_cpu = false;
    struct node_facts facts;
    for (const struct timed_node *node = profile->nodes; node < profile->nodes + profile->count;
         node++) {
        for (; depth > 0 && ends[depth - 1] <= node->start_us; depth--)
            recorder_emit_at(ticks_at(base, ends[depth - 1]), EVENT_END, 0, NULL);
        node_facts_read(&facts, node);
        has_left_cpu |= !text_equal(facts.provider, text_of("CPU"));
        uint64_t start = ticks_at(base, node->start_us);
        if (!holds_graph(profile, node, facts.op)) {
            node_begin(start, node->name, &facts, device);
            recorder_emit_at(ticks_at(base, node->end_us), EVENT_END, 0, NULL);
        } else if (depth < MOST_NESTED_GRAPHS) {
            recorder_emit_at(start, EVENT_BEGIN, recorder_label(node->name), NULL);
            ends[depth++] = node->end_us;
        }
    }
    while (depth > 0)
        recorder_emit_at(ticks_at(base, ends[--depth]), EVENT_END, 0, NULL);
    return has_left_cpu;
}

static enum outcome record_profile(struct run *run, const struct profile *profile,
                                   enum device device)
{
    if (recorder_place()->ticks > run->began)
        return OUTCOME_TOO_LATE;
    struct clock clock = session_clock(recorder_session());
    struct timebase base = {run->began, MAX(recorder_now(), run->began),
                            1000 * 0x1p32 / (double)MAX(clock_tick_length(&clock), 1)};
    bool has_left_cpu = record_nodes(profile, &base, device);
    run->ended = ticks_at(&base, profile->end_us);
    return device != DEVICE_NONE && !has_left_cpu && profile->count > 0 ? OUTCOME_ALL_ON_CPU
                                                                        : OUTCOME_RECORDED;
}

enum outcome sonde_onnx_end(struct run *run, int file, enum device device)
{
    recorder_own_work--;
    if (!is_recorded())
        return OUTCOME_RECORDED;
    OWN_WORK();
    struct profile profile;
    enum outcome outcome =
        profile_read(&profile, file) ? record_profile(run, &profile, device) : OUTCOME_UNREADABLE;
    profile_free(&profile);
    return outcome;
}
