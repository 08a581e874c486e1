/* What the stages of a comparison share. */
#include "tool/diff/comparison.h"

struct finding *add_divergence(struct comparison *comparison, const char *message, const char *hint)
{
    worsen(comparison, VERDICT_DIVERGED);
    if (comparison->has_divergence)
        return NULL;
    comparison->has_divergence = true;
    return result_finding(comparison->result, SEVERITY_ERROR, "divergence", message, hint);
}
