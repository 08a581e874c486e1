/* cpu-fallback: a graph leaves the GPU, and has operations run on the CPU.
 *
 * What ggml runs on the CPU before the GPU begins is no fallback: that is the embedding, and the
 * layers that were not offloaded. ONNX Runtime offers every node to the device. Where the user or
 * llama.cpp chose to keep weights on the CPU, it is only a note. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/operations/node_totals.h"
#include "tool/base/units.h"
#include "tool/dialect/backends.h"
#include "tool/dialect/placement.h"
#include "tool/dialect/pytorch.h"

enum {
    OPS_NAMED = 3
};

/* Little time on the CPU is still worth a warning if the graph is cut up: each cut stalls the GPU.
 */
static const double LEAST_SHARE = 0.05;
static const double LEAST_DEPARTURES = 2; /* in a graph */

struct fallbacks {
    uint64_t graphs;
    uint64_t splits;
    uint64_t departures;
    int64_t copied;
    struct inference_part nodes;
    struct inference_part copies;
    VECTOR(uint64_t) by_node;
};

struct progress {
    bool has_met_device; /* in this graph */
    bool is_on_device;
};

enum node_kind {
    NODE_NOT_SEEN,
    NODE_IGNORED,
    NODE_ON_CPU,
    NODE_REFUSED, /* by the device, wherever in the graph it stands */
    NODE_ON_DEVICE
};

struct fallback {
    const struct trace *trace;
    const struct query *query;
    struct text device;
    VECTOR(struct progress) threads;
    VECTOR(uint8_t) kinds; /* by node */
    struct fallbacks phases[PHASE_LIMIT];
};

/* Returns whether the CPU is standing in for the device. */
static bool move_to(struct fallback *fallback, const struct track *track, struct text backend,
                    bool is_device)
{
    struct progress *progress = vector_at(&fallback->threads, track->serial);
    struct fallbacks *phase = &fallback->phases[track_place(track).phase];
    phase->graphs += is_device && !progress->has_met_device;
    phase->departures += progress->is_on_device && !is_device;
    progress->has_met_device |= is_device;
    progress->is_on_device = is_device;
    fallback->device = is_device ? backend : fallback->device;
    return progress->has_met_device && !is_device;
}

static void on_split(void *state, const struct track *track, const struct event *event)
{
    struct fallback *fallback = state;
    if (!query_covers(fallback->query, track_place(track)))
        return;
    struct fallbacks *phase = &fallback->phases[track_place(track).phase];
    struct text backend = trace_name(fallback->trace, event->subject);
    move_to(fallback, track, backend, backend_is_device(backend));
    phase->splits++;
    phase->copied =
        (int64_t)((uint64_t)phase->copied + (uint64_t)MAX(event->fields->split.copied, 0));
}

static enum node_kind kind_of(const struct trace *trace, const struct graph_node *node)
{
    if (node->backend.size == 0 || text_equal(node->backend, text_of(BACKEND_FOR_SHAPES)))
        return NODE_IGNORED;
    if (backend_is_device(node->backend))
        return NODE_ON_DEVICE;
    return is_onnx_runtime(trace_model(trace, node->model)->about.runtime) ? NODE_REFUSED
                                                                           : NODE_ON_CPU;
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    struct fallback *fallback = state;
    if (!query_covers(fallback->query, span->place))
        return;
    const struct graph_node *node = &fallback->trace->nodes.items[span->subject];
    uint8_t *kind = vector_at(&fallback->kinds, span->subject);
    if (!*kind)
        *kind = (uint8_t)kind_of(fallback->trace, node);
    if (*kind == NODE_IGNORED || (*kind == NODE_ON_CPU && fallback->device.size == 0))
        return;
    struct fallbacks *phase = &fallback->phases[span->place.phase];
    bool stands_in = move_to(fallback, track, node->backend, *kind == NODE_ON_DEVICE);
    if (!(stands_in || *kind == NODE_REFUSED) || !span->finished)
        return;
    inference_part_add(&phase->nodes, track, span->duration);
    *vector_at(&phase->by_node, span->subject) += span->duration;
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct fallback *fallback = state;
    if (!query_covers(fallback->query, span->place))
        return;
    if (span->stage == STAGE_COPY)
        inference_part_add(&fallback->phases[span->place.phase].copies, track, span_running(span));
    if (span->stage == STAGE_GRAPH || span->kind == SPAN_BATCH)
        *vector_at(&fallback->threads, track->serial) = (struct progress){0};
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct fallback *fallback = state;
    for (struct fallbacks *phase = fallback->phases; phase < fallback->phases + PHASE_LIMIT;
         phase++) {
        inference_part_end_pass(&phase->nodes, track);
        inference_part_end_pass(&phase->copies, track);
    }
}

static void *begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_SPLIT, 0};
    struct fallback *fallback = NEW(struct fallback);
    fallback->trace = analysis->trace;
    fallback->query = analysis->query;
    trace_observe(analysis->trace, (struct observer){fallback, .on_kind = on_split, .kinds = kinds,
                                                     .on_node = on_node, .on_stage = on_stage,
                                                     .on_batch = on_batch});
    return fallback;
}

