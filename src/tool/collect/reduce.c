/* Reads one part as a report does, and writes down what that is told. model/history.h says how the
 * result is read. */
#include "tool/collect/reduce.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "core/format/payload.h"
#include "tool/analysis/report/views.h"
#include "tool/analysis/requests/findings.h"
#include "tool/analysis/requests/speculation.h"
#include "tool/analysis/requests/traffic.h"
#include "tool/collect/excerpt.h"
#include "tool/trace/kept_folder.h"

/* How the limit is shared out. Four parts exist while one is reduced: that one, the one before,
 * one that is recent, and the one that is being written. */
enum {
    PARTS_IN_LIMIT = 32,
    LARGEST_PART = 32 << 20, /* so that the recent events are read in a second or so */
    MOST_PARTS_WAITING = 5,
    PARTS_RESERVED = 8,   /* with those, and the files that are being written */
    MOST_SHORT_PARTS = 6, /* of runs that ended early */
    ACCOUNT_FILES_IN_LIMIT = 128,
    SLOW_SHARE_DIVISOR = 8,
    MOST_SLOW_FILES = 1000,
    SLOW_PER_PART = 8
};

struct reducer {
    const struct reduction *reduction;
    bool is_done;
    struct trace *trace;
    struct trace_file *file;
    struct part_event part;
    uint64_t time_base;
    uint64_t end_ns;
    VECTOR(bool) is_defined; /* by model */
    VECTOR(struct slow_request) slowest;
    struct pass_ends *pass_ends;
};

uint64_t reduce_part_size(const struct reduction *reduction)
{
    return MIN(reduction->limit / PARTS_IN_LIMIT, (uint64_t)LARGEST_PART);
}

static void note(const struct reducer *reducer, enum event_kind kind, const void *fields)
{
    writer_note(reducer->file->writer, 0, reducer->end_ns, kind, fields);
}

static void define_model(struct reducer *reducer, uint16_t id)
{
    bool *is_defined = vector_at(&reducer->is_defined, id);
    if (id == 0 || *is_defined)
        return;
    *is_defined = true;
    uint8_t bytes[EVENT_MAX_PAYLOAD];
    struct encoder encoder = {.out = bytes, .capacity = sizeof bytes};
    payload_encode(&encoder, EVENT_MODEL, &trace_model(reducer->trace, id)->about);
    writer_define(reducer->file->writer, 0, tag_of(EVENT_MODEL, id),
                  (struct text){(const char *)bytes, MIN(encoder.size, sizeof bytes)});
}

/* The part's own event must be in the file before any definition is. */
static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct reducer *reducer = state;
    if (event->kind == EVENT_RECORDING) {
        note(reducer, EVENT_RECORDING, event->fields);
        return;
    }
    reducer->part = event->fields->part;
    reducer->part.holds = PART_ACCOUNTS;
    reducer->time_base = reducer->trace->history.time_base;
    note(reducer, EVENT_PART, &reducer->part);
    writer_flush(reducer->file->writer);
}

static void keep_if_slow(struct reducer *reducer, const struct request *request, uint64_t process)
{
    struct slow_request *least = reducer->slowest.items;
    vector_each (kept, &reducer->slowest)
        least = kept->slow_ns < least->slow_ns ? kept : least;
    if (reducer->slowest.count < SLOW_PER_PART)
        least = vector_push(&reducer->slowest);
    if (request->account.slow_ns > least->slow_ns)
        *least = (struct slow_request){
            .number = request->number,
            .slow_ns = request->account.slow_ns,
            .process = process,
            .pid = request->process.pid,
            .context = request->place.context,
            .sequence = request->sequence,
            .began = request_began(request) - MIN(reducer->time_base, request_began(request)),
            .end = request->end - reducer->time_base,
        };
}

static void on_request(void *state, const struct request *request)
{
    struct reducer *reducer = state;
    struct account_space space;
    struct account_event event = account_event_of(reducer->trace, request, &space);
    define_model(reducer, request->place.model);
    note(reducer, EVENT_ACCOUNT, &event);
    if (request->account.slow_ns > 0)
        keep_if_slow(reducer, request, event.process);
}

static void write_sums(void *state, const char *of, uint16_t model, uint64_t time,
                       struct list numbers)
{
    struct reducer *reducer = state;
    define_model(reducer, model);
    note(reducer, EVENT_SUMS,
         &(struct sums_event){text_of(of), model, time - MIN(reducer->time_base, time), numbers});
}

/* Those on requests are left out, since the accounts give them again. */
static void write_findings(const struct reducer *reducer, const struct analysis *analysis)
{
    struct analysis of_requests = *analysis;
    of_requests.result = NEW(struct result);
    request_findings_add(&of_requests, analysis->request_findings);
    speculation_findings(&of_requests);
    struct map codes = {0};
    vector_each (finding, &analysis->result->findings) {
        struct text code = text_of(finding->code);
        if (finding->severity == SEVERITY_NOTE || map_holds(&codes, code) ||
            result_finds(of_requests.result, finding->code))
            continue;
        map_number(&codes, code);
        note(reducer, EVENT_NOTICE,
             &(struct notice_event){code, finding->severity == SEVERITY_ERROR ? 2 : 1,
                                    text_of(finding->message), text_of(finding->hint)});
    }
}

/* How many requests a reading counts in this part if it knows none before. */
static uint64_t requests_alone(const struct reduction *reduction, uint64_t part)
{
    struct trace *trace = trace_new(reduction->link);
    trace->selection = (struct selection){.part = part, .is_part_alone = true};
    trace_read(trace);
    return trace->history.next_request;
}

