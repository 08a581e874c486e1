/* What the stages of a comparison share. */
#include "tool/diff/comparison.h"

#include "tool/tensors/whose.h"

struct finding *add_divergence(struct comparison *comparison, const char *message, const char *hint)
{
    worsen(comparison, VERDICT_DIVERGED);
    if (comparison->has_divergence)
        return NULL;
    comparison->has_divergence = true;
    return result_finding(comparison->result, SEVERITY_ERROR, "divergence", message, hint);
}

void add_request_evidence(const struct comparison *comparison, struct finding *finding,
                          size_t request)
{
    const struct run *a = comparison->a;
    struct whose whose = {a->model->id, {.rank = UNKNOWN}, UNKNOWN};
    if (request < a->requests->all.count)
        whose =
            (struct whose){a->model->id, a->requests->all.items[request].process, (int64_t)request};
    finding->message = format("%s%s", finding->message, whose_words(a->trace, whose));
    add_whose(finding, a->trace, whose);
}
