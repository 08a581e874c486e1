/* Puts layers together from their nodes, and from what a scheduler did between those. */
#include "tool/analysis/layers/profiles.h"

#include "tool/dialect/backends.h"
#include "tool/dialect/layer_parts.h"
#include "tool/dialect/tensor_names.h"

/* What is not in the nodes' totals. */
struct extras {
    int64_t layer;
    uint64_t work_ns; /* over all workers */
    uint64_t wait_ns;
    uint64_t copy_ns;
    uint64_t sync_ns;
    uint64_t device_copy_ns; /* that are not part of those two */
    uint64_t device_wait_ns;
    uint64_t references;
    uint64_t misses;
};

/* A thread's copies and waits count towards the split that follows them. */
struct handover {
    uint64_t copy_ns;
    uint64_t sync_ns;
};

/* A thread's open split on a device, until a node of it is named. */
struct unseen {
    bool is_open;
    int64_t layer;
};

struct derived {
    const struct analysis *analysis;
    struct node_totals *nodes;
    struct map keys[PHASE_LIMIT];
    VECTOR(struct extras) extras[PHASE_LIMIT];
    VECTOR(struct handover) handovers; /* by thread */
    VECTOR(struct unseen) unseen;
    bool has_device;
    bool has_executions;
    int64_t first_unseen; /* from this layer on, a device ran nodes that are not in the trace */
    struct extras unwanted;
};

static struct extras *extras_of(struct derived *derived, enum phase phase, int64_t layer)
{
    struct extras *extras =
        vector_at(&derived->extras[phase], map_number_of(&derived->keys[phase], layer));
    extras->layer = layer;
    return extras;
}

static struct extras *extras_at(struct derived *derived, struct place place, int64_t layer)
{
    const struct query *query = derived->analysis->query;
    return query_covers(query, place) && range_holds(query->layers, layer)
               ? extras_of(derived, place.phase, layer)
               : &derived->unwanted;
}

static void on_work(void *state, const struct work *work)
{
    struct derived *derived = state;
    struct extras *extras =
        extras_at(derived, work->place, derived->analysis->trace->nodes.items[work->node].layer);
    extras->work_ns += work->work;
    extras->wait_ns += work->wait;
}

static void hand_over(struct derived *derived, const struct track *track, int64_t layer)
{
    struct handover *handover = vector_at(&derived->handovers, track->serial);
    if (handover->copy_ns + handover->sync_ns == 0)
        return;
    struct extras *extras = extras_at(derived, track_place(track), layer);
    extras->copy_ns += handover->copy_ns;
    extras->sync_ns += handover->sync_ns;
    *handover = (struct handover){0};
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct derived *derived = state;
    struct unseen *unseen =
        span->kind == SPAN_SPLIT ? vector_at(&derived->unseen, track->serial) : NULL;
    if (unseen && unseen->is_open) {
        derived->first_unseen = MIN(derived->first_unseen, unseen->layer);
        unseen->is_open = false;
    }
    if (span->stage == STAGE_GRAPH)
        hand_over(derived, track, UNKNOWN);
    if (!span->finished || (span->stage != STAGE_COPY && span->stage != STAGE_SYNC))
        return;
    struct handover *handover = vector_at(&derived->handovers, track->serial);
    *(span->stage == STAGE_COPY ? &handover->copy_ns : &handover->sync_ns) +=
        span->duration - MIN(span->children, span->duration);
    derived->has_device = true;
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct derived *derived = state;
    if (event->kind == EVENT_SPLIT) {
        hand_over(derived, track, event->fields->split.layer);
        if (backend_is_device(trace_name(derived->analysis->trace, event->subject)) &&
            event->fields->split.nodes > 0)
            *vector_at(&derived->unseen, track->serial) =
                (struct unseen){true, event->fields->split.layer};
        return;
    }
    struct extras *extras = extras_at(derived, track_place(track), event->fields->cache.layer);
    extras->references += event->fields->cache.references;
    extras->misses += event->fields->cache.misses;
}

