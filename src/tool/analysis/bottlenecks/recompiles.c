/* recompiles: torch.compile() compiles one function again and again. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/base/units.h"

/* It compiles for the first shapes, again for any, and once more for a size of 1, as in decode. */
enum {
    USUAL_COMPILATIONS = 3
};

static const double LEAST_SHARE = 0.1;

struct function {
    uint32_t name;
    uint64_t compilations;
    uint64_t ns; /* of those past the usual */
};

struct compilations {
    const struct trace *trace;
    struct map keys;
    VECTOR(struct function) functions;
};

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct compilations *all = state;
    if (span->stage != STAGE_BUILD || !span->finished ||
        !starts_with(trace_name(all->trace, span->subject).bytes, "compile "))
        return;
    /* Each rank compiles for itself, and PyTorch's own modules all go through one function. */
    uint64_t key[] = {track->process->id.number, span->place.model, span->subject};
    struct function *function = vector_at(&all->functions, map_number_of(&all->keys, key));
    function->name = span->subject;
    function->ns += ++function->compilations > USUAL_COMPILATIONS ? span->duration : 0;
}

static void *begin(const struct analysis *analysis)
{
    struct compilations *all = NEW(struct compilations);
    all->trace = analysis->trace;
    trace_observe(analysis->trace, (struct observer){all, .on_stage = on_stage});
    return all;
}

static void finish(const struct analysis *analysis, void *state)
{
    const struct compilations *all = state;
    const struct function *worst = all->functions.items;
    vector_each (function, &all->functions)
        worst = function->ns > worst->ns ? function : worst;
    if (!worst || worst->ns == 0 || (double)worst->ns < LEAST_SHARE * inference_ns(analysis))
        return;
    struct text name = trace_name(all->trace, worst->name);
    name = text_after(name, strlen("compile "));
    struct finding *finding = bottleneck(
        analysis, "recompiles", (double)worst->ns, inference_ns(analysis),
        format("torch.compile() compiled %s %s. Those after the third took %s.", name.bytes,
               show_plural(worst->compilations, "time"), show_duration((double)worst->ns)),
        "Run with TORCH_LOGS=recompiles to see what changed. If it is a shape, pass dynamic=True "
        "or pad to a few sizes. If it is a number, pass it as a tensor.");
    finding_fact(finding, "function", text_value(name));
    finding_fact(finding, "compilations", uint_value(worst->compilations));
}

const struct detector recompiles_detector = {begin, finish};
