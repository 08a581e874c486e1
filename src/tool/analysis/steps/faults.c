/* Findings about what the engine's checks found wrong. */
#include "tool/analysis/steps/faults.h"

#include <inttypes.h>

#include "core/format/faults.h"
#include "tool/base/units.h"
#include "tool/tensors/whose.h"

const char *fault_words(const struct fault_event *fault)
{
    string_builder words = {0};
    append(&words, fault->message.size ? fault->message : fault->code);
    if (fault->detail.size > 0)
        append_format(&words, " (%s)", fault->detail.bytes);
    if (fault->cause.size > 0)
        append_format(&words, ": %s", fault->cause.bytes);
    return built(&words).bytes;
}

static const char *where(const struct fault_total *total)
{
    string_builder words = {0};
    enum step step = step_numbered(total->first.step);
    append_format(&words, "%s %s", step ? "In" : "Outside any", step ? step_name(step) : "step");
    if (total->first.layer >= 0)
        append_format(&words, " of layer %" PRId64, total->first.layer);
    if (total->place.token >= 0 && step != STEP_TOKENIZE)
        append_format(&words, ", at token %" PRId64, total->place.token);
    return words.items;
}

void fault_findings(const struct trace *trace, bool origin_is_named, struct result *result)
{
    vector_each (total, &trace->faults) {
        const struct fault_event *first = &total->first;
        if (origin_is_named &&
            (text_equal(first->code, text_of("nan")) || text_equal(first->code, text_of("inf"))))
            continue;
        const char *more =
            total->count > 1 ? format(" %s more followed.", show_count(total->count - 1)) : "";
        struct whose whose = {total->place.model, total->process, total->request};
        struct finding *finding = result_finding(
            result, first->is_warning ? SEVERITY_WARNING : SEVERITY_ERROR, first->code.bytes,
            format("%s: %s.%s%s", where(total), fault_words(first), whose_words(trace, whose),
                   more),
            fault_hint(first->code));
        enum step step = step_numbered(first->step);
        finding_fact(finding, "step", string_value(step ? step_name(step) : NULL));
        finding_fact(finding, "layer", count_value(first->layer));
        finding_fact(finding, "token",
                     count_value(step == STEP_TOKENIZE ? UNKNOWN : total->place.token));
        add_whose(finding, trace, whose);
        finding_fact(finding, "count", uint_value(total->count));
    }
}
