/* What all views share. */
#include "tool/analysis/analysis.h"

static const char IMPORT_HINT[] =
    "It is an import. Only the categories of PyTorch and ONNX Runtime become operations and "
    "kernels; `--view spans` has all other events (docs/exports.md).";

void explain_empty(const struct analysis *analysis, const char *what, const char *hint)
{
    if (analysis->trace->events == 0 || trace_selection_problem(analysis->trace))
        return; /* those have their own findings */
    if (query_filters(analysis->query))
        result_finding(analysis->result, SEVERITY_NOTE, "no-match",
                       format("No %s match the filters.", what),
                       "Widen them. Tokens and layers count from 0, and token 0 is the prefill's.");
    else
        result_finding(analysis->result, SEVERITY_NOTE, "no-data",
                       format("This trace holds no %s.", what),
                       analysis->trace->file.is_import ? IMPORT_HINT : hint);
}
