/* Carries out a manifest. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/file.h>
#include <unistd.h>

#include "tool/base/environment.h"
#include "tool/base/files.h"
#include "tool/base/units.h"
#include "tool/doctor/program.h"
#include "tool/driver/suite/folder.h"
#include "tool/render/progress.h"

struct runner {
    struct folder folder; /* by its absolute path */
    json_t *tools;
    const char *home; /* the suite file's folder */
    struct progress *progress;
};

/* One workload's turn. */
struct turn {
    const struct runner *runner;
    json_t *workload;  /* as the file has it */
    json_t *described; /* and the manifest */
    struct spawn spawn;
    environment variables;
    const char *status; /* of a failure that stops all its executions, or NULL */
    const char *detail;
    json_t *planned; /* the execution at hand */
};

static void save_manifest(const struct folder *folder)
{
    document_save(in_folder(folder, MANIFEST_FILE), folder->manifest);
}

static words command_words(const char *line)
{
    words list = {0};
    return !needs_shell(line) && words_split(line, &list) ? list : words_for_shell(line);
}

/* Returns what went wrong, or NULL. `line` may be NULL. */
static const char *run_stage(const struct turn *turn, const char *stage, const char *line,
                             const char *folder)
{
    if (!line || spawn_interruption())
        return NULL;
    struct spawn spawn = turn->spawn;
    spawn.words = command_words(line);
    spawn.out = spawn.err = in_folder(&turn->runner->folder, format("%s/%s.log", folder, stage));
    progress_show(turn->runner->progress,
                  format("%s: %s", member_text(turn->workload, "name"), stage));
    struct ending ending = spawn_run(&spawn);
    return ending_is_good(ending) ? NULL : format("%s %s", stage, ending_in_words(&spawn, ending));
}

static void try_stage(struct turn *turn, const char *stage, const char *key)
{
    if (turn->status)
        return;
    turn->detail = run_stage(turn, stage, member_text(turn->workload, key),
                             workload_path(member_text(turn->workload, "name")));
    turn->status = turn->detail ? format("%s_failed", stage) : NULL;
}

/* After the set-up, which may have built it. What a shell would start is not known. */
static void identify_binary(struct turn *turn)
{
    const char *line = member_text(turn->workload, "command");
    words list = {0};
    if (turn->status || spawn_interruption() || !words_split(line, &list))
        return;
    const char *path =
        find_command(list.items[0], environment_get(&turn->variables, "PATH"), turn->spawn.folder);
    if (!path && !needs_shell(line)) {
        turn->status = "missing_binary";
        turn->detail = format("there is no program %s", list.items[0]);
    }
    if (!path)
        return;
    const char *hash = file_hash(path);
    json_t *earlier = json_object_get(turn->described, "binary");
    if (member_text(earlier, "hash") && !member_is(earlier, "hash", hash)) {
        turn->status = INCOMPLETE;
        turn->detail = format("%s has changed since the earlier executions", list.items[0]);
        return;
    }
    member_set(turn->described, "binary",
               json_pack("{s:o, s:s?}", "path",
                         document_text(strchr(list.items[0], '/') ? list.items[0] : path), "hash",
                         hash));
    save_manifest(&turn->runner->folder);
}

static void get_ready(struct turn *turn)
{
    if (!is_folder(turn->spawn.folder)) {
        turn->status = "setup_failed";
        turn->detail = format("there is no folder %s", turn->spawn.folder);
    }
    try_stage(turn, "setup", "setup");
    try_stage(turn, "prepare", "prepare");
    identify_binary(turn);
    for (int i = 0; i < member_number(turn->workload, "warmup"); i++) {
        try_stage(turn, "reset", "reset");
        try_stage(turn, "warmup", "command");
    }
}

static void set_status(json_t *record, const char *status, const char *detail)
{
    member_set(record, "status", json_string(status));
    member_set(record, "detail", document_text(detail));
}

