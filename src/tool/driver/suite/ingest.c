/* Turns what an execution left into rows, and lists its files. */
#include <math.h>

#include "tool/base/files.h"
#include "tool/driver/suite/folder.h"

/* Ours, and Google Benchmark's. */
static const char *const allocated_bytes_keys[] = {"allocated_bytes", "total_allocated_bytes"};

/* What budgets and the report go by. The summary has the rest. */
static const char *const facts_kept[] = {"tokens_per_s",        "ttft_ns",         "token_p99_ns",
                                         "peak_resident_bytes", "allocated_bytes", "dropped"};

void ingestion_add(json_t *total, const json_t *part)
{
    static const char *const counts[] = {"rows", "sources", "parse_errors"};
    static const char largest[] = "max_allocated_bytes";
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        member_set(total, counts[i],
                   document_number(fmax(member_number(total, counts[i]), 0) +
                                   fmax(member_number(part, counts[i]), 0)));
    member_set(total, largest,
               document_number(fmax(member_number(total, largest), member_number(part, largest))));
}

static json_t *count_rows(const struct rows *rows)
{
    json_t *sources = json_object();
    double largest = NAN;
    document_each (row, rows->rows) {
        member_set(sources, member_text(row, "source"), json_true());
        for (size_t i = 0; i < COUNT_OF(allocated_bytes_keys); i++)
            largest = fmax(largest,
                           member_number(json_object_get(row, "figures"), allocated_bytes_keys[i]));
    }
    document_each (error, rows->errors)
        member_set(sources, member_text(error, "source"), json_true());
    return json_pack("{s:I, s:I, s:I, s:o, s:O}", "rows", (json_int_t)json_array_size(rows->rows),
                     "sources", (json_int_t)json_object_size(sources), "parse_errors",
                     (json_int_t)rows->error_count, "max_allocated_bytes", document_number(largest),
                     "errors", rows->errors);
}

static json_t *summarize(void *context)
{
    const struct capture *capture = context;
    struct rows rows = rows_new();
    rows.source = capture->lane->file;
    json_t *facts = capture->lane->summarize(capture, &rows);
    json_t *kept = facts ? json_object() : NULL;
    for (size_t i = 0; kept && i < COUNT_OF(facts_kept); i++)
        member_set(kept, facts_kept[i], json_incref(json_object_get(facts, facts_kept[i])));
    return json_pack("{s:o, s:o, s:I, s:o?}", "rows", rows.rows, "errors", rows.errors,
                     "error_count", (json_int_t)rows.error_count, "facts", kept);
}

static void ingest_capture(json_t *record, const struct capture *capture, struct rows *rows)
{
    struct failure failure;
    json_t *own = document_from_job(summarize, (void *)capture, &failure);
    const char *problem = own ? NULL : format("no summary could be made: %s", failure.message);
    json_t *facts = json_object_get(own, "facts");
    if (member_number(facts, "dropped") > 0 && capture->lane != &causal_lane)
        problem = "the recorder dropped events";
    if (problem && member_is(record, "status", CAPTURED)) {
        member_set(record, "status", json_string(INCOMPLETE));
        member_set(record, "detail", document_text(problem));
    }
    member_set(record, "facts", facts);
    json_array_extend(rows->rows, json_object_get(own, "rows"));
    json_array_extend(rows->errors, json_object_get(own, "errors"));
    rows->error_count += (uint64_t)json_integer_value(json_object_get(own, "error_count"));
}

static void list_artifact(const struct folder *folder, json_t *record, const char *kind,
                          const char *name)
{
    const char *path = format("%s/%s", execution_path(record), name);
    int64_t size = file_size(in_folder(folder, path));
    member_set(json_object_get(record, "artifacts"), kind,
               json_pack("{s:s, s:o?, s:s?}", "path", path, "bytes",
                         size < 0 ? NULL : json_integer(size), "hash",
                         file_hash(in_folder(folder, path))));
}

void ingest(const struct folder *folder, json_t *record, const struct capture *capture,
            struct ending ending)
{
    const char *own = in_folder(folder, execution_path(record));
    const char *out = format("%s/stdout", own);
    struct rows rows = rows_new();
    if (file_size(out) > 0)
        rows_read_output(&rows, out);
    if (member_is(record, "status", CAPTURED))
        member_set(record, "metrics", metrics_of_run(ending, rows_metrics(&rows)));
    if (capture->lane)
        ingest_capture(record, capture, &rows);
    member_set(record, "ingestion", count_rows(&rows));
    folder_make(own);
    document_save_lines(format("%s/rows.jsonl", own), rows.rows);

    if (capture->lane) {
        list_artifact(folder, record, capture->lane->tool ? "capture" : "trace",
                      capture->lane->file);
        list_artifact(folder, record, "summary", SUMMARY_FILE);
    }
    list_artifact(folder, record, "rows", "rows.jsonl");
    list_artifact(folder, record, "stdout", "stdout");
    list_artifact(folder, record, "stderr", "stderr");
}
