/* A suite's rows as a result. */
#include <math.h>

#include "tool/base/units.h"
#include "tool/driver/suite/folder.h"
#include "tool/driver/tables.h"

static struct value value_of(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_string(member)    ? string_value(json_string_value(member))
           : json_is_integer(member) ? int_value(json_integer_value(member))
           : json_is_boolean(member) ? bool_value(json_is_true(member))
                                     : finite_value(member_number(object, key));
}

/* Each cell is the member of its column's key, in the first of the objects that has one. */
static void add_members(struct table *table, const json_t *first, const json_t *second)
{
    struct value *cells = allocate(table->width, sizeof *cells);
    for (size_t i = 0; i < table->width; i++) {
        const char *key = table->columns[i].key;
        cells[i] = value_of(json_object_get(first, key) ? first : second, key);
    }
    table_add_cells(table, cells, table->width);
}

static void add_workloads(struct result *result, json_t *rows)
{
    static const struct table_column columns[] = {
        {"name", "workload"},
        {"status", "status"},
        {"lanes", "lanes", UNIT_LABEL},
        {"process_count", "runs", UNIT_COUNT},
        {"rows", "rows", UNIT_TALLY, true},
        {"sources"},
        {"parse_errors", "bad lines", UNIT_TALLY},
        {"max_allocated_bytes", "allocated", UNIT_BYTES, true},
        {"reduction"},
        {"reason", "not reduced, since", UNIT_LABEL, true},
        {"last_execution"},
        {0}};
    struct table *table = result_table(result, "workloads", "workloads", columns);
    document_each (row, rows) {
        string_builder lanes = {0};
        document_each (lane, json_object_get(row, "lanes"))
            append_format(&lanes, "%s%s", lanes.count ? "," : "",
                          text_of(json_string_value(lane)).bytes);
        json_t *reduction = json_object_get(row, "reduction");
        json_t *extra = json_pack("{s:s?, s:O, s:O?}", "lanes", lanes.items, "reduction",
                                  json_object_get(reduction, "status"), "reason",
                                  json_object_get(reduction, "reason"));
        json_object_update(extra, json_object_get(row, "ingestion"));
        add_members(table, extra, row);
    }
}

static void add_reductions(struct result *result, json_t *rows)
{
    measurements list = {0};
    document_each (row, rows) {
        json_t *metrics = json_object_get(json_object_get(row, "reduction"), "metrics");
        document_members (name, value, metrics) {
            sample values = values_in(json_object_get(row, "executions"), "metrics", name);
            *vector_push(&list) =
                (struct measured){member_text(row, "name"), name, summary_of(&values)};
        }
    }
    add_measurements(result, "workload", &list, true);
}

static void add_overheads(struct result *result, json_t *rows)
{
    static const struct table_column columns[] = {{"workload"}, {"lane"}, {"pairs"}, {"ratio"},
                                                  {"low"},      {"high"}, {0}};
    static const struct table_column shown_columns[] = {
        {"workload", "workload"},
        {"lane", "lane"},
        {"added", "wall time, with its 95% interval"},
        {"pairs", "pairs", UNIT_COUNT},
        {0}};
    struct table *table = result_table(result, "overhead", NULL, columns);
    struct table *people = result_table(result, NULL, "what each lane adds", shown_columns);
    document_each (row, rows) {
        document_each (lane, json_object_get(row, "overhead")) {
            json_t *extra =
                json_pack("{s:O, s:s?}", "workload", json_object_get(row, "name"), "added",
                          show_ratio(member_number(lane, "ratio"), member_number(lane, "low"),
                                     member_number(lane, "high")));
            add_members(table, extra, lane);
            add_members(people, extra, lane);
        }
    }
}

static void add_executions(struct result *result, json_t *rows)
{
    static const struct table_column columns[] = {
        {"workload"},     {"index"}, {"position"},  {"lane"},    {"control_for"}, {"status"},
        {"detail"},       {"pid"},   {"exit_code"}, {"wall_ns"}, {"path"},        {"rows"},
        {"parse_errors"}, {0}};
    struct table *table = result_table(result, "executions", NULL, columns);
    document_each (row, rows) {
        document_each (record, json_object_get(row, "executions"))
            add_members(table, record, json_object_get(record, "ingestion"));
    }
}

