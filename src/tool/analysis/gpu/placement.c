/* Finds what is on the CPU, layer by layer.
 *
 * A device fuses other ops than the CPU does, and each cut in the graph costs copies and waits. So
 * single ops cannot be compared, but whole layers can, by the clock: once all of a layer is on the
 * device, it should take as long as those that are alike, and are there already. */
#include "tool/analysis/gpu/placement.h"

#include <math.h>

#include "tool/base/reorder.h"
#include "tool/dialect/backends.h"
#include "tool/dialect/placement.h"
#include "tool/dialect/pytorch.h"

enum {
    MOST_LAYERS = 1 << 10,
    RANGES_NAMED = 4
};

/* With more kernel time that no op has, the layers on the device would look too fast. */
static const double LEAST_TIED = 0.9;
/* Layers of one model that do the same differ in FLOPs only by their attention's window. */
static const double MOST_UNLIKE = 1.25;

struct placed_node {
    uint64_t count;
    uint64_t host_ns;
    uint64_t elapsed_ns; /* since the op before it ended */
    uint64_t return_ns;  /* after it, until the device began another layer */
    double flops;
    uint64_t weight_bytes;
};

/* The end of an op on the CPU, or of a device's work for one. */
struct op_end {
    struct dated at;
    uint64_t own_ns;
    uint64_t off_cpu_ns;
    int64_t token;
    uint32_t node;
    bool is_on_device;
};

struct placement {
    const struct analysis *analysis;
    VECTOR(struct placed_node) nodes; /* in decode */
    size_t nodes_known; /* of the dictionary, when it was last searched for a device */
    bool knows_device;
    VECTOR(bool) uses_device; /* by model, in decode */
    struct reorder ends;
    VECTOR(struct op_end) last_ends; /* by model */
    uint64_t tied_ns;
    uint64_t untied_ns;
    bool has_untimed;
};

static bool is_wanted(const struct placement *placement, struct place place)
{
    return place.phase == PHASE_DECODE && query_covers(placement->analysis->query, place);
}

/* Most traces have none, and then cost no more than this. */
static bool knows_device(struct placement *placement)
{
    const struct trace *trace = placement->analysis->trace;
    for (; !placement->knows_device && placement->nodes_known < trace->nodes.count;
         placement->nodes_known++)
        placement->knows_device =
            backend_is_device(trace->nodes.items[placement->nodes_known].backend);
    return placement->knows_device;
}

static struct placed_node *add_call(struct placement *placement, const struct track *track,
                                    uint32_t node)
{
    struct placed_node *placed = vector_at(&placement->nodes, node);
    const struct shape *shape = track_shape(track, node);
    placed->count++;
    if (shape) {
        placed->flops += (double)MAX(shape->flops, 0);
        placed->weight_bytes = (uint64_t)MAX(shape->weight_bytes, 0);
    }
    return placed;
}

static void sweep(void *state, const void *item)
{
    struct placement *placement = state;
    const struct op_end *end = item;
    const struct graph_node *nodes = placement->analysis->trace->nodes.items;
    struct op_end *last = vector_at(&placement->last_ends, nodes[end->node].model);
    uint64_t ns = end->own_ns;
    if (last->node && last->token == end->token) {
        ns = end->at.time - MIN(last->at.time + end->off_cpu_ns, end->at.time);
        if (end->is_on_device && !last->is_on_device &&
            nodes[end->node].layer != nodes[last->node].layer) {
            placement->nodes.items[last->node].return_ns += ns - MIN(end->own_ns, ns);
            ns = MIN(end->own_ns, ns);
        }
    }
    vector_at(&placement->nodes, end->node)->elapsed_ns += ns;
    *last = *end;
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    struct placement *placement = state;
    if (!knows_device(placement) || !span->finished || !is_wanted(placement, span->place))
        return;
    add_call(placement, track, span->subject)->host_ns += span->duration;
    reorder_add(&placement->ends, &(struct op_end){{span->start + span_elapsed(span)},
                                                   span->duration,
                                                   span->off_cpu,
                                                   span->place.token,
                                                   span->subject});
}

static void on_queued(void *state, const struct track *track, uint32_t node)
{
    if (is_wanted(state, track_place(track)))
        add_call(state, track, node);
}