static void write_accounts(struct reducer *reducer, uint64_t part)
{
    static const enum event_kind kinds[] = {EVENT_PART, EVENT_RECORDING, 0};
    static const struct view no_view = {.name = "accounts"};
    struct query *query = NEW(struct query);
    query->selection.part = part;
    struct analysis *analysis = analysis_begin(reducer->reduction->link, query);
    struct trace *trace = reducer->trace = analysis->trace;
    struct traffic *traffic = traffic_begin(analysis);
    reducer->pass_ends = pass_ends_begin(trace);
    trace_observe(trace, (struct observer){reducer, .on_request = on_request, .on_kind = on_kind,
                                           .kinds = kinds});
    analysis_complete(analysis, &no_view);
    if (reducer->part.part != part)
        fail("cannot reduce %s: its beginning is damaged",
             kept_events_path(reducer->reduction->folder, part));

    const struct history *history = &trace->history;
    reducer->end_ns = history->part_end - MIN(reducer->time_base, history->part_end);
    overview_write_sums(analysis->overview, &(struct sums_sink){write_sums, reducer});
    traffic_write_sums(traffic, &(struct sums_sink){write_sums, reducer});
    write_findings(reducer, analysis);
    uint64_t alone = MIN(requests_alone(reducer->reduction, part), history->next_request);
    note(reducer, EVENT_PART,
         &(struct part_event){part, reducer->part.unix_ns, PART_ACCOUNTS_END,
                              (int64_t)(history->next_request - alone),
                              (int64_t)history->next_request, (int64_t)history->requests_before,
                              trace->history.part_events});
}

static void reduce_part(struct reducer *reducer, const struct kept_folder *kept,
                        const struct kept_file *part)
{
    const struct reduction *reduction = reducer->reduction;
    const struct kept_file *last =
        kept->accounts.count ? &kept->accounts.items[kept->accounts.count - 1] : NULL;
    bool goes_on = last && last->size < reduction->limit / ACCOUNT_FILES_IN_LIMIT;
    reducer->file = kept_file_create(reduction->folder, "accounts.partial");
    if (goes_on)
        kept_file_append_all(reducer->file, last->path);
    write_accounts(reducer, part->first);
    vector_each (slow, &reducer->slowest)
        excerpt_write(reduction->folder, part->path, reducer->pass_ends, slow,
                      reduce_part_size(reduction) / SLOW_PER_PART);
    kept_file_commit(
        reducer->file,
        kept_accounts_path(reduction->folder, goes_on ? last->first : part->first, part->first));
}

static uint64_t size_of_all(const kept_files *files)
{
    uint64_t size = 0;
    vector_each (file, files)
        size += file->size;
    return size;
}

/* Returns the size of what remains. */
static uint64_t remove_oldest(const kept_files *files, uint64_t room, size_t least, size_t most)
{
    uint64_t size = size_of_all(files);
    for (size_t i = 0; files->count - i > least && (size > room || files->count - i > most); i++) {
        unlink(files->items[i].path);
        size -= files->items[i].size;
    }
    return size;
}

static void tidy(const struct reduction *reduction, const struct kept_folder *kept)
{
    vector_each (file, &kept->outdated)
        unlink(file->path);
    /* A part may have outgrown its size, and two more may be on their way. */
    uint64_t part_size = reduce_part_size(reduction);
    uint64_t taken = 2 * part_size;
    vector_each (file, &kept->events) {
        if (file->first < kept->reduced)
            unlink(file->path);
        else
            taken += MIN(file->size, 2 * part_size);
    }
    taken = MAX(taken, PARTS_RESERVED * part_size);
    taken +=
        remove_oldest(&kept->requests, reduction->limit / SLOW_SHARE_DIVISOR, 0, MOST_SLOW_FILES);
    remove_oldest(&kept->accounts, reduction->limit - MIN(taken, reduction->limit), 1, SIZE_MAX);
}

/* Those that are closed and not yet reduced. */
static kept_files parts_waiting(const struct kept_folder *kept)
{
    kept_files waiting = {0};
    for (size_t i = 0; i + 1 < kept->events.count; i++) {
        if (kept->events.items[i].first > kept->reduced)
            *vector_push(&waiting) = kept->events.items[i];
    }
    return waiting;
}

static void reduce_next(void *context)
{
    struct reducer *reducer = context;
    struct kept_folder kept = kept_folder_list(reducer->reduction->folder);
    tidy(reducer->reduction, &kept);
    kept_files waiting = parts_waiting(&kept);
    reducer->is_done = waiting.count == 0 || (waiting.count <= MOST_SHORT_PARTS &&
                                              size_of_all(&waiting) - waiting.items->size <
                                                  reduce_part_size(reducer->reduction));
    if (!reducer->is_done)
        reduce_part(reducer, &kept, waiting.items);
}

bool reduce_all(const struct reduction *reduction, struct failure *failure)
{
    for (;;) {
        struct reducer reducer = {reduction};
        if (!job_run(reduce_next, &reducer, failure))
            return false;
        if (reducer.is_done)
            return true;
    }
}

/* One round of the drain can make a part of any size, and is not lost for that. */
bool reduce_drop_backlog(const struct reduction *reduction)
{
    struct kept_folder kept = kept_folder_list(reduction->folder);
    kept_files waiting = parts_waiting(&kept);
    uint64_t part_size = reduce_part_size(reduction);
    vector_each (part, &waiting)
        part->size = MIN(part->size, part_size);
    return size_of_all(&waiting) >
           remove_oldest(&waiting, MOST_PARTS_WAITING * part_size, 0, SIZE_MAX);
}
