/* graph-recaptured: a CUDA graph is captured so often that decoding is slower for it. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/base/units.h"

/* llama.cpp captures anew for each request, and whenever the KV cache has grown by 256 tokens. A
 * model that is cut into splits has a graph for each, so captures count by the pass. */
enum {
    LEAST_PASSES = 8
};

static const double LEAST_SHARE_OF_PASSES = 0.25;
static const double LEAST_SHARE_OF_TIME = 0.05;

struct open_pass {
    bool has_launched;
    bool has_captured;
};

struct recaptures {
    uint64_t passes; /* of decoding, that launched a graph */
    uint64_t capturing_passes;
    VECTOR(struct open_pass) by_track;
    struct inference_part time;
};

static void on_enqueue(void *state, const struct track *track, const struct event *event)
{
    struct recaptures *all = state;
    const struct enqueue_event *enqueue = &event->fields->enqueue;
    if (enqueue->graph_launch == 0 || !track_pass(track) ||
        track_place(track).phase != PHASE_DECODE)
        return;
    struct open_pass *pass = vector_at(&all->by_track, track->serial);
    pass->has_launched = true;
    pass->has_captured |= enqueue->graph_launch == 1;
    inference_part_add(&all->time, track, enqueue->capture_ns);
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct recaptures *all = state;
    struct open_pass *pass = vector_at(&all->by_track, track->serial);
    all->passes += pass->has_launched;
    all->capturing_passes += pass->has_captured;
    *pass = (struct open_pass){0};
    inference_part_end_pass(&all->time, track);
}

static void *begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_ENQUEUE, 0};
    struct recaptures *all = NEW(struct recaptures);
    trace_observe(analysis->trace, (struct observer){all, .on_batch = on_batch,
                                                     .on_kind = on_enqueue, .kinds = kinds});
    return all;
}

static void finish(const struct analysis *analysis, void *state)
{
    const struct recaptures *all = state;
    double ns = (double)all->time.ns;
    if (all->capturing_passes < LEAST_PASSES ||
        (double)all->capturing_passes < LEAST_SHARE_OF_PASSES * (double)all->passes ||
        ns < LEAST_SHARE_OF_TIME * inference_ns(analysis))
        return;
    struct finding *finding = bottleneck(
        analysis, "graph-recaptured", ns, inference_ns(analysis),
        format("A CUDA graph was captured anew in %s of the %s decode passes that launched one. "
               "That took the host %s.",
               show_count(all->capturing_passes), show_count(all->passes), show_part(analysis, ns)),
        "A graph saves time only while the shapes stay the same. They change with the batch's "
        "size, as when requests come and go or drafts differ in length. For llama.cpp, compare "
        "with GGML_CUDA_DISABLE_GRAPHS=1 under `sonde bench`.");
    finding_fact(finding, "count", uint_value(all->capturing_passes));
    finding_fact(finding, "passes", uint_value(all->passes));
}

const struct detector recaptures_detector = {begin, finish};