static void on_split(void *state, const struct track *track, const struct event *event)
{
    struct placement *placement = state;
    if (is_wanted(placement, event->place) &&
        backend_is_device(trace_name(placement->analysis->trace, event->subject)))
        *vector_at(&placement->uses_device, event->place.model) = true;
}

static void on_execution(void *state, const struct execution *execution)
{
    struct placement *placement = state;
    const struct launch *launch = &execution->launch;
    if (execution->kind != EVENT_KERNEL_EXECUTION || !is_wanted(placement, launch->place))
        return;
    uint64_t ns = (uint64_t)MAX(execution->duration, 0);
    placement->has_untimed |= execution->duration < 0;
    /* Under the eval callback no node is queued, and the clock shows the callback's waits. */
    *(launch->is_queued ? &placement->tied_ns : &placement->untied_ns) += ns;
    if (launch->is_queued && execution->duration >= 0)
        reorder_add(&placement->ends, &(struct op_end){{(uint64_t)execution->start + ns},
                                                       ns,
                                                       .token = launch->place.token,
                                                       .node = launch->node,
                                                       .is_on_device = true});
}

struct placement *placement_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_SPLIT, 0};
    struct placement *placement = NEW(struct placement);
    placement->analysis = analysis;
    placement->ends = (struct reorder){sizeof(struct op_end), sweep, placement};
    trace_observe(analysis->trace, (struct observer){placement, .on_node = on_node,
                                                     .on_queued = on_queued, .on_kind = on_split,
                                                     .kinds = kinds, .on_execution = on_execution});
    return placement;
}

struct placed_layer {
    double cpu_ns;
    double elapsed_ns;
    double cpu_elapsed_ns;
    double return_ns;
    double flops;
    uint64_t calls[OP_ATTENTION + 1]; /* by role, on either side */
    uint64_t weight_bytes;            /* on the CPU, as are the next four */
    bool has_weights;
    bool has_experts;
    bool has_head;
    bool writes_cache;
    bool has_device_products;
    bool has_device_head;
};

struct placed_model {
    VECTOR(struct placed_layer) layers;
    struct placed_layer outside;
    uint64_t passes;
    bool uses_device;
};

static void add_node(struct placed_model *placed, struct map *weights,
                     const struct graph_node *node, const struct placed_node *total)
{
    struct placed_layer *layer =
        node->layer >= 0 ? vector_at(&placed->layers, (size_t)node->layer) : &placed->outside;
    bool has_experts = op_role_count(node->op, OP_EXPERTS) > 0;
    layer->flops += total->flops;
    layer->elapsed_ns += (double)total->elapsed_ns;
    layer->return_ns += (double)total->return_ns;
    for (enum op_role role = 0; role < COUNT_OF(layer->calls); role++)
        layer->calls[role] += total->count * op_role_count(node->op, role);
    if (backend_is_device(node->backend)) {
        placed->uses_device = true;
        layer->has_device_head |= weight_heads_layer(node->role);
        layer->has_device_products |= has_experts || op_role_count(node->op, OP_PRODUCT) > 0;
        return;
    }
    /* llama.cpp always looks the embedding up on the CPU. */
    if (node->layer < 0 && op_role_count(node->op, OP_LOOKUP) > 0)
        return;
    layer->cpu_ns += (double)total->host_ns;
    layer->cpu_elapsed_ns += (double)total->elapsed_ns;
    layer->has_weights |= node->weight.size > 0 && op_role_count(node->op, OP_PRODUCT) > 0;
    layer->has_experts |= node->weight.size > 0 && has_experts;
    layer->has_head |= weight_heads_layer(node->role);
    layer->writes_cache |= op_role_count(node->op, OP_CACHE_WRITE) > 0;
    if (node->weight.size > 0 && total->weight_bytes > 0 && !map_holds(weights, node->weight)) {
        map_number(weights, node->weight);
        layer->weight_bytes += total->weight_bytes;
    }
}