static void run_program(const struct turn *turn, json_t *record, const char *folder)
{
    const struct lane *lane = lane_named(member_text(record, "lane"));
    struct capture capture = {
        lane, turn->described, (size_t)json_integer_value(json_object_get(record, "pass")),
        lane ? format("%s/%s", folder, lane->file) : NULL, format("%s/" SUMMARY_FILE, folder)};
    struct spawn spawn = turn->spawn;
    spawn.out = format("%s/stdout", folder);
    spawn.err = format("%s/stderr", folder);
    if (lane)
        lane->wrap(&capture, &spawn.words);
    words_extend(&spawn.words, command_words(member_text(turn->workload, "command")).items);
    struct ending ending = spawn_run(&spawn);
    /* 127 is how a shell and `sonde record` say that they found no such program. */
    bool is_missing = ending.start_error == ENOENT ||
                      (ending.status == 127 && !ending.timed_out &&
                       !member_text(json_object_get(turn->described, "binary"), "hash"));
    if (!ending_is_good(ending))
        set_status(record, is_missing ? "missing_binary" : "program_failed",
                   format("the program %s", ending_in_words(&spawn, ending)));
    if (ending.start_error || spawn_interruption())
        return;
    json_object_update_new(record, json_pack("{s:i, s:i, s:o?, s:b, s:I}", "pid", ending.pid,
                                             "exit_code", ending.status, "signal",
                                             ending.signal ? json_integer(ending.signal) : NULL,
                                             "timed_out", ending.timed_out, METRIC_WALL,
                                             (json_int_t)ending.wall_ns));
    ingest(&turn->runner->folder, record, &capture, ending);
}

/* A job of its own, so that a suite's memory does not grow with its length. */
static void execute(void *context)
{
    const struct turn *turn = context;
    const char *path = execution_path(turn->planned);
    const char *folder = in_folder(&turn->runner->folder, path);
    folder_remove(folder); /* what an interruption left */
    folder_make(folder);
    json_t *record = blank_record(turn->planned);
    const char *lane = member_text(record, "lane");
    const char *problem = tool_problem(turn->runner->tools, turn->described, lane);
    if (problem) {
        set_status(record, TOOL_UNAVAILABLE, problem);
    } else if (turn->status) {
        set_status(record, turn->status, turn->detail);
    } else if ((problem = run_stage(turn, "reset", member_text(turn->workload, "reset"), path))) {
        set_status(record, "reset_failed", problem);
    } else if (!spawn_interruption()) {
        set_status(record, CAPTURED, NULL);
        progress_show(turn->runner->progress, format("%s%s%s", member_text(record, "workload"),
                                                     lane ? ": " : "", lane ? lane : ""));
        run_program(turn, record, folder);
    }
    if (!spawn_interruption())
        document_save(format("%s/" RECORD_FILE, folder), record);
}

static json_t *left_to_do(const struct folder *folder, json_t *described)
{
    json_t *left = json_array();
    document_each (planned, planned_for(folder, described)) {
        if (file_size(in_folder(folder, format("%s/" RECORD_FILE, execution_path(planned)))) < 0)
            json_array_append(left, planned);
    }
    return left;
}

static void run_workload(const struct runner *runner, json_t *workload, json_t *described)
{
    struct turn turn = {runner, workload, described, .variables = environment_inherit()};
    json_t *variables = json_object_get(workload, "env");
    document_members (name, value, variables)
        environment_set(&turn.variables, name, json_string_value(value));
    const char *cwd = member_text(workload, "cwd");
    turn.spawn = (struct spawn){
        .timeout_ns = (uint64_t)json_integer_value(json_object_get(workload, "timeout")),
        .folder = !cwd            ? runner->home
                  : cwd[0] == '/' ? cwd
                                  : format("%s/%s", runner->home, cwd)};
    environment_set(&turn.variables, "PWD", turn.spawn.folder);
    turn.spawn.environment = turn.variables.items;

    bool is_ready = false;
    document_each (planned, left_to_do(&runner->folder, described)) {
        if (!is_ready && !tool_problem(runner->tools, described, member_text(planned, "lane"))) {
            get_ready(&turn);
            is_ready = true;
        }
        turn.planned = planned;
        struct failure failure;
        if (spawn_interruption())
            return;
        if (!job_run(execute, &turn, &failure))
            fail("%s\nWhat was finished is kept. The same command resumes.", failure.message);
        progress_advance(runner->progress, 1);
    }
}

