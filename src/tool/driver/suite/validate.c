/* Opens what an execution left. A file is missing, empty, cut or corrupt, or else it is fine. */
#include "tool/base/files.h"
#include "tool/driver/suite/folder.h"
#include "tool/model/trace.h"

json_t *blank_record(json_t *planned)
{
    json_t *record = json_deep_copy(planned);
    json_object_update_new(
        record, json_pack("{s:s, s:s, s:s, s:n, s:n, s:n, s:n, s:n, s:n, s:n, s:n, s:{}}", "path",
                          execution_path(planned), "status", INCOMPLETE, "detail", NOT_RUN, "pid",
                          "exit_code", "signal", "timed_out", METRIC_WALL, "metrics", "facts",
                          "ingestion", "artifacts"));
    return record;
}

struct inspection {
    const char *path;
    const char *fault;
};

static void read_trace(void *context)
{
    struct inspection *inspection = context;
    struct trace *trace = trace_new(inspection->path);
    trace_read(trace);
    inspection->fault = !trace->file.has_end ? "cut" : trace_is_damaged(trace) ? "corrupt" : NULL;
}

static const char *trace_fault(const char *path)
{
    struct inspection inspection = {path};
    return job_run(read_trace, &inspection, &(struct failure){0}) ? inspection.fault : "corrupt";
}

/* Gives the object in the file, if there is no fault. */
static const char *json_fault(const char *path, json_t **object)
{
    if (file_size(path) == 0)
        return "empty";
    json_error_t error;
    *object = json_load_file(path, JSON_ALLOW_NUL, &error);
    if (json_is_object(*object))
        return NULL;
    return !*object && error.position >= file_size(path) &&
                   json_error_code(&error) == json_error_premature_end_of_input
               ? "cut"
               : "corrupt";
}

static const char *summary_fault(const char *path)
{
    json_t *summary = NULL;
    const char *fault = json_fault(path, &summary);
    json_decref(summary);
    return fault;
}

struct artifact {
    const char *kind;
    const char *name;
    const char *(*open)(const char *path); /* NULL if it has no structure to check */
    bool may_be_empty;
};

/* `listed` has the size and the hash that it had when the execution ended. */
static const char *fault_of(const char *path, const struct artifact *artifact, const json_t *listed)
{
    int64_t size = file_size(path);
    if (size < 0)
        return "missing";
    if (size == 0 && (!artifact->may_be_empty || member_number(listed, "bytes") > 0))
        return "empty";
    if ((double)size < member_number(listed, "bytes"))
        return "cut";
    if (member_text(listed, "hash") && !member_is(listed, "hash", file_hash(path)))
        return "corrupt";
    return artifact->open ? artifact->open(path) : NULL;
}

static void add_fault(json_t *record, const char *kind, const char *path, const char *fault)
{
    json_t *faults = json_object_get(record, "faults");
    if (json_array_size(faults) == 0) {
        member_set(record, "status", json_string(INCOMPLETE));
        member_set(record, "detail", json_sprintf("%s is %s", path, fault));
    }
    json_array_append_new(
        faults, json_pack("{s:s, s:s, s:s}", "artifact", kind, "path", path, "fault", fault));
}

static void check_artifacts(const struct folder *folder, json_t *record)
{
    const struct lane *lane = lane_named(member_text(record, "lane"));
    const char *capture = lane ? lane->file : NULL;
    const struct artifact artifacts[] = {
        lane && lane->tool ? (struct artifact){"capture", capture}
                           : (struct artifact){"trace", capture, trace_fault},
        {"summary", lane ? SUMMARY_FILE : NULL, summary_fault},
        {"rows", "rows.jsonl", NULL, true},
    };
    for (const struct artifact *artifact = artifacts; artifact < artifacts + COUNT_OF(artifacts);
         artifact++) {
        if (!artifact->name)
            continue;
        const char *path = format("%s/%s", execution_path(record), artifact->name);
        const char *fault =
            fault_of(in_folder(folder, path), artifact,
                     json_object_get(json_object_get(record, "artifacts"), artifact->kind));
        if (fault)
            add_fault(record, artifact->kind, path, fault);
    }
}

json_t *validate(const struct folder *folder, json_t *planned)
{
    const char *path = format("%s/" RECORD_FILE, execution_path(planned));
    json_t *record = blank_record(planned);
    member_set(record, "faults", json_array());
    if (file_size(in_folder(folder, path)) < 0) {
        if (json_is_true(json_object_get(folder->manifest, "finished")))
            add_fault(record, "record", path, "missing");
        return record;
    }
    json_t *stored = NULL;
    const char *fault = json_fault(in_folder(folder, path), &stored);
    if (fault || !member_text(stored, "status")) {
        add_fault(record, "record", path, fault ? fault : "corrupt");
        return record;
    }
    json_object_del(stored, "faults");
    json_object_update(record, stored);
    json_object_update(record, planned);
    /* A program that failed has its own error, and may have left anything. */
    if (json_is_integer(json_object_get(record, "pid")) &&
        (member_is(record, "status", CAPTURED) || member_is(record, "status", INCOMPLETE)))
        check_artifacts(folder, record);
    return record;
}