static struct placed_model place_model(const struct placement *placement, const struct model *model)
{
    struct placed_model placed = {.uses_device = model->id < placement->uses_device.count &&
                                                 placement->uses_device.items[model->id]};
    struct map weights = {0};
    for (size_t i = 1; i < placement->nodes.count; i++) {
        const struct graph_node *node = &placement->analysis->trace->nodes.items[i];
        const struct placed_node *total = &placement->nodes.items[i];
        if (total->count > 0 && node->model == model->id && node->layer < MOST_LAYERS) {
            add_node(&placed, &weights, node, total);
            placed.passes = node->weight.size ? MAX(placed.passes, total->count) : placed.passes;
        }
    }
    return placed;
}

/* PART_KINDS for one that has only small ops on the CPU, or none. */
static enum cpu_part_kind kind_of(const struct placed_layer *layer)
{
    if (layer->has_head && !layer->has_device_products)
        return PART_LAYERS;
    return layer->has_weights ? PART_WEIGHTS : layer->has_experts ? PART_EXPERTS : PART_KINDS;
}

/* The last pass may be cut short. */
static bool are_alike(const struct placed_layer *a, const struct placed_layer *b, uint64_t passes)
{
    for (size_t role = 0; role < COUNT_OF(a->calls); role++) {
        if (2 * (MAX(a->calls[role], b->calls[role]) - MIN(a->calls[role], b->calls[role])) >
            passes)
            return false;
    }
    return a->flops > 0 && MAX(a->flops, b->flops) <= MOST_UNLIKE * MIN(a->flops, b->flops);
}

static int by_value(const void *a, const void *b)
{
    return ORDER(*(const double *)a, *(const double *)b);
}

/* The median time of the layers like it that are wholly on a device, or NaN. */
static double time_of_alike(const struct placed_model *placed, const struct placed_layer *layer)
{
    VECTOR(double) times = {0};
    vector_each (other, &placed->layers) {
        if (other->cpu_ns == 0 && other->elapsed_ns > 0 && are_alike(layer, other, placed->passes))
            *vector_push(&times) = other->elapsed_ns;
    }
    vector_sort(&times, by_value);
    double ns =
        times.count ? (times.items[(times.count - 1) / 2] + times.items[times.count / 2]) / 2 : NAN;
    release(times.items);
    return ns;
}

static const char *name_layers(const struct placed_model *placed, enum cpu_part_kind kind)
{
    string_builder words = {0};
    size_t ranges = 0;
    for (size_t first = 0, end = 0; first < placed->layers.count; first = MAX(end, first + 1)) {
        for (end = first;
             end < placed->layers.count && kind_of(&placed->layers.items[end]) == kind;)
            end++;
        if (end == first || ranges++ > RANGES_NAMED)
            continue;
        append(&words, text_of(words.count ? ", " : ""));
        append(&words, text_of(ranges > RANGES_NAMED ? "…"
                               : end - first > 1     ? format("%zu-%zu", first, end - 1)
                                                     : format("%zu", first)));
    }
    return words.items;
}

/* `cache_bytes` is the size of all the KV cache that is on the host, or UNKNOWN. */
static struct cpu_part part_of(const struct placed_model *placed, enum cpu_part_kind kind,
                               int64_t cache_bytes)
{
    struct cpu_part part = {kind, name_layers(placed, kind)};
    int64_t caches = 0;
    int64_t own_caches = 0;
    vector_each (layer, &placed->layers) {
        caches += layer->writes_cache;
        if (kind_of(layer) != kind)
            continue;
        own_caches += layer->writes_cache;
        part.layer_count++;
        part.cpu_ns += layer->cpu_ns;
        /* The way from the CPU's first layers to the device remains, for the embedding and the
         * mask. */
        part.elapsed_ns +=
            kind == PART_LAYERS ? layer->cpu_elapsed_ns : layer->elapsed_ns + layer->return_ns;
        part.moved_ns += time_of_alike(placed, layer);
        part.weight_bytes += layer->weight_bytes;
    }
    part.is_estimated = !isnan(part.moved_ns);
    part.cache_bytes = own_caches == 0   ? 0
                       : cache_bytes < 0 ? UNKNOWN
                                         : cache_bytes / caches * own_caches;
    return part;
}

static int by_time(const void *a, const void *b)
{
    return ORDER(((const struct cpu_part *)b)->cpu_ns, ((const struct cpu_part *)a)->cpu_ns);
}