static struct finding *add_finding(struct result *result, enum severity severity, const char *code,
                                   const json_t *row, const char *message, const char *hint)
{
    struct finding *finding = result_finding(
        result, severity, code, format("%s: %s", member_text(row, "name"), message), hint);
    finding_fact(finding, "workload", value_of(row, "name"));
    return finding;
}

static void add_budgets(struct result *result, json_t *rows)
{
    static const struct table_column columns[] = {{"workload"}, {"budget"}, {"limit"}, {"value"},
                                                  {"source"},   {"met"},    {0}};
    static const struct table_column shown_columns[] = {{"workload", "workload"},
                                                        {"budget", "budget"},
                                                        {"shown_limit", "limit"},
                                                        {"shown_value", "measured"},
                                                        {"source", "in runs", UNIT_LABEL},
                                                        {"met", "met"},
                                                        {0}};
    struct table *table = result_table(result, "budgets", NULL, columns);
    struct table *people = result_table(result, NULL, "budgets", shown_columns);
    document_each (row, rows) {
        document_each (budget, json_object_get(row, "budgets")) {
            const char *key = member_text(budget, "budget");
            const char *limit =
                metric_show(member_text(budget, "metric"), member_number(budget, "limit"));
            const char *value =
                metric_show(member_text(budget, "metric"), member_number(budget, "value"));
            json_t *extra = json_pack("{s:O, s:s?, s:s?}", "workload", json_object_get(row, "name"),
                                      "shown_limit", limit, "shown_value", value);
            add_members(table, extra, budget);
            add_members(people, extra, budget);
            if (json_is_false(json_object_get(budget, "met")))
                add_finding(result, SEVERITY_ERROR, "over-budget", row,
                            format("%s is %s, and it measured %s.", key, limit, value), NULL);
            bool has_failed =
                !member_is(row, "status", CAPTURED) && !member_is(row, "status", TOOL_UNAVAILABLE);
            if (!value && !has_failed)
                add_finding(
                    result, SEVERITY_ERROR, "budget-unmeasured", row,
                    format("nothing measured the figure for %s.", key),
                    "Turn the trace lane on, or have the program print the figure as JSON.");
        }
    }
}

static const char *code_of(const char *status)
{
    char *code = format("%s", status);
    for (char *at = code; (at = strchr(at, '_'));)
        *at = '-';
    return code;
}

static bool is_alike(const json_t *a, const json_t *b)
{
    return json_equal(json_object_get(a, "status"), json_object_get(b, "status")) &&
           json_array_size(json_object_get(b, "faults")) == 0 &&
           (!member_is(a, "status", TOOL_UNAVAILABLE) ||
            json_equal(json_object_get(a, "lane"), json_object_get(b, "lane")));
}

/* One finding stands for all executions that failed alike. */
static void explain_failure(struct result *result, const struct folder *folder, json_t *row,
                            json_t *record)
{
    json_t *executions = json_object_get(row, "executions");
    json_t *first = NULL;
    uint64_t count = 0;
    document_each (other, executions) {
        first = !first && is_alike(record, other) ? other : first;
        count += is_alike(record, other);
    }
    if (first != record)
        return;
    bool lacks_tool = member_is(record, "status", TOOL_UNAVAILABLE);
    bool has_run = json_is_integer(json_object_get(record, "pid"));
    const char *hint =
        lacks_tool
            ? "Install the tool, or allow it: perf needs kernel.perf_event_paranoid at 2 or less."
        : has_run ? format("Its output is in %s.", in_folder(folder, execution_path(record)))
        : member_is(record, "detail", NOT_RUN) ? "The same `sonde suite` command resumes the run."
                                               : NULL;
    const char *lane =
        lacks_tool ? format("no %s lane: ", text_of(member_text(record, "lane")).bytes) : "";
    struct finding *finding = add_finding(
        result, lacks_tool ? SEVERITY_WARNING : SEVERITY_ERROR,
        code_of(member_text(record, "status")), row,
        format("%s%s (%s of %s)", lane, text_of(member_text(record, "detail")).bytes,
               show_count(count), show_plural(json_array_size(executions), "execution")),
        hint);
    finding_fact(finding, "index", value_of(record, "index"));
    finding_fact(finding, "count", uint_value(count));
}

