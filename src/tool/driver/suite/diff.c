/* Compares two suite runs. */
#include "tool/driver/suite/folder.h"
#include "tool/driver/tables.h"

static json_t *named(json_t *list, const char *name)
{
    document_each (item, list) {
        if (member_is(item, "name", name))
            return item;
    }
    return NULL;
}

static json_t *reduced_metrics(json_t *row)
{
    return json_object_get(json_object_get(row, "reduction"), "metrics");
}

/* CPU time and memory are shown. Speed is what is judged, as in `bench`. */
static enum direction judged_direction(const char *metric)
{
    return metric_is_speed(metric) && strcmp(metric, METRIC_CPU) != 0 ? metric_direction(metric)
                                                                      : DIRECTION_UNKNOWN;
}

static void compare_rows(comparisons *list, json_t *a, json_t *b)
{
    json_t *metrics = reduced_metrics(a);
    document_members (name, value, metrics) {
        sample before = values_in(json_object_get(a, "executions"), "metrics", name);
        sample after = values_in(json_object_get(b, "executions"), "metrics", name);
        if (sample_is_positive(&before) && sample_is_positive(&after))
            *vector_push(list) =
                (struct compared){member_text(a, "name"),           name,
                                  summary_of(&before).median,       summary_of(&after).median,
                                  ratio_of_groups(&before, &after), judged_direction(name)};
    }
}

/* Returns whether the row can be compared. */
static bool vet(struct result *result, const char *name, const char *side, json_t *row)
{
    if (reduced_metrics(row))
        return true;
    bool has_failed =
        row && !member_is(row, "status", CAPTURED) && !member_is(row, "status", TOOL_UNAVAILABLE);
    const char *why = !row         ? "there is no such workload"
                      : has_failed ? member_text(row, "detail")
                                   : member_text(json_object_get(row, "reduction"), "reason");
    struct finding *finding = result_finding(
        result,
        !has_failed      ? SEVERITY_NOTE
        : side[0] == 'B' ? SEVERITY_ERROR
                         : SEVERITY_WARNING,
        "not-compared", format("%s is not compared. In %s, %s.", name, side, text_of(why).bytes),
        NULL);
    finding_fact(finding, "workload", string_value(name));
    return false;
}

static void note_differences(struct result *result, const struct folder *a, const struct folder *b)
{
    for (const char *const *key = (const char *[]){"cpu", "cpus", "kernel", NULL}; *key; key++) {
        json_t *own[] = {json_object_get(json_object_get(a->manifest, "host"), *key),
                         json_object_get(json_object_get(b->manifest, "host"), *key)};
        if (own[0] && own[1] && !json_equal(own[0], own[1]))
            result_finding(result, SEVERITY_WARNING, "other-host",
                           format("The hosts differ in %s: %s in A, and %s in B.", *key,
                                  json_dumps(own[0], JSON_ENCODE_ANY),
                                  json_dumps(own[1], JSON_ENCODE_ANY)),
                           NULL);
    }
    document_each (workload, json_object_get(a->manifest, "workloads")) {
        const char *name = member_text(workload, "name");
        json_t *other = named(json_object_get(b->manifest, "workloads"), name);
        if (other && !member_is(other, "command", member_text(workload, "command")))
            result_finding(result, SEVERITY_NOTE, "other-command",
                           format("%s has another command in B.", name), NULL);
    }
}

/* A regression if there is any; else the first. */
static const struct compared *most_telling(const comparisons *list)
{
    const struct compared *first = NULL;
    vector_each (item, list) {
        if (item->direction && strcmp(verdict_of(item), "slower") == 0)
            return item;
        first = !first && item->direction ? item : first;
    }
    return first;
}

struct result *suite_diff(const char *a, const char *b, double margin)
{
    struct folder folders[] = {folder_open(a), folder_open(b)};
    json_t *rows[] = {review_all(&folders[0]), review_all(&folders[1])};
    struct result *result = NEW(struct result);
    result_headline(result, format("A  %s", a), member_text(folders[0].manifest, "run_id"));
    result_headline(result, format("B  %s", b), member_text(folders[1].manifest, "run_id"));
    result_finding(
        result, SEVERITY_WARNING, "not-interleaved",
        "The two runs were not interleaved, so a drift of the machine between them looks "
        "like a change, and the intervals do not allow for that.",
        "Confirm a verdict with `sonde bench 'COMMAND A' 'COMMAND B'`.");
    comparisons list = {0};
    document_each (row, rows[0]) {
        const char *name = member_text(row, "name");
        json_t *other = named(rows[1], name);
        if (vet(result, name, "B", other) && vet(result, name, "A", row))
            compare_rows(&list, row, other);
    }
    document_each (row, rows[1]) {
        if (!named(rows[0], member_text(row, "name")))
            vet(result, member_text(row, "name"), "A", NULL);
    }
    note_differences(result, &folders[0], &folders[1]);
    add_comparisons(result, "workload", &list, margin);
    const struct compared *telling = most_telling(&list);
    add_verdict_facts(result, telling, margin);
    result_fact(result, "workload", string_value(telling ? telling->subject : NULL));
    if (!telling)
        result_finding(result, SEVERITY_ERROR, "no-metric", "No workload has results in both runs.",
                       "Only benchmarks that run directly, with no lane on, have any.");
    result_sort_findings(result);
    return result;
}
