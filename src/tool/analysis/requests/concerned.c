/* Keeps the count, the cost and the worst of a finding's requests. */
#include "tool/analysis/requests/concerned.h"

bool concerned_add(struct concerned *concerned, const struct request *request, uint64_t cost)
{
    bool is_worst = concerned->count++ == 0 || cost > concerned->worst_cost;
    concerned->cost += cost;
    if (is_worst) {
        concerned->worst_cost = cost;
        concerned->worst = *request;
    }
    return is_worst;
}

struct finding *concerned_finding(const struct analysis *analysis,
                                  const struct concerned *concerned, const char *code,
                                  const char *message, const char *hint)
{
    struct finding *finding =
        result_finding(analysis->result, SEVERITY_WARNING, code, message, hint);
    finding_fact(finding, "requests", uint_value(concerned->count));
    finding_fact(finding, "request", uint_value(concerned->worst.number));
    finding_fact(finding, "model",
                 string_value(trace_model(analysis->trace, concerned->worst.place.model)->label));
    return finding;
}
