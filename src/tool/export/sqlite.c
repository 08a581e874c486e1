/* A SQLite database. docs/exports.md has its tables. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sqlite3.h>
#include <unistd.h>

#include "tool/base/files.h"
#include "tool/base/unicode.h"
#include "tool/export/events.h"
#include "tool/export/export.h"
#include "tool/result/result.h"

/* No journal: the file gets its name only when it is whole. */
static const char SCHEMA[] =
    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA user_version = 1; BEGIN;"
    "CREATE TABLE lanes (id INTEGER PRIMARY KEY, kind TEXT, name TEXT, pid INTEGER, tid INTEGER, "
    "process TEXT);"
    "CREATE TABLE slices (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES slices, lane INTEGER "
    "REFERENCES lanes, category TEXT, name TEXT, start_ns INTEGER, duration_ns INTEGER, self_ns "
    "INTEGER, finished INTEGER, phase TEXT, token INTEGER, layer INTEGER, op TEXT, weight TEXT, "
    "args TEXT, model TEXT);"
    "CREATE TABLE counters (lane INTEGER REFERENCES lanes, name TEXT, time_ns INTEGER, value REAL);"
    "CREATE TABLE tokens (token INTEGER, request INTEGER, sequence INTEGER, is_first INTEGER, id "
    "INTEGER, text TEXT, time_ns INTEGER, latency_ns INTEGER);"
    "CREATE TABLE requests (request INTEGER PRIMARY KEY, model TEXT, pid INTEGER, rank INTEGER, "
    "sequence INTEGER, cached_tokens INTEGER, prompt_tokens INTEGER, generated_tokens INTEGER, "
    "start_ns INTEGER, first_token_ns INTEGER, end_ns INTEGER, ending TEXT);"
    "CREATE TABLE events (type TEXT, name TEXT, time_ns INTEGER, pid INTEGER, tid INTEGER, fields "
    "TEXT);";

enum statement {
    LANES,
    SLICES,
    COUNTERS,
    TOKENS,
    REQUESTS,
    EVENTS,
    STATEMENT_LIMIT
};

static const char *const insertions[] = {
    [LANES] = "INSERT INTO lanes VALUES (?,?,?,?,?,?)",
    [SLICES] = "INSERT INTO slices VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
    [COUNTERS] = "INSERT INTO counters VALUES (?,?,?,?)",
    [TOKENS] = "INSERT INTO tokens VALUES (?,?,?,?,?,?,?,?)",
    [REQUESTS] = "INSERT INTO requests VALUES (?,?,?,?,?,?,?,?,?,?,?,?)",
    [EVENTS] = "INSERT INTO events VALUES (?,?,?,?,?,?)",
};

struct open_slice {
    int64_t id;
    uint64_t children_ns;
    const char *args;
};

typedef VECTOR(struct open_slice) open_slices;

struct database {
    const struct export_job *job;
    int file;
    sqlite3 *handle;
    sqlite3_stmt *statements[STATEMENT_LIMIT];
    string_builder valid;
    FILE *json; /* writes to the next two */
    char *json_bytes;
    size_t json_size;
    int64_t slices;
    VECTOR(open_slices) open; /* by lane */
};

static void close_database(void *context)
{
    struct database *database = context;
    for (int i = 0; i < STATEMENT_LIMIT; i++)
        sqlite3_finalize(database->statements[i]);
    sqlite3_close(database->handle);
    if (database->file >= 0)
        close(database->file);
    if (database->json)
        fclose(database->json);
    free(database->json_bytes);
}

static void check(const struct database *database, int status)
{
    const char *path = database->job->output->path;
    if (status != SQLITE_OK && status != SQLITE_DONE)
        fail("cannot write %s: %s", path ? path : "the database", sqlite3_errstr(status));
}

static int bind(struct database *database, sqlite3_stmt *statement, int place, struct value value)
{
    if (value.type == VALUE_NULL)
        return sqlite3_bind_null(statement, place);
    if (value.type == VALUE_REAL)
        return sqlite3_bind_double(statement, place, value.real);
    if (value.type != VALUE_TEXT)
        return sqlite3_bind_int64(statement, place, value.i);
    database->valid.count = 0;
    append_valid(&database->valid, value.text);
    return sqlite3_bind_text(statement, place, built(&database->valid).bytes,
                             (int)database->valid.count,
                             SQLITE_TRANSIENT); /* NOLINT(performance-no-int-to-ptr) */
}

static void insert(struct database *database, enum statement table, const struct value *values)
{
    sqlite3_stmt *statement = database->statements[table];
    for (int i = 0; i < sqlite3_bind_parameter_count(statement); i++)
        check(database, bind(database, statement, i + 1, values[i]));
    check(database, sqlite3_step(statement));
    sqlite3_reset(statement);
}

#define INSERT(database, table, ...) insert(database, table, (struct value[]){__VA_ARGS__})

/* Valid until the next call. */
static struct text as_json(struct database *database, const sonde_field *fields, size_t count)
{
    rewind(database->json);
    json_write_fields(database->json, fields, count);
    if (fflush(database->json) != 0 || ferror(database->json))
        fail("out of memory");
    return (struct text){database->json_bytes, (size_t)ftell(database->json)};
}

static struct value model_value(const struct database *database, struct place place)
{
    return string_value(trace_model(database->job->trace, place.model)->label);
}

