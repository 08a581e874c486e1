/* padding-waste, no-kv-cache and autograd-on: passes that do more than their requests need. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/base/units.h"

/* Any batch of real texts has some padding, and a short run is not worth changing. */
static const double LEAST_PAD_SHARE = 0.4;
static const double LEAST_NS = 100e6;

enum {
    LEAST_UNCACHED_PASSES = 8
};

struct waste {
    const struct query *query;
    VECTOR(struct extra_work_event) open; /* by thread */
    uint64_t pads;
    uint64_t padded_tokens; /* the real ones beside those */
    double pad_ns;
    uint64_t recomputed;
    uint64_t uncached_passes;
    uint64_t passes_with_gradients;
    bool uses_gradients;
};

static void on_extra_work(void *state, const struct track *track, const struct event *event)
{
    struct waste *waste = state;
    waste->uses_gradients |= event->fields->extra_work.gradients == GRADIENTS_USED;
    if (track_pass(track))
        *vector_at(&waste->open, track->serial) = event->fields->extra_work;
}

/* A decode pass takes about as long with its finished rows as without them. */
static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct waste *waste = state;
    struct extra_work_event *open = vector_at(&waste->open, track->serial);
    struct extra_work_event extra = *open;
    *open = (struct extra_work_event){0};
    if (!query_covers(waste->query, span->place))
        return;
    const struct pass *pass = track_pass(track);
    waste->recomputed += extra.recomputed;
    waste->uncached_passes += extra.recomputed > 0;
    waste->passes_with_gradients += extra.gradients == GRADIENTS_KEPT;
    if (extra.pads == 0 || pass->place.phase != PHASE_PREFILL)
        return;
    uint64_t tokens = 0;
    vector_each (part, &pass->parts)
        tokens += part->count;
    waste->pads += extra.pads;
    waste->padded_tokens += tokens;
    waste->pad_ns += (double)(span->duration - MIN(pass->inner_ns, span->duration)) *
                     (double)extra.pads / ((double)extra.pads + (double)tokens);
}

static void *begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_EXTRA_WORK, 0};
    struct waste *waste = NEW(struct waste);
    waste->query = analysis->query;
    trace_observe(analysis->trace, (struct observer){waste, .on_kind = on_extra_work,
                                                     .kinds = kinds, .on_batch = on_batch});
    return waste;
}

static void find_padding(const struct analysis *analysis, const struct waste *waste)
{
    if (waste->pad_ns < MAX(LEAST_NS, LEAST_PAD_SHARE * inference_ns(analysis)))
        return;
    struct finding *finding = bottleneck(
        analysis, "padding-waste", waste->pad_ns, inference_ns(analysis),
        format("Batches had %s beside %s. By their number, the pads took about %s.",
               show_plural(waste->pads, "pad"), show_plural(waste->padded_tokens, "real token"),
               show_part(analysis, waste->pad_ns)),
        "Sort the inputs by length before you batch them, and use padding=True in place of "
        "padding=\"max_length\".");
    finding_fact(finding, "pads", uint_value(waste->pads));
}

static void find_no_cache(const struct analysis *analysis, const struct waste *waste)
{
    if (waste->uncached_passes < LEAST_UNCACHED_PASSES)
        return;
    struct finding *finding = bottleneck(
        analysis, "no-kv-cache", UNMEASURED, 0,
        format("%s read the whole text again for one new token, which came to %s more than needed.",
               show_plural(waste->uncached_passes, "pass"),
               show_plural(waste->recomputed, "token")),
        "Give generate() use_cache=True. In a loop of your own, pass the last output's "
        "past_key_values back in, with only the new token.");
    finding_fact(finding, "recomputed_tokens", uint_value(waste->recomputed));
}

static void find_autograd(const struct analysis *analysis, const struct waste *waste)
{
    if (waste->passes_with_gradients == 0 || waste->uses_gradients ||
        !analysis->trace->file.has_end)
        return;
    struct finding *finding = bottleneck(
        analysis, "autograd-on", UNMEASURED, 0,
        format("The model is in eval mode, but %s kept every activation for a backward pass that "
               "never came.",
               show_plural(waste->passes_with_gradients, "pass")),
        "Call it under torch.inference_mode() or torch.no_grad(), which saves that memory and some "
        "time.");
    finding_fact(finding, "passes", uint_value(waste->passes_with_gradients));
}

static void finish(const struct analysis *analysis, void *state)
{
    find_no_cache(analysis, state);
    find_padding(analysis, state);
    find_autograd(analysis, state);
}

const struct detector waste_detector = {begin, finish, .is_of_one_model = true};
