/* slow-dtype and host-sync: ops of PyTorch that are slow where they run. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/base/units.h"
#include "tool/dialect/backends.h"
#include "tool/dialect/pytorch.h"

/* A product that reaches either rate is not held back by its type: in decode, half precision can
 * win on any CPU, since it reads half as much. A small product is slow in any type. */
static const double FAIR_FLOPS_PER_NS = 10;
static const double FAIR_BYTES_PER_NS = 4;
static const double LEAST_FLOPS = 1e6;
/* With less, float32 may lose more in decode than it gains in those products. */
static const double LEAST_SLOW_SHARE = 0.5;
static const double LEAST_NS = 50e6;

/* One wait at the end of a pass is needed for its result anyway. */
static const double LEAST_WAITS_IN_PASS = 4;
static const double LEAST_WAIT_SHARE = 0.1;

enum kind {
    KIND_UNSEEN,
    KIND_OTHER,
    KIND_F16_PRODUCT, /* on a CPU without instructions for that type */
    KIND_BF16_PRODUCT,
    KIND_WAIT,
    KIND_LIMIT
};

struct slow_ops {
    const struct trace *trace;
    const struct query *query;
    VECTOR(uint8_t) kinds; /* by node */
    struct inference_part time[KIND_LIMIT];
    VECTOR(uint64_t) waits; /* by node */
};

static bool cpu_lacks(const struct trace *trace, const char *type)
{
    vector_each (library, &trace->libraries) {
        if (is_pytorch(library->name))
            return !strstr(format(" %s ", library->cpu_features.bytes), format(" %s ", type));
    }
    return false;
}

static enum kind kind_of(const struct trace *trace, const struct graph_node *node)
{
    if (backend_is_device(node->backend))
        return torch_op_waits(node->op) ? KIND_WAIT : KIND_OTHER;
    enum kind kind = text_equal(node->weight_type, text_of("f16"))    ? KIND_F16_PRODUCT
                     : text_equal(node->weight_type, text_of("bf16")) ? KIND_BF16_PRODUCT
                                                                      : KIND_OTHER;
    return kind != KIND_OTHER && is_torch_product(node->op) &&
                   cpu_lacks(trace, node->weight_type.bytes)
               ? kind
               : KIND_OTHER;
}

static bool is_slow(const struct shape *shape, double ns)
{
    return shape && (double)shape->flops >= LEAST_FLOPS && shape->bytes >= 0 &&
           (double)shape->flops < FAIR_FLOPS_PER_NS * ns &&
           (double)shape->bytes < FAIR_BYTES_PER_NS * ns;
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    struct slow_ops *ops = state;
    uint8_t *kind = vector_at(&ops->kinds, span->subject);
    if (*kind == KIND_UNSEEN)
        *kind = (uint8_t)kind_of(ops->trace, &ops->trace->nodes.items[span->subject]);
    if (*kind == KIND_OTHER || !span->finished || !query_covers(ops->query, span->place))
        return;
    if (*kind == KIND_WAIT)
        (*vector_at(&ops->waits, span->subject))++;
    if (*kind == KIND_WAIT || is_slow(track_shape(track, span->subject), (double)span->duration))
        inference_part_add(&ops->time[*kind], track, span->duration);
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct slow_ops *ops = state;
    for (enum kind kind = KIND_F16_PRODUCT; kind < KIND_LIMIT; kind++)
        inference_part_end_pass(&ops->time[kind], track);
}

static void *begin(const struct analysis *analysis)
{
    struct slow_ops *ops = NEW(struct slow_ops);
    *ops = (struct slow_ops){analysis->trace, analysis->query};
    trace_observe(analysis->trace,
                  (struct observer){ops, .on_node = on_node, .on_batch = on_batch});
    return ops;
}

static void find_slow_type(const struct analysis *analysis, double ns, const char *type)
{
    if (ns < MAX(LEAST_NS, LEAST_SLOW_SHARE * timed_inference_ns(analysis)))
        return;
    struct finding *finding = bottleneck(
        analysis, "slow-dtype", ns, timed_inference_ns(analysis),
        format("This CPU has no instructions for %s. Products in that type ran at under %.0f "
               "GFLOP/s, and took %s.",
               type, FAIR_FLOPS_PER_NS, show_timed_part(analysis, ns)),
        cpu_lacks(analysis->trace, "bf16")
            ? "Load the model with dtype=torch.float32, or call model.float()."
            : "Load the model with dtype=torch.float32, or with torch.bfloat16, which this CPU "
              "has.");
    finding_fact(finding, "dtype", string_value(type));
}

static void find_waits(const struct analysis *analysis, const struct slow_ops *ops)
{
    const struct phase_totals *phases = analysis->overview->phases;
    double passes = 0;
    for (enum phase phase = PHASE_PREFILL; phase <= PHASE_DECODE; phase++)
        passes += (double)(phases[phase].batches - phases[phase].untimed_batches);
    uint64_t waits = 0;
    const uint64_t *most = ops->waits.items;
    vector_each (count, &ops->waits) {
        waits += *count;
        most = *count > *most ? count : most;
    }
    double ns = (double)ops->time[KIND_WAIT].ns;
    if (!most || passes == 0 || (double)waits < LEAST_WAITS_IN_PASS * passes ||
        ns < MAX(LEAST_NS, LEAST_WAIT_SHARE * timed_inference_ns(analysis)))
        return;
    const struct graph_node *node = &ops->trace->nodes.items[most - ops->waits.items];
    struct finding *finding = bottleneck(
        analysis, "host-sync", ns, timed_inference_ns(analysis),
        format("The host waited for the device %s times in each pass, for %s. One of the most "
               "frequent is %s in %s.",
               show_real((double)waits / passes), show_timed_part(analysis, ns), node->op.bytes,
               node->name.bytes),
        "After each such wait the device has nothing queued. Keep the value in a tensor, in place "
        "of .item(), an `if` on a tensor or a boolean index.");
    finding_fact(finding, "op", text_value(node->op));
    finding_fact(finding, "module", text_value(node->name));
}

static void finish(const struct analysis *analysis, void *state)
{
    const struct slow_ops *ops = state;
    find_slow_type(analysis, (double)ops->time[KIND_F16_PRODUCT].ns, "float16");
    find_slow_type(analysis, (double)ops->time[KIND_BF16_PRODUCT].ns, "bfloat16");
    find_waits(analysis, ops);
}

const struct detector torch_ops_detector = {begin, finish, .is_of_one_model = true};