/* As when llama-bench tries several -ngl in turn. Sums over those would describe none of them. */
static bool has_moved(const struct placed_model *placed)
{
    vector_each (layer, &placed->layers) {
        if (layer->has_head && layer->has_device_head)
            return true;
    }
    return false;
}

struct cpu_parts placement_parts(struct placement *placement, const struct model *model,
                                 struct buffers *buffers)
{
    const struct analysis *analysis = placement->analysis;
    const struct phase_totals *decode =
        &overview_of_model(analysis->overview, model->id)->phases[PHASE_DECODE];
    double tokens = (double)phase_timed_tokens(decode);
    reorder_finish(&placement->ends);
    struct placed_model placed = place_model(placement, model);
    struct cpu_parts found = {.has_device_time = placement->tied_ns > 0};
    if (tokens == 0 || !placed.uses_device || has_moved(&placed) ||
        is_pytorch(model->about.runtime) || is_onnx_runtime(model->about.runtime))
        return found;
    found.token_ns = (double)phase_timed_ns(decode) / tokens;
    bool trusts_device = !placement->has_untimed && analysis->trace->dropped == 0 &&
                         (double)placement->tied_ns >= LEAST_TIED * ((double)placement->tied_ns +
                                                                     (double)placement->untied_ns);
    int64_t cache_bytes =
        trace_models_used(analysis->trace).count > 1 ? UNKNOWN : buffers_host_cache(buffers);
    for (enum cpu_part_kind kind = 0; kind < PART_OUTPUT; kind++) {
        struct cpu_part part = part_of(&placed, kind, cache_bytes);
        if (part.layer_count > 0)
            *vector_push(&found.parts) = part;
    }
    if (placed.outside.has_weights)
        *vector_push(&found.parts) = (struct cpu_part){PART_OUTPUT, .cpu_ns = placed.outside.cpu_ns,
                                                       .weight_bytes = placed.outside.weight_bytes};
    vector_each (part, &found.parts) {
        part->is_estimated &= trusts_device && found.has_device_time;
        part->cpu_ns /= tokens;
        part->elapsed_ns = trusts_device && found.has_device_time ? part->elapsed_ns / tokens : 0;
        part->moved_ns = part->is_estimated ? part->moved_ns / tokens : 0;
    }
    vector_sort(&found.parts, by_time);
    return found;
}

static const struct {
    const char *name;
    const char *words; /* before its layers */
} kinds[PART_KINDS] = {
    [PART_LAYERS] = {"layers", ""},
    [PART_EXPERTS] = {"experts", "the experts of "},
    [PART_WEIGHTS] = {"some weights", "some weights of "},
    [PART_OUTPUT] = {"output", "the output"},
};

const char *cpu_part_words(const struct cpu_part *part)
{
    return part->layers ? format("%slayer%s %s", kinds[part->kind].words,
                                 part->layer_count > 1 ? "s" : "", part->layers)
                        : kinds[part->kind].words;
}

void placement_table(const struct analysis *analysis, const struct cpu_parts *found)
{
    static const struct table_column columns[] = {
        {"part", "part"},
        {"layers", "layers", UNIT_LABEL},
        {"per_token_ns", "CPU per token", UNIT_NS},
        {"share", "share", UNIT_SHARE, true},
        {"layers_ns", "those layers", UNIT_NS},
        {"estimated_device_ns", "if moved (estimate)", UNIT_NS},
        {"estimated_gain_ns"},
        {"weight_bytes", "weights", UNIT_BYTES},
        {"cache_bytes", "KV cache", UNIT_BYTES},
        {"layer_count"},
        {0},
    };
    struct table *table =
        result_table(analysis->result, "on_cpu", "on the CPU, in decode", columns);
    vector_each (part, &found->parts)
        table_add(table, string_value(kinds[part->kind].name), string_value(part->layers),
                  duration_value(part->cpu_ns), ratio_value(part->cpu_ns, found->token_ns),
                  value_if(part->elapsed_ns > 0, duration_value(part->elapsed_ns)),
                  value_if(part->is_estimated, duration_value(part->moved_ns)),
                  value_if(part->is_estimated, duration_value(part->elapsed_ns - part->moved_ns)),
                  uint_value(part->weight_bytes), count_value(part->cache_bytes),
                  uint_value(part->layer_count));
}
