/* Runs the detectors. */
#include "tool/analysis/bottlenecks/bottlenecks.h"

static const struct detector *const detectors[] = {&fallback_detector};

void **bottlenecks_begin(const struct analysis *analysis)
{
    void **states = allocate(COUNT_OF(detectors), sizeof *states);
    for (size_t i = 0; i < COUNT_OF(detectors); i++)
        states[i] = detectors[i]->begin ? detectors[i]->begin(analysis) : NULL;
    return states;
}

void bottlenecks_finish(const struct analysis *analysis, void **states)
{
    for (size_t i = 0; i < COUNT_OF(detectors); i++)
        detectors[i]->finish(analysis, states[i]);
}

uint64_t inference_ns(const struct analysis *analysis)
{
    uint64_t ns = 0;
    for (enum phase phase = PHASE_PREFILL; phase <= PHASE_DECODE; phase++) {
        const struct phase_totals *totals = &analysis->overview->phases[phase];
        ns += totals->batch_ns + totals->stage_ns[STAGE_SAMPLE];
    }
    return ns;
}

struct finding *bottleneck(const struct analysis *analysis, const char *code, double ns,
                           double of_ns, const char *message, const char *hint)
{
    struct finding *finding =
        result_finding(analysis->result, SEVERITY_WARNING, code, message, hint);
    finding_fact(finding, "time_ns", uint_value((uint64_t)ns));
    finding_fact(finding, "share", ratio_value(MIN(ns, of_ns), of_ns));
    return finding;
}