static void on_queued(void *state, const struct track *track, uint32_t node)
{
    struct derived *derived = state;
    vector_at(&derived->unseen, track->serial)->is_open = false;
}

static void on_execution(void *state, const struct execution *execution)
{
    struct derived *derived = state;
    const struct launch *launch = &execution->launch;
    derived->has_executions = true;
    if (execution->kind == EVENT_KERNEL_EXECUTION || execution->duration < 0 ||
        launch->is_handover || launch->is_queued || (!launch->node && launch->place.token < 0))
        return;
    struct extras *extras = extras_at(derived, launch->place,
                                      derived->analysis->trace->nodes.items[launch->node].layer);
    *(execution->kind == EVENT_COPY ? &extras->device_copy_ns : &extras->device_wait_ns) +=
        (uint64_t)execution->duration;
}

struct derived *derived_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_SPLIT, EVENT_CACHE, 0};
    struct derived *derived = NEW(struct derived);
    derived->analysis = analysis;
    derived->first_unseen = INT64_MAX;
    derived->nodes = node_totals_begin(analysis);
    trace_observe(analysis->trace,
                  (struct observer){derived, .on_work = on_work, .on_stage = on_stage,
                                    .on_queued = on_queued, .on_execution = on_execution,
                                    .on_kind = on_kind, .kinds = kinds});
    return derived;
}

struct assembly {
    struct profile profile;
    struct map weights;
    int64_t weight_bytes;
    int64_t most_other_bytes; /* of any one node */
    uint64_t slowest_ns;
    uint64_t first_order;
    uint64_t last_order;
    unsigned parts;
    bool has_untimed; /* nodes on a device */
};

/* In a product or a look-up the weight comes first. */
static struct text input_of(const struct graph_node *node, struct text inputs)
{
    const char *space = memchr(inputs.bytes, ' ', inputs.size);
    if (space && (is_product(node->op.bytes) || is_lookup(node->op.bytes)))
        inputs = text_after(inputs, (size_t)(space + 1 - inputs.bytes));
    return (struct text){inputs.bytes, strcspn(inputs.bytes, " ")};
}

static void add_sizes(struct assembly *layer, const struct graph_node *node,
                      const struct node_total *total)
{
    /* A fused op's weights are joined by a +, and may have been met apart. */
    bool is_new = true;
    for (const char *name = node->weight.bytes; node->weight.size > 0 && *name;) {
        struct text one = {name, strcspn(name, "+")};
        is_new &= !map_holds(&layer->weights, one);
        map_number(&layer->weights, one);
        name += one.size + (name[one.size] == '+');
    }
    if (!total->shape_version || total->parameters < 0)
        return;
    if (is_new) {
        add_known(&layer->profile.parameters, total->parameters);
        add_known(&layer->weight_bytes, total->weight_bytes);
    }
    layer->most_other_bytes =
        MAX(layer->most_other_bytes, total->bytes - MAX(total->weight_bytes, 0));
}

static void add_node(struct assembly *layer, const struct graph_node *node,
                     const struct node_total *total)
{
    struct profile *profile = &layer->profile;
    if (profile->tally.count == 0 || total->order < layer->first_order) {
        layer->first_order = total->order;
        profile->input = input_of(node, built(&total->inputs));
    }
    if (total->order >= layer->last_order) {
        layer->last_order = total->order;
        profile->output = built(&total->output);
    }
    if (total->tally.ns >= layer->slowest_ns) {
        layer->slowest_ns = total->tally.ns;
        profile->slowest = node;
    }
    tally_add(&profile->tally, &total->tally);
    /* The host's time around a device's node is neither the one's work nor the other's. */
    if (!backend_is_device(node->backend))
        add_known(&profile->costs.cpu_ns, (int64_t)total->tally.ns);
    if (total->tally.kernels > 0)
        add_known(&profile->costs.gpu_ns, (int64_t)total->tally.device_ns);
    layer->has_untimed |= backend_is_device(node->backend) && total->tally.kernels == 0;
    layer->parts |= layer_parts_of(node->weight, node->op, node->layer);
    add_sizes(layer, node, total);
}