static void on_lane(void *state, const struct timeline_lane *lane)
{
    INSERT(state, LANES, uint_value(lane->id), string_value(lane_kind_name(lane->kind)),
           text_value(lane->name), uint_value(lane->pid),
           value_if(lane->tid, uint_value(lane->tid)), text_value(lane->process));
}

static void on_begin(void *state, const struct slice *slice)
{
    struct database *database = state;
    open_slices *open = vector_at(&database->open, slice->lane->id);
    *vector_push(open) = (struct open_slice){
        ++database->slices, 0,
        slice->field_count ? text_copy(as_json(database, slice->fields, slice->field_count)).bytes
                           : NULL};
}

static void on_end(void *state, const struct slice *slice)
{
    struct database *database = state;
    open_slices *open = &database->open.items[slice->lane->id];
    struct open_slice own = open->items[--open->count];
    struct open_slice *parent =
        open->count ? &open->items[open->count - 1] : &(struct open_slice){UNKNOWN};
    parent->children_ns += slice->duration;
    INSERT(database, SLICES, int_value(own.id), count_value(parent->id),
           uint_value(slice->lane->id), string_value(slice->category), text_value(slice->name),
           uint_value(slice->start), uint_value(slice->duration),
           uint_value(slice->duration - MIN(own.children_ns, slice->duration)),
           bool_value(!slice->is_unfinished), string_value(phase_name(slice->place.phase)),
           count_value(slice->place.token), count_value(slice->layer), label_value(slice->op),
           label_value(slice->weight), string_value(own.args), model_value(database, slice->place));
    release((void *)own.args);
}

static void on_counter(void *state, const struct timeline_lane *lane, uint64_t time, double value)
{
    INSERT(state, COUNTERS, uint_value(lane->id), text_value(lane->name), uint_value(time),
           real_value(value));
}

static void on_token(void *state, const struct token *token)
{
    struct database *database = state;
    if (window_touches(database->job->window, token->place, token->time, 0))
        INSERT(database, TOKENS, count_value(token->place.token), uint_value(token->request),
               int_value(token->sequence), bool_value(token->is_first), count_value(token->id),
               value_if(token->has_text, text_value(token->text)), uint_value(token->time),
               count_value(token->latency));
}

static void on_request(void *state, const struct request *request)
{
    struct database *database = state;
    if (window_touches_request(database->job->window, request))
        INSERT(database, REQUESTS, uint_value(request->number),
               model_value(database, request->place), uint_value(request->process.pid),
               count_value(request->process.rank), int_value(request->sequence),
               value_if(request->has_prompt && !request->shares_prompt,
                        uint_value(request->cached_tokens)),
               value_if(request->has_prompt, uint_value(request_prompt_tokens(request))),
               value_if(request->generated_tokens, uint_value(request->generated_tokens)),
               uint_value(request->start),
               value_if(request->first_token, uint_value(request->first_token)),
               uint_value(request->end),
               value_if(request->ending, string_value(ending_name(request->ending))));
}

static void on_event(const sonde_event *event, void *state)
{
    INSERT(state, EVENTS, string_value(event->type), label_value(text_of(event->name)),
           uint_value(event->time_ns), value_if(event->pid, uint_value(event->pid)),
           value_if(event->tid, uint_value(event->tid)),
           text_value(as_json(state, event->fields, event->field_count)));
}

/* SQLite opens a file by its name, so that one is removed at once, and copied when it is whole. */
static void open_nameless(struct database *database)
{
    const char *beside = database->job->output->replaced;
    const char *folder = beside ? NULL : folder_for_scratch();
    char *path = beside ? format("%s.XXXXXX", beside) : format("%s/XXXXXX", folder);
    database->file = mkostemp(path, O_CLOEXEC);
    if (database->file < 0)
        fail("cannot write %s: %s", beside ? beside : path, strerror(errno));
    char resolved[PATH_MAX]; /* a relative one could pass for a URI */
    int status =
        realpath(path, resolved) ? sqlite3_open(resolved, &database->handle) : SQLITE_NOMEM;
    unlink(path);
    if (folder)
        rmdir(folder);
    check(database, status);
}

static void copy_out(const struct database *database)
{
    char buffer[1 << 16];
    ssize_t size = 0;
    while ((size = read(database->file, buffer, sizeof buffer)) > 0)
        fwrite(buffer, 1, (size_t)size, database->job->output->stream);
    if (size < 0)
        fail("cannot read the database back: %s", strerror(errno));
}

void export_sqlite(const struct export_job *job)
{
    struct database *database = NEW(struct database);
    *database = (struct database){job, .file = -1};
    defer(close_database, database);
    database->json = open_memstream(&database->json_bytes, &database->json_size);
    check(database, database->json ? SQLITE_OK : SQLITE_NOMEM);
    open_nameless(database);
    check(database, sqlite3_exec(database->handle, SCHEMA, NULL, NULL, NULL));
    for (int i = 0; i < STATEMENT_LIMIT; i++)
        check(database, sqlite3_prepare_v2(database->handle, insertions[i], -1,
                                           &database->statements[i], NULL));
    trace_observe(job->trace,
                  (struct observer){database, .on_token = on_token, .on_request = on_request});
    events_observe(job->trace, (struct event_visitor){on_event, database, job->window, true});
    timeline_read(job->trace, job->window,
                  (struct timeline_sink){database, on_lane, on_begin, on_end, NULL, on_counter,
                                         .wants_fields = true, .wants_workers = true});
    check(database, sqlite3_exec(database->handle, "COMMIT", NULL, NULL, NULL));
    copy_out(database);
}
