/* The calls of sonde/layer.h. */
#include "core/format/bound.h"
#include "target/recorder/engine/engine.h"
#include "target/recorder/sized.h"
#include "target/recorder/system/counters.h"

static THREAD_LOCAL struct {
    const sonde_layer_info *given;
    uint32_t depth;
    bool is_recorded;
    bool is_counted;
    uint64_t began_ns;
    int64_t ns[SONDE_TIME_SYNC]; /* by kind, less 1 */
    struct cache_counts at_start;
} layer;

static bool take(sonde_layer_info *info, const sonde_layer_info *given)
{
    return TAKE_SIZED(sonde_layer_info, info, given);
}

void sonde_layer_begin(const sonde_layer_info *given)
{
    if (layer.depth++ > 0)
        return;
    sonde_layer_info info;
    layer.given = take(&info, given) ? given : NULL;
    for (size_t i = 0; i < COUNT_OF(layer.ns); i++)
        layer.ns[i] = UNKNOWN;
    layer.is_counted = (info.flags & SONDE_LAYER_COUNT_CACHE || recorder_session()->counters) &&
                       counters_read(&layer.at_start);
    layer.is_recorded = SONDE_RECORDING();
    if (layer.is_recorded)
        sonde_begin(info.name ? info.name : "layer", NULL, 0);
    layer.began_ns = clock_ns(CLOCK_MONOTONIC);
}

void sonde_layer_add_time(int kind, uint64_t ns)
{
    if (layer.depth == 0 || kind < SONDE_TIME_GPU || kind > SONDE_TIME_SYNC)
        return;
    int64_t *sum = &layer.ns[kind - 1];
    *sum = MAX(*sum, 0);
    *sum += (int64_t)MIN(ns, (uint64_t)(INT64_MAX / 4 - *sum));
}

static struct layer_event describe(void)
{
    sonde_layer_info info;
    bool is_given = take(&info, layer.given) && layer.given;
    struct cache_counts now = {0};
    bool is_counted = layer.is_counted && counters_read(&now);
    return (struct layer_event){
        .layer = is_given ? MAX(info.layer, UNKNOWN) : UNKNOWN,
        .layer_type = text_of(info.type),
        .input_shape = shape_of(info.input),
        .output_shape = shape_of(info.output),
        .parameters = count_of(info.parameters),
        .flops = count_of(info.flops),
        .bytes = count_of(info.bytes),
        .footprint = count_of(info.footprint),
        .gpu_ns = layer.ns[SONDE_TIME_GPU - 1],
        .copy_ns = layer.ns[SONDE_TIME_COPY - 1],
        .sync_ns = layer.ns[SONDE_TIME_SYNC - 1],
        .references = is_counted ? (int64_t)(now.references - layer.at_start.references) : UNKNOWN,
        .misses = is_counted ? (int64_t)(now.misses - layer.at_start.misses) : UNKNOWN,
    };
}

sonde_layer_profile sonde_layer_end(void)
{
    if (layer.depth == 0 || --layer.depth > 0)
        return sonde_no_layer_profile_();
    int64_t total_ns = (int64_t)(clock_ns(CLOCK_MONOTONIC) - layer.began_ns);
    uint64_t ticks = layer.is_recorded ? recorder_now() : 0;
    struct layer_event event = describe();
    if (layer.is_recorded) {
        recorder_emit_at(ticks, EVENT_LAYER, 0, &event);
        recorder_emit_at(ticks, EVENT_END, 0, NULL);
    }
    struct layer_costs costs = costs_of_layer(&event, total_ns);
    return (sonde_layer_profile){
        .total_ns = total_ns,
        .cpu_ns = costs.cpu_ns,
        .gpu_ns = costs.gpu_ns,
        .copy_ns = costs.copy_ns,
        .sync_ns = costs.sync_ns,
        .cache_hit_rate = hit_rate_of(event.references, event.misses),
        .bound = bound_of(costs, 0),
    };
}
