/* Runs the detectors. */
#include "tool/analysis/bottlenecks/bottlenecks.h"

#include "tool/analysis/system/system.h"
#include "tool/base/units.h"
#include "tool/dialect/remedies.h"

/* Causes come before their symptoms, which discount the time that those explain. */
static const struct detector *const detectors[] = {
    &build_detector,   &partly_on_cpu_detector, &fallback_detector,  &memory_detector,
    &growth_detector,  &cores_detector,         &torch_ops_detector, &recompiles_detector,
    &waste_detector,   &recaptures_detector,    &idle_detector,      &overhead_detector,
    &outside_detector, &spike_detector};

static bool judges(const struct detector *detector, const struct analysis *analysis)
{
    if (analysis->query->only_model)
        return detector->is_of_one_model;
    return !detector->is_of_one_model || trace_models_used(analysis->trace).count <= 1;
}

void **bottlenecks_begin(const struct analysis *analysis)
{
    if (query_filters(analysis->query))
        return NULL;
    void **states = allocate(COUNT_OF(detectors), sizeof *states);
    for (size_t i = 0; i < COUNT_OF(detectors); i++) {
        if (detectors[i]->begin && judges(detectors[i], analysis))
            states[i] = detectors[i]->begin(analysis);
    }
    return states;
}

void bottlenecks_finish(const struct analysis *analysis, void **states)
{
    if (!states || result_get(analysis->result, "tensor_rows").u > 0 ||
        result_get(analysis->result, "verified").type)
        return;
    for (size_t i = 0; i < COUNT_OF(detectors); i++) {
        if (judges(detectors[i], analysis))
            detectors[i]->finish(analysis, states[i]);
    }
}

double inference_ns(const struct analysis *analysis)
{
    /* These two are the costs of findings, and so a part of the whole. */
    struct off_cpu off = system_inference_off_cpu(analysis->system);
    double ns = (double)off.left_out[OFF_CPU_QUEUED] + (double)off.left_out[OFF_CPU_DISK];
    for (enum phase phase = PHASE_PREFILL; phase <= PHASE_DECODE; phase++) {
        const struct phase_totals *totals = &analysis->overview->phases[phase];
        ns += (double)(totals->batch_ns - totals->off_cpu_ns) +
              (double)totals->stage_ns[STAGE_SAMPLE];
    }
    /* whisper.cpp has graphs, but no batches. */
    return ns > 0 ? ns : (double)phase_ns(&analysis->overview->phases[PHASE_OTHER]);
}

double timed_inference_ns(const struct analysis *analysis)
{
    const struct phase_totals *prefill = &analysis->overview->phases[PHASE_PREFILL];
    const struct phase_totals *decode = &analysis->overview->phases[PHASE_DECODE];
    double untimed = (double)prefill->untimed_ns + (double)decode->untimed_ns;
    double timed = (double)phase_timed_ns(prefill) + (double)phase_timed_ns(decode);
    return inference_ns(analysis) * (untimed > 0 ? timed / (timed + untimed) : 1);
}

void inference_part_add(struct inference_part *part, const struct track *track, uint64_t ns)
{
    const struct pass *pass = track_pass(track);
    if (!pass) {
        part->ns += ns;
        return;
    }
    struct unended_pass *own = vector_at(&part->by_track, track->serial);
    *own = (struct unended_pass){pass->start, ns + (own->start == pass->start ? own->ns : 0)};
}

void inference_part_end_pass(struct inference_part *part, const struct track *track)
{
    struct unended_pass *own = vector_at(&part->by_track, track->serial);
    part->ns += own->start == track_pass(track)->start ? own->ns : 0;
    own->ns = 0;
}

double bottleneck_ns(const struct analysis *analysis, const char *code)
{
    double ns = 0;
    vector_each (finding, &analysis->result->findings) {
        if (strcmp(finding->code, code) == 0)
            ns += (double)finding->evidence.items->value.u;
    }
    return ns;
}

struct finding *bottleneck(const struct analysis *analysis, const char *code, double ns,
                           double of_ns, const char *message, const char *hint)
{
    hint = runtime_hint(trace_main_model(analysis->trace)->about.runtime, code, hint);
    struct finding *finding =
        result_finding(analysis->result, SEVERITY_WARNING, code, message, hint);
    finding_fact(finding, "time_ns",
                 value_if(ns >= 0, uint_value((uint64_t)MIN(MAX(ns, 0), 0x1p63))));
    finding_fact(finding, "share", value_if(ns >= 0, ratio_value(MIN(ns, of_ns), of_ns)));
    return finding;
}

const char *show_part(const struct analysis *analysis, double ns)
{
    return format("%s, %s of inference", show_duration(ns),
                  show_share(MIN(ns / MAX(inference_ns(analysis), 1), 1)));
}

const char *show_timed_part(const struct analysis *analysis, double ns)
{
    double timed = timed_inference_ns(analysis);
    if (timed >= inference_ns(analysis))
        return show_part(analysis, ns);
    return format("%s, %s of a sample of the passes", show_duration(ns),
                  show_share(MIN(ns / MAX(timed, 1), 1)));
}
