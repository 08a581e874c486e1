/* What `sonde check` shows: the findings alone, and how much lies behind them. */
#include "tool/analysis/report/views.h"
#include "tool/base/units.h"

static void finish(const struct analysis *analysis, void *state)
{
    static const struct table_column columns[] = {
        {"code"}, {"severity"}, {"message"}, {"hint"}, {0}};
    struct result *result = analysis->result;
    trace_require_selected(analysis->trace);
    uint64_t rows = result_get(result, "tensor_rows").u;
    if (rows == 0 && analysis->trace->events > 0)
        result_finding(
            result, SEVERITY_NOTE, "no-tensors",
            "This trace holds no tensors, so a NaN inside the model may go unseen.",
            analysis->trace->weights.count > 0
                ? "No node was computed that fits --only, --layer and --positions. `sonde "
                  "report --view ops` has their names."
                : "Record with `sonde record --tensors -- COMMAND`.");
    result->headlines.count = MIN(result->headlines.count, 1);
    result_sort_findings(result);

    uint64_t counts[SEVERITY_NOTE + 1] = {0};
    struct table *table = result_table(result, "findings", NULL, columns);
    vector_each (finding, &result->findings) {
        counts[finding->severity]++;
        table_add(table, string_value(finding->code),
                  string_value(severity_name(finding->severity)), string_value(finding->message),
                  string_value(finding->hint));
    }
    result->closing = format("%s, %s%s", show_plural(counts[SEVERITY_ERROR], "error"),
                             show_plural(counts[SEVERITY_WARNING], "warning"),
                             rows ? format(" in %s of values and %s", show_plural(rows, "row"),
                                           show_plural(analysis->trace->weights.count, "weight"))
                                  : "");
}

const struct view check_view = {.name = "check", .finish = finish};