static char *kernel_key(const struct graph_node *node)
{
    return format("%s\n%s", node->op.bytes, node->weight_type.bytes);
}

/* ggml runs an op where its weight or cache lies, and small ops follow their neighbours. A weight
 * lies on the CPU by choice if the command says so, or if the device has that op for its type. */
static bool was_chosen(const struct trace *trace, const struct fallbacks *phase)
{
    struct map on_device = {0};
    vector_each (node, &trace->nodes) {
        if (node->weight.size > 0 && backend_is_device(node->backend)) {
            char *key = kernel_key(node);
            map_number(&on_device, text_of(key));
            release(key);
        }
    }
    bool places_weights = command_places_weights(trace->recording.command);
    bool places_cache = command_places_cache(trace->recording.command);
    bool has_choice = places_cache;
    for (size_t i = 0; i < phase->by_node.count; i++) {
        const struct graph_node *node = &trace->nodes.items[i];
        bool is_product = op_role_count(node->op, OP_PRODUCT) + op_role_count(node->op, OP_EXPERTS);
        if (phase->by_node.items[i] == 0 || !(is_product || op_role_count(node->op, OP_ATTENTION)))
            continue;
        has_choice = node->weight.size > 0
                         ? places_weights || map_holds(&on_device, text_of(kernel_key(node)))
                         : places_cache;
        if (!has_choice)
            break;
    }
    return has_choice;
}

struct culprit {
    const struct graph_node *example;
    uint64_t ns;
};

static int by_time(const void *a, const void *b)
{
    return ORDER(((const struct culprit *)b)->ns, ((const struct culprit *)a)->ns);
}

static void report(const struct analysis *analysis, const struct fallback *fallback,
                   const struct fallbacks *phase)
{
    struct map keys = {0};
    VECTOR(struct culprit) culprits = {0};
    for (size_t i = 0; i < phase->by_node.count; i++) {
        const struct graph_node *node = &fallback->trace->nodes.items[i];
        if (phase->by_node.items[i] == 0)
            continue;
        struct culprit *culprit = vector_at(&culprits, op_group_of(&keys, node, false));
        *culprit = (struct culprit){node, culprit->ns + phase->by_node.items[i]};
    }
    vector_sort(&culprits, by_time);
    if (culprits.count == 0)
        return;
    bool is_choice = was_chosen(fallback->trace, phase);
    size_t named = is_choice ? 1 : OPS_NAMED;
    string_builder names = {0};
    for (size_t i = 0; i < MIN(culprits.count, named); i++)
        append_format(&names, "%s%s", i ? ", " : "", op_label(culprits.items[i].example));
    if (culprits.count > named)
        append_format(&names, " and %zu more", culprits.count - named);

    double ns = (double)phase->nodes.ns + (double)phase->copies.ns;
    uint64_t splits = phase->splits / phase->graphs;
    int64_t copied = phase->splits ? phase->copied / (int64_t)phase->graphs : UNKNOWN;
    struct finding *finding = bottleneck(
        analysis, "cpu-fallback", ns, timed_inference_ns(analysis),
        format("%s left %s for the CPU, and %stook %s.%s", names.items, fallback->device.bytes,
               phase->copies.ns ? "with the copies " : "", show_timed_part(analysis, ns),
               phase->splits
                   ? format(" A graph has %s, and copies %s between them.",
                            show_plural(splits, "split"), show_scaled((double)copied, "B"))
                   : ""),
        is_choice
            ? "That follows from where you, or --fit, put the weights or the KV cache."
            : "Unless you chose that (-ot, --cpu-moe, -nkvo), the backend may lack these "
              "operations for "
              "these types. Try another cache type or quantisation, -fa off, or a newer build.");
    finding->severity = is_choice ? SEVERITY_NOTE : finding->severity;
    finding_fact(finding, "op", text_value(culprits.items->example->op));
    finding_fact(finding, "weight", label_value(culprits.items->example->role));
    finding_fact(finding, "backend", text_value(fallback->device));
    finding_fact(finding, "splits", value_if(splits > 0, uint_value(splits)));
    finding_fact(finding, "copied_bytes", count_value(copied));
}

/* Decode decides where there is any: for a long prompt, ggml lends the GPU the large products of
 * layers that live on the CPU, which is a gain. */
static void finish(const struct analysis *analysis, void *state)
{
    const struct fallback *fallback = state;
    enum phase which = analysis->overview->phases[PHASE_DECODE].batches    ? PHASE_DECODE
                       : analysis->overview->phases[PHASE_PREFILL].batches ? PHASE_PREFILL
                                                                           : PHASE_OTHER;
    const struct fallbacks *phase = &fallback->phases[which];
    /* PyTorch runs an op where its tensors are, and many models keep small ones on the CPU. */
    if (phase->graphs > 0 && !is_pytorch(analysis_model(analysis)->about.runtime) &&
        ((double)phase->departures >= LEAST_DEPARTURES * (double)phase->graphs ||
         (double)phase->nodes.ns >= LEAST_SHARE * timed_inference_ns(analysis)))
        report(analysis, fallback, phase);
}

const struct detector fallback_detector = {begin, finish, .is_of_one_model = true};
