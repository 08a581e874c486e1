/* graph-rebuilds and slow-sampler: time in each token that the model itself does not need. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/base/units.h"
#include "tool/dialect/pytorch.h"

enum {
    LEAST_TOKENS = 8
};

/* A graph is rebuilt now and then as the context grows. */
static const double LEAST_REBUILT = 0.5;
static const double LEAST_BUILD_SHARE = 0.03;

/* Beside a toy model any sampler is slow. The usual ones take 0.1 ms for 50,000 tokens. */
static const double LEAST_SAMPLE_SHARE = 0.1;
static const double LEAST_SAMPLE_NS = 0.5e6;

struct overhead {
    const struct query *query;
    uint64_t builds; /* in decode */
    struct distribution samples;
    VECTOR(uint64_t) sampler_ns; /* by name */
};

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct overhead *overhead = state;
    if (span->stage == STAGE_NONE || !span->finished || span->place.phase < PHASE_PREFILL ||
        !query_covers(overhead->query, span->place))
        return;
    overhead->builds += span->stage == STAGE_BUILD && span->place.phase == PHASE_DECODE;
    if (span->stage == STAGE_SAMPLE)
        distribution_add(&overhead->samples, span_running(span));
    if (span->stage == STAGE_SAMPLER)
        *vector_at(&overhead->sampler_ns, span->subject) +=
            span_running(span) - MIN(span->children, span_running(span));
}

static void *begin(const struct analysis *analysis)
{
    struct overhead *overhead = NEW(struct overhead);
    overhead->query = analysis->query;
    trace_observe(analysis->trace, (struct observer){overhead, .on_stage = on_stage});
    return overhead;
}

static void find_rebuilds(const struct analysis *analysis, const struct overhead *overhead)
{
    const struct phase_totals *decode = &analysis->overview->phases[PHASE_DECODE];
    double ns = (double)decode->stage_ns[STAGE_BUILD];
    /* Drafts change the batches' shape by design, and their cost is judged as a whole. */
    const struct model *model = analysis_model(analysis);
    bool speculates = analysis->overview->checked_tokens > 0 || role_of(model) == MODEL_DRAFT;
    if (speculates || is_pytorch(model->about.runtime) || decode->batches < LEAST_TOKENS ||
        (double)overhead->builds < LEAST_REBUILT * (double)decode->batches ||
        ns < LEAST_BUILD_SHARE * inference_ns(analysis))
        return;
    struct finding *finding =
        bottleneck(analysis, "graph-rebuilds", ns, inference_ns(analysis),
                   format("The graph was built %s for %s of decoding, which took %s.",
                          show_plural(overhead->builds, "time"),
                          show_plural(decode->batches, "batch"), show_part(analysis, ns)),
                   "llama.cpp reuses a graph while batches keep their shape, in builds since July "
                   "2025. Update "
                   "it, unset LLAMA_GRAPH_REUSE_DISABLE, or keep the batches alike.");
    finding_fact(finding, "builds", uint_value(overhead->builds));
    finding_fact(finding, "batches", uint_value(decode->batches));
}

static void find_slow_sampler(const struct analysis *analysis, struct overhead *overhead)
{
    if (overhead->samples.count < LEAST_TOKENS)
        return;
    /* The median decides, since one hiccup can outweigh all the other tokens. */
    double ns = (double)overhead->samples.sum;
    double median = (double)distribution_percentile(&overhead->samples, 50);
    if (median < LEAST_SAMPLE_NS ||
        median * (double)overhead->samples.count < LEAST_SAMPLE_SHARE * inference_ns(analysis))
        return;
    const uint64_t *slowest = overhead->sampler_ns.items;
    vector_each (sampler, &overhead->sampler_ns)
        slowest = *sampler > *slowest ? sampler : slowest;
    /* Under --keep, single samplers are timed only in a sample. */
    double sampled_ns = 0;
    vector_each (sampler, &overhead->sampler_ns)
        sampled_ns += (double)*sampler;
    double named_ns =
        timed_inference_ns(analysis) < inference_ns(analysis) ? MAX(sampled_ns, 1) : ns;
    const char *name =
        slowest
            ? trace_name(analysis->trace, (uint32_t)(slowest - overhead->sampler_ns.items)).bytes
            : NULL;
    struct finding *finding =
        bottleneck(analysis, "slow-sampler", ns, inference_ns(analysis),
                   format("Sampling took %s: %s a token.%s", show_part(analysis, ns),
                          show_duration(ns / (double)overhead->samples.count),
                          slowest ? format(" The slowest sampler is %s, with %s of that.", name,
                                           show_share(MIN((double)*slowest / named_ns, 1)))
                                  : ""),
                   "Put a top-k first, such as --top-k 40, so that no other sampler sees the whole "
                   "vocabulary, and drop those that you do not need.");
    finding_fact(finding, "sampler", string_value(name));
    finding_fact(finding, "per_token_ns",
                 uint_value((uint64_t)(ns / (double)overhead->samples.count)));
}

static void finish(const struct analysis *analysis, void *state)
{
    find_rebuilds(analysis, state);
    find_slow_sampler(analysis, state);
}

const struct detector overhead_detector = {begin, finish, .is_of_one_model = true};
