/* slow-build: the CPU has vector units that ggml was built without. */
#include "tool/analysis/bottlenecks/bottlenecks.h"

#include "tool/dialect/tensor_names.h"

/* With less of the time in the CPU's products, as beside a GPU, a rebuild is not worth it. */
static const double LEAST_SHARE = 0.1;

struct build {
    const struct trace *trace;
    VECTOR(uint8_t) would_gain; /* by node: 0 until it is known, then the answer + 1 */
    struct inference_part kernels;
};

static bool would_gain(const struct graph_node *node)
{
    return text_equal(node->backend, text_of("CPU")) &&
           (is_product(node->op.bytes) || is_fused_attention(node->op.bytes));
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    struct build *build = state;
    uint8_t *known = vector_at(&build->would_gain, span->subject);
    if (!*known)
        *known = (uint8_t)(would_gain(&build->trace->nodes.items[span->subject]) + 1);
    if (*known == 2 && span->finished && span->place.phase != PHASE_WARMUP)
        inference_part_add(&build->kernels, track, span->duration);
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    inference_part_end_pass(&((struct build *)state)->kernels, track);
}

static void *begin(const struct analysis *analysis)
{
    struct build *build = NEW(struct build);
    build->trace = analysis->trace;
    trace_observe(analysis->trace,
                  (struct observer){build, .on_node = on_node, .on_batch = on_batch});
    return build;
}

/* The first word of the CPU's that the build's lack, or NULL. */
static const char *unused_feature(const struct library_event *library)
{
    const char *built_for = format(" %s ", library->features.bytes);
    for (char *rest = format("%s", library->cpu_features.bytes); rest && library->features.size;) {
        const char *feature = strsep(&rest, " ");
        if (feature[0] && !strstr(built_for, format(" %s ", feature)))
            return feature;
    }
    return NULL;
}

static void finish(const struct analysis *analysis, void *state)
{
    const struct build *build = state;
    const struct trace *trace = analysis->trace;
    const char *feature = trace->libraries.count ? unused_feature(trace->libraries.items) : NULL;
    double ns = feature ? (double)build->kernels.ns : 0;
    if (ns <= LEAST_SHARE * timed_inference_ns(analysis))
        return;
    struct finding *finding = bottleneck(
        analysis, "slow-build", ns, timed_inference_ns(analysis),
        format(
            "This CPU has %s, but this ggml build does not use it. The kernels that it speeds up "
            "took %s.",
            feature, show_timed_part(analysis, ns)),
        "Rebuild with -DGGML_NATIVE=ON, or take a build with -DGGML_CPU_ALL_VARIANTS=ON.");
    finding_fact(finding, "feature", string_value(feature));
    finding_fact(finding, "build_features", text_value(trace->libraries.items->features));
}

const struct detector build_detector = {begin, finish};
