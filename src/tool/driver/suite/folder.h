/* A suite's folder, and what the parts of the suite share. docs/suites.md describes its files. */
#ifndef TOOL_DRIVER_SUITE_FOLDER_H
#define TOOL_DRIVER_SUITE_FOLDER_H

#include "tool/driver/metrics.h"
#include "tool/driver/suite/lanes.h"
#include "tool/driver/suite/suite.h"
#include "tool/stats/sample.h"

enum {
    SUITE_SCHEMA = 1
};

#define MANIFEST_FILE "manifest.json"
#define RESULTS_FILE "results.jsonl"
#define RECORD_FILE "execution.json"
#define SUMMARY_FILE "summary.json"

#define CAPTURED "captured"
#define INCOMPLETE "incomplete"
#define TOOL_UNAVAILABLE "tool_unavailable"
#define NOT_RUN "it has not run" /* a detail */

struct folder {
    const char *path;
    json_t *manifest;
};

/* Fails unless it has a manifest that this version can read. */
struct folder folder_open(const char *path);

/* Paths in the files are relative to the folder. */
const char *in_folder(const struct folder *folder, const char *path);
const char *workload_path(const char *name);

/* `planned` is an item of the manifest's `order`. */
const char *execution_path(const json_t *planned);

/* The items of `order` for one workload. */
json_t *planned_for(const struct folder *folder, const json_t *workload);

static inline bool member_is(const json_t *object, const char *key, const char *wanted)
{
    const char *text = member_text(object, key);
    return text && wanted && strcmp(text, wanted) == 0;
}

/* plan.c */

/* The chosen workloads, as the flags change them. */
json_t *workloads_for(const struct suite_options *options);
const char *plan_hash(const struct suite_options *options, json_t *workloads);
json_t *probe_tools(json_t *workloads);
json_t *manifest_new(const struct suite_options *options, json_t *workloads, json_t *tools);

/* Why a lane cannot run for a workload of the manifest, or NULL. */
const char *tool_problem(json_t *tools, json_t *workload, const char *lane);

/* ingest.c */

/* Summarises the capture, turns it and the output into rows, and completes the record. */
void ingest(const struct folder *folder, json_t *record, const struct capture *capture,
            struct ending ending);

/* `total` may begin empty. */
void ingestion_add(json_t *total, const json_t *part);

/* validate.c */

/* The record of an execution that has not run. */
json_t *blank_record(json_t *planned);

/* The execution's record, with the `faults` of its files and a status that heeds them. */
json_t *validate(const struct folder *folder, json_t *planned);

/* review.c */

/* A row of results.jsonl. */
json_t *review(const struct folder *folder, json_t *workload);
json_t *review_all(const struct folder *folder);

/* A metric's value in each execution that has it, or a fact of their traces. */
sample values_in(json_t *executions, const char *group, const char *metric);

/* budgets.c */
json_t *judge_budgets(json_t *budgets, json_t *executions);

/* report.c */
struct result *result_of_rows(const struct folder *folder, json_t *rows);

#endif