static void save_results(const struct folder *folder, json_t *rows)
{
    json_t *ingestion = json_object();
    document_each (row, rows) {
        const char *path = in_folder(folder, workload_path(member_text(row, "name")));
        folder_make(path);
        document_save(format("%s/" SUMMARY_FILE, path), row);
        ingestion_add(ingestion, json_object_get(row, "ingestion"));
    }
    document_save_lines(in_folder(folder, RESULTS_FILE), rows);
    member_set(folder->manifest, "ingestion", ingestion);
    save_manifest(folder);
}

static void note_faults(const struct folder *folder, json_t *rows)
{
    document_each (row, rows) {
        document_each (record, json_object_get(row, "executions")) {
            const char *path = in_folder(folder, format("%s/faults.json", execution_path(record)));
            if (json_array_size(json_object_get(record, "faults")) > 0)
                document_save(path, json_object_get(record, "faults"));
            else
                unlink(path);
        }
    }
}

/* The lock lasts as long as the process. A file system without locks is no reason to stop. */
static void lock_folder(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        fail("another suite is running in %s", path);
}

/* The manifest of the run to resume, or NULL for a new run. */
static json_t *earlier_manifest(const struct suite_options *options, json_t *workloads)
{
    struct folder folder = {options->folder};
    if (access(in_folder(&folder, MANIFEST_FILE), F_OK) != 0) {
        for (const char *const *name = (const char *[]){RESULTS_FILE, "workloads", NULL}; *name;
             name++) {
            if (access(in_folder(&folder, *name), F_OK) == 0)
                fail("%s is there already, and belongs to no suite; name another folder",
                     in_folder(&folder, *name));
        }
        return NULL;
    }
    folder = folder_open(options->folder);
    if (!member_is(folder.manifest, "plan_hash", plan_hash(options, workloads)) ||
        json_array_size(json_object_get(folder.manifest, "workloads")) !=
            json_array_size(workloads))
        fail("%s holds a run of other workloads or flags; name another folder", folder.path);
    if (json_is_true(json_object_get(folder.manifest, "finished")) && !options->accepts_finished)
        fail("%s holds a finished run, which `sonde report %s` shows\nTo measure again, name "
             "another folder.",
             folder.path, shell_quoted(folder.path));
    options->tell(format("resuming the run in %s", folder.path));
    return folder.manifest;
}

static const char *folder_of(const char *file)
{
    const char *slash = strrchr(file, '/');
    return slash && !names_descriptor(file)
               ? absolute_path(format("%.*s/", (int)(slash - file), file))
               : absolute_path(".");
}

struct result *suite_run(const struct suite_options *options)
{
    json_t *workloads = workloads_for(options);
    folder_make(options->folder);
    lock_folder(options->folder);
    struct runner runner = {{absolute_path(options->folder), earlier_manifest(options, workloads)},
                            .home = folder_of(options->file)};
    struct folder *folder = &runner.folder;
    spawn_take_signals();
    runner.tools = probe_tools(workloads);
    if (!folder->manifest)
        folder->manifest = manifest_new(options, workloads, runner.tools);
    if (spawn_interruption())
        fail("interrupted before anything ran");
    save_manifest(folder);
    json_t *rows = review_all(folder);
    save_results(folder, rows);

    json_t *described = json_object_get(folder->manifest, "workloads");
    size_t left = 0;
    document_each (workload, described)
        left += json_array_size(left_to_do(folder, workload));
    runner.progress = progress_begin(left);
    for (size_t i = 0; i < json_array_size(workloads) && !spawn_interruption(); i++) {
        run_workload(&runner, json_array_get(workloads, i), json_array_get(described, i));
        json_array_set_new(rows, i, review(folder, json_array_get(described, i)));
        document_save_lines(in_folder(folder, RESULTS_FILE), rows);
    }
    progress_clear(runner.progress);

    /* All of them again: a later workload may have harmed an earlier one's files. */
    member_set(folder->manifest, "finished", json_boolean(!spawn_interruption()));
    rows = review_all(folder);
    note_faults(folder, rows);
    save_results(folder, rows);
    folder->path = options->folder;
    return result_of_rows(folder, rows);
}