/* A node's time includes its workers' waits, which are taken out in proportion. */
static void add_extras(struct profile *profile, const struct extras *extras,
                       const struct derived *derived)
{
    struct layer_costs *costs = &profile->costs;
    double workers_ns = (double)extras->work_ns + (double)extras->wait_ns;
    if (workers_ns > 0 && costs->cpu_ns >= 0) {
        costs->sync_ns = (int64_t)((double)costs->cpu_ns * ((double)extras->wait_ns / workers_ns));
        costs->cpu_ns -= costs->sync_ns;
    }
    if (derived->has_device || derived->has_executions) {
        add_known(&costs->copy_ns, (int64_t)(extras->copy_ns + extras->device_copy_ns));
        add_known(&costs->sync_ns, (int64_t)(extras->sync_ns + extras->device_wait_ns));
        /* Where the device's nodes have their own time, a wait for them would count it again. */
        bool overlaps = derived->nodes->has_device_time;
        profile->tally.ns += extras->copy_ns + (overlaps ? 0 : extras->sync_ns);
        profile->overlapped_ns = extras->device_wait_ns + (overlaps ? extras->sync_ns : 0);
    }
    profile->references = (int64_t)extras->references;
    profile->misses = (int64_t)extras->misses;
}

static struct profile whole_of(const struct assembly *layer)
{
    struct profile profile = layer->profile;
    profile.type = layer_type_of(layer->parts);
    profile.footprint = layer->weight_bytes;
    if (layer->weight_bytes >= 0)
        add_known(&profile.footprint, layer->most_other_bytes);
    return profile;
}

/* Of a layer that ran partly or wholly out of sight, sizes would be too small. */
static struct profile times_of(const struct assembly *layer)
{
    const struct profile *seen = &layer->profile;
    struct profile profile = NO_PROFILE;
    profile.tally = (struct tally){seen->tally.count, seen->tally.ns, .flops_unknown = true,
                                   .bytes_unknown = true};
    profile.slowest = seen->slowest;
    if (seen->tally.count > 0)
        profile.costs = seen->costs;
    return profile;
}

/* What belongs to no layer comes last. */
static int by_number(const void *a, const void *b)
{
    return ORDER((uint64_t)((const struct profile *)a)->layer,
                 (uint64_t)((const struct profile *)b)->layer);
}

profiles derived_profiles(struct derived *derived, enum phase phase)
{
    const struct trace *trace = derived->analysis->trace;
    VECTOR(struct assembly) layers = {0}; /* in the order of the extras */
    for (size_t i = 0; i < derived->nodes->by_node[phase].count; i++) {
        const struct node_total *total = &derived->nodes->by_node[phase].items[i];
        if (total->tally.count == 0)
            continue;
        struct extras *extras = extras_of(derived, phase, trace->nodes.items[i].layer);
        struct assembly *layer =
            vector_at(&layers, (size_t)(extras - derived->extras[phase].items));
        if (layer->profile.tally.count == 0)
            *layer = (struct assembly){NO_PROFILE, .weight_bytes = UNKNOWN};
        add_node(layer, &trace->nodes.items[i], total);
    }
    profiles found = {0};
    for (size_t i = 0; i < derived->extras[phase].count; i++) {
        const struct extras *extras = &derived->extras[phase].items[i];
        struct assembly *layer = vector_at(&layers, i);
        if (layer->profile.tally.count == 0 && extras->copy_ns + extras->sync_ns == 0)
            continue;
        struct profile *profile = vector_push(&found);
        bool is_partial = derived->first_unseen < INT64_MAX &&
                          (extras->layer < 0 || extras->layer >= derived->first_unseen);
        *profile =
            is_partial || layer->profile.tally.count == 0 ? times_of(layer) : whole_of(layer);
        profile->layer = extras->layer;
        profile->name =
            text_of(extras->layer < 0 ? "outside" : format("%lld", (long long)extras->layer));
        add_extras(profile, extras, derived);
        profile->has_untimed = layer->has_untimed;
    }
    vector_sort(&found, by_number);
    return found;
}