static void explain_workload(struct result *result, const struct folder *folder, json_t *row)
{
    bool has_shown_bad_line = false;
    document_each (record, json_object_get(row, "executions")) {
        json_t *faults = json_object_get(record, "faults");
        document_each (fault, faults) {
            struct finding *finding = add_finding(
                result, SEVERITY_ERROR,
                format("%s-%s", member_text(fault, "artifact"), member_text(fault, "fault")), row,
                format("%s is %s.", member_text(fault, "path"), member_text(fault, "fault")), NULL);
            finding_fact(finding, "index", value_of(record, "index"));
            finding_fact(finding, "path", value_of(fault, "path"));
        }
        if (json_array_size(faults) == 0 && !member_is(record, "status", CAPTURED))
            explain_failure(result, folder, row, record);
        json_t *bad =
            json_array_get(json_object_get(json_object_get(record, "ingestion"), "errors"), 0);
        if (bad && !has_shown_bad_line)
            add_finding(
                result, SEVERITY_NOTE, "parse-errors", row,
                format("%s could not be read. The first is line %.0f of %s/%s: %s",
                       show_plural(value_of(json_object_get(row, "ingestion"), "parse_errors").u,
                                   "line"),
                       member_number(bad, "line"), execution_path(record),
                       text_of(member_text(bad, "source")).bytes,
                       text_of(member_text(bad, "message")).bytes),
                NULL);
        has_shown_bad_line |= bad != NULL;
    }
}

static void introduce(struct result *result, const struct folder *folder, json_t *rows)
{
    json_t *host = json_object_get(folder->manifest, "host");
    json_t *ingestion = json_object();
    uint64_t processes = 0;
    uint64_t captured = 0;
    document_each (row, rows) {
        ingestion_add(ingestion, json_object_get(row, "ingestion"));
        processes += value_of(row, "process_count").u;
        captured += member_is(row, "status", CAPTURED);
    }
    for (const char *const *key = (const char *[]){"run_id", "seed", "finished", NULL}; *key; key++)
        result_fact(result, *key, value_of(folder->manifest, *key));
    result_fact(result, "workloads", uint_value(json_array_size(rows)));
    result_fact(result, "captured", uint_value(captured));
    result_fact(result, "process_count", uint_value(processes));
    document_members (key, value, ingestion)
        result_fact(result, key, value_of(ingestion, key));
    result_headline(result, folder->path,
                    format("%s of %s captured", show_count(captured),
                           show_plural(json_array_size(rows), "workload")),
                    show_plural(processes, "run"));
    result_headline(result, member_text(folder->manifest, "run_id"), member_text(host, "name"),
                    member_text(host, "cpu"));
}

struct result *result_of_rows(const struct folder *folder, json_t *rows)
{
    struct result *result = NEW(struct result);
    introduce(result, folder, rows);
    document_each (row, rows)
        explain_workload(result, folder, row);
    add_workloads(result, rows);
    add_reductions(result, rows);
    add_overheads(result, rows);
    add_budgets(result, rows);
    add_executions(result, rows);
    result_sort_findings(result);
    const char *failure =
        result_has(result, SEVERITY_ERROR) ? result->findings.items[0].message : NULL;
    result_fact(result, "first_failure", string_value(failure));
    result->closing =
        failure && result->findings.count > 1 ? format("failed first: %s", failure) : NULL;
    return result;
}

struct result *suite_report(const char *path)
{
    struct folder folder = folder_open(path);
    return result_of_rows(&folder, review_all(&folder));
}
