/* A workload's row of results, from its executions. */
#include <math.h>

#include "tool/driver/suite/folder.h"
#include "tool/driver/tables.h"

sample values_in(json_t *executions, const char *group, const char *metric)
{
    sample values = {0};
    document_each (record, executions) {
        double value = member_number(json_object_get(record, group), metric);
        if (isfinite(value))
            *vector_push(&values) = value;
    }
    return values;
}

/* Instrumented times never pass as results, and nor do those of the runs that happened to work. */
static const char *why_not_reduced(json_t *workload, bool has_all)
{
    if (!member_is(workload, "surface", "benchmark"))
        return "it is a profile, not a benchmark";
    if (!json_is_true(json_object_get(workload, "direct")))
        return "it runs through a wrapper, whose own time would count";
    if (json_array_size(json_object_get(workload, "lanes")) > 0)
        return "a lane is on, so its times are instrumented";
    return has_all ? NULL : "not every execution succeeded";
}

static json_t *reduce(json_t *workload, json_t *executions, json_int_t processes, bool has_all)
{
    const char *reason = why_not_reduced(workload, has_all);
    if (reason)
        return json_pack("{s:s, s:s, s:I}", "status", "not_applicable", "reason", reason,
                         "process_count", processes);
    json_t *metrics = json_object();
    document_each (record, executions) {
        json_t *own = json_object_get(record, "metrics");
        document_members (name, value, own) {
            if (json_object_get(metrics, name))
                continue;
            sample values = values_in(executions, "metrics", name);
            struct summary summary = summary_of(&values);
            member_set(
                metrics, name,
                json_pack("{s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "count",
                          (json_int_t)summary.count, "median", document_number(summary.median),
                          "mad", document_number(summary.mad), "min", document_number(summary.min),
                          "max", document_number(summary.max), "low", document_number(summary.low),
                          "high", document_number(summary.high), "confidence",
                          document_number(summary.confidence)));
        }
    }
    return json_pack("{s:s, s:I, s:o}", "status", "reduced", "process_count", processes, "metrics",
                     metrics);
}

/* A control is next to the run that it is for. */
static json_t *overhead_of(const char *lane, json_t *executions)
{
    sample clean = {0};
    sample instrumented = {0};
    for (size_t i = 0; i + 1 < json_array_size(executions); i++) {
        json_t *pair[] = {json_array_get(executions, i), json_array_get(executions, i + 1)};
        size_t control = member_is(pair[1], "control_for", lane);
        bool is_pair = member_is(pair[control], "control_for", lane) &&
                       member_is(pair[!control], "lane", lane) &&
                       member_number(pair[0], "round") == member_number(pair[1], "round");
        if (is_pair && member_is(pair[0], "status", CAPTURED) &&
            member_is(pair[1], "status", CAPTURED)) {
            *vector_push(&clean) = member_number(pair[control], METRIC_WALL);
            *vector_push(&instrumented) = member_number(pair[!control], METRIC_WALL);
        }
    }
    if (!sample_is_positive(&clean) || !sample_is_positive(&instrumented))
        return NULL;
    struct ratio ratio = ratio_of_pairs(&clean, &instrumented);
    return json_pack("{s:s, s:I, s:o, s:o, s:o}", "lane", lane, "pairs", (json_int_t)ratio.count,
                     "ratio", document_number(ratio.estimate), "low", document_number(ratio.low),
                     "high", document_number(ratio.high));
}

/* The first failure; or else the first that lacked its tool. NULL if all were captured. */
static json_t *most_telling(json_t *executions)
{
    json_t *unavailable = NULL;
    document_each (record, executions) {
        if (member_is(record, "status", TOOL_UNAVAILABLE))
            unavailable = unavailable ? unavailable : record;
        else if (!member_is(record, "status", CAPTURED))
            return record;
    }
    return unavailable;
}

json_t *review(const struct folder *folder, json_t *workload)
{
    json_t *executions = json_array();
    json_t *ingestion = json_object();
    json_t *last = NULL;
    json_int_t processes = 0;
    ingestion_add(ingestion, NULL);
    document_each (planned, planned_for(folder, workload)) {
        json_t *record = validate(folder, planned);
        json_array_append_new(executions, record);
        ingestion_add(ingestion, json_object_get(record, "ingestion"));
        if (json_is_integer(json_object_get(record, "pid"))) {
            processes++;
            last = json_object_get(record, "path");
        }
    }
    json_t *overheads = json_array();
    document_each (lane, json_object_get(workload, "lanes"))
        json_array_append_new(overheads, overhead_of(json_string_value(lane), executions));
    json_t *telling = most_telling(executions);
    return json_pack("{s:O, s:s, s:O?, s:O?, s:I, s:o, s:o, s:o, s:o, s:O?, s:o}", "name",
                     json_object_get(workload, "name"), "status",
                     telling ? member_text(telling, "status") : CAPTURED, "detail",
                     json_object_get(telling, "detail"), "lanes",
                     json_object_get(workload, "lanes"), "process_count", processes, "reduction",
                     reduce(workload, executions, processes, !telling), "overhead", overheads,
                     "budgets", judge_budgets(json_object_get(workload, "budgets"), executions),
                     "ingestion", ingestion, "last_execution", last, "executions", executions);
}

json_t *review_all(const struct folder *folder)
{
    json_t *rows = json_array();
    document_each (workload, json_object_get(folder->manifest, "workloads"))
        json_array_append_new(rows, review(folder, workload));
    return rows;
}
