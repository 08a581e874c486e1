/* The layers that an engine marks with sonde/layer.h. */
#include <inttypes.h>

#include "tool/analysis/layers/profiles.h"

struct declared_layer {
    struct profile profile;
    string_builder input;
    string_builder output;
};

struct declared {
    const struct analysis *analysis;
    struct map keys[PHASE_LIMIT];
    VECTOR(struct declared_layer) layers[PHASE_LIMIT];
};

static struct text shape_in_words(string_builder *out, struct list shape)
{
    out->count = 0;
    for (size_t i = 0; i < shape.count; i++)
        append_format(out, "%c%" PRId64 "%s", i ? ',' : '[', shape.items[i],
                      i + 1 == shape.count ? "]" : "");
    return built(out);
}

static void add_run(struct profile *profile, const struct layer_event *layer, uint64_t ns)
{
    struct layer_costs costs = costs_of_layer(layer, (int64_t)MIN(ns, INT64_MAX));
    struct tally tally = tally_of(ns, layer->flops, layer->bytes);
    tally_add(&profile->tally, &tally);
    add_known(&profile->costs.cpu_ns, costs.cpu_ns);
    add_known(&profile->costs.gpu_ns, costs.gpu_ns);
    add_known(&profile->costs.copy_ns, costs.copy_ns);
    add_known(&profile->costs.sync_ns, costs.sync_ns);
    add_known(&profile->references, layer->references);
    add_known(&profile->misses, layer->misses);
    profile->parameters = MAX(profile->parameters, layer->parameters);
    profile->footprint = MAX(profile->footprint, layer->footprint);
}

static void on_layer(void *state, const struct track *track, const struct event *event)
{
    struct declared *declared = state;
    const struct query *query = declared->analysis->query;
    const struct layer_event *layer = &event->fields->layer;
    const struct span *span = track->open.count ? &track->open.items[track->open.count - 1] : NULL;
    if (!span || span->kind != SPAN_PLAIN || !query_covers(query, span->place) ||
        !range_holds(query->layers, layer->layer))
        return;
    int64_t key[] = {span->subject, layer->layer};
    enum phase phase = span->place.phase;
    struct declared_layer *known =
        vector_at(&declared->layers[phase], map_number_of(&declared->keys[phase], key));
    struct profile *profile = &known->profile;
    if (profile->tally.count == 0) {
        *profile = NO_PROFILE;
        profile->layer = layer->layer;
        profile->name = trace_name(declared->analysis->trace, span->subject);
        profile->type = text_copy(layer->layer_type);
    }
    profile->input = shape_in_words(&known->input, layer->input_shape);
    profile->output = shape_in_words(&known->output, layer->output_shape);
    add_run(profile, layer, track->now - span->start);
}

struct declared *declared_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_LAYER, 0};
    struct declared *declared = NEW(struct declared);
    declared->analysis = analysis;
    trace_observe(analysis->trace,
                  (struct observer){declared, .on_kind = on_layer, .kinds = kinds});
    return declared;
}

profiles declared_profiles(const struct declared *declared, enum phase phase)
{
    profiles found = {0};
    vector_each (layer, &declared->layers[phase])
        *vector_push(&found) = layer->profile;
    return found;
}
