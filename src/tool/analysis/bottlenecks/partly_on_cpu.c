/* partly-on-cpu, a note: what the part of a model that is not on the GPU costs. */
#include <math.h>

#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/gpu/placement.h"
#include "tool/base/units.h"

/* Layers that are alike differ by as much. */
static const double LEAST_CHANGE = 0.1;

struct partly {
    struct placement *placement;
    struct buffers *buffers;
};

static void *begin(const struct analysis *analysis)
{
    struct partly *partly = NEW(struct partly);
    *partly = (struct partly){placement_begin(analysis), buffers_begin(analysis)};
    return partly;
}

static const char *estimate_words(const struct cpu_part *part)
{
    double gain = part->elapsed_ns - part->moved_ns;
    return part->is_estimated
               ? format(" Moving that to the device would %s an estimated %s a token.",
                        gain < 0 ? "lose" : "gain", show_duration(fabs(gain)))
               : "";
}

static const char *memory_words(const struct cpu_part *part, double needed, int64_t free)
{
    if (needed == 0)
        return "";
    return format(" It needs %s%s%s.", show_scaled(needed, "B"),
                  part->cache_bytes < 0 ? " and its KV cache" : "",
                  free < 0 ? "" : format(", and %s is free", show_scaled((double)free, "B")));
}

static const char *advice(const struct cpu_parts *found, const struct cpu_part *part,
                          int64_t fitting)
{
    static const char *const ways[PART_KINDS] = {
        [PART_LAYERS] = "raise -ngl",
        [PART_EXPERTS] = "lower --n-cpu-moe",
        [PART_WEIGHTS] = "narrow -ot",
        [PART_OUTPUT] = "raise -ngl",
    };
    if (!found->has_device_time)
        return "An estimate of the gain from moving it needs --gpu, without --ops callback.";
    if (part->is_estimated &&
        fabs(part->elapsed_ns - part->moved_ns) < LEAST_CHANGE * part->moved_ns)
        return "That is too little to go by. `sonde bench` can compare the two.";
    if (part->is_estimated && part->moved_ns >= part->elapsed_ns)
        return "The CPU is the faster of the two at this, so leave it there.";
    if (fitting == 0)
        return "There is no room for it. A smaller -c, KV cache type or quantisation makes some.";
    if (!part->is_estimated)
        return format("Nothing like it was timed on the device, so there is no estimate. To move "
                      "it, %s.",
                      ways[part->kind]);
    if (fitting > 0 && (uint64_t)fitting < part->layer_count)
        return format("There is room for about %s of the %s, and so for that part of the gain: %s.",
                      show_count((uint64_t)fitting), show_plural(part->layer_count, "layer"),
                      ways[part->kind]);
    return format("To move it, %s.", ways[part->kind]);
}

static void finish(const struct analysis *analysis, void *state)
{
    struct partly *partly = state;
    struct cpu_parts found =
        placement_parts(partly->placement, analysis_model(analysis), partly->buffers);
    if (found.parts.count == 0)
        return;
    const struct cpu_part *part = found.parts.items;
    double needed = (double)part->weight_bytes + (double)MAX(part->cache_bytes, 0);
    int64_t free = buffers_free_on_devices(partly->buffers);
    double layers = (double)MAX(part->layer_count, 1);
    int64_t fitting = free < 0 || part->cache_bytes < 0 || needed == 0
                          ? UNKNOWN
                          : (int64_t)MIN(floor((double)free / needed * layers), layers);
    double share = MIN(part->cpu_ns / MAX(found.token_ns, 1), 1);
    struct finding *finding =
        result_finding(analysis->result, SEVERITY_NOTE, "partly-on-cpu",
                       format("The CPU computes %s, in %s a token (%s of decode)%s.%s%s",
                              cpu_part_words(part), show_duration(part->cpu_ns), show_share(share),
                              found.parts.count > 1 ? ", and more that `--view gpu` lists" : "",
                              estimate_words(part), memory_words(part, needed, free)),
                       advice(&found, part, fitting));
    finding_fact(finding, "per_token_ns", duration_value(part->cpu_ns));
    finding_fact(finding, "share", real_value(share));
    finding_fact(finding, "estimated_gain_ns",
                 value_if(part->is_estimated, duration_value(part->elapsed_ns - part->moved_ns)));
    finding_fact(finding, "needed_bytes",
                 value_if(part->cache_bytes >= 0,
                          uint_value(part->weight_bytes + (uint64_t)part->cache_bytes)));
    finding_fact(finding, "free_bytes", count_value(free));
    finding_fact(finding, "layers_that_fit", count_value(part->layer_count ? fitting : UNKNOWN));
}

const struct detector partly_on_cpu_detector = {begin, finish, .is_of_one_model = true};
