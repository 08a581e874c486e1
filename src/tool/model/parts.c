/* Reads the files of a recording that is made with --keep as one trace. history.h says how. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "tool/base/files.h"
#include "tool/model/inference.h"
#include "tool/trace/kept_folder.h"

/* The recorder may remove a file between the listing and its opening. */
enum {
    MOST_LISTINGS = 100
};

struct opened {
    const char *path;
    int descriptor;
};

/* What observers would count, and so must not rise while they are told nothing. */
#define EACH_COUNT(X)    \
    X(events)            \
    X(requests)          \
    X(first_request)     \
    X(selected_requests) \
    X(dropped)           \
    X(cut) X(unfinished) X(failed_batches) X(dry_run_ns) X(faults.count) X(left_open.count)

struct parts {
    VECTOR(struct opened) files;
    size_t next_file;
    struct part_event latest;
    uint64_t reduced; /* the last part whose accounts have been read */
    uint64_t sought;  /* the last part that was opened after the listing */
    bool has_read_events;
    uint64_t first_unix_ns;
    uint64_t highest_process;
    bool is_over;
    struct trace before; /* the reader fell silent */
};

static void close_files(void *context)
{
    struct parts *parts = context;
    for (size_t i = parts->next_file; i < parts->files.count; i++)
        close(parts->files.items[i].descriptor);
    parts->files.count = 0;
}

static bool open_file(struct parts *parts, const struct kept_file *file)
{
    struct opened *opened = vector_push(&parts->files);
    *opened = (struct opened){file->path, open(file->path, O_RDONLY | O_CLOEXEC)};
    parts->files.count -= opened->descriptor < 0;
    return opened->descriptor >= 0;
}

/* Returns the path of a file that could not be opened, or NULL. */
static const char *open_files(struct trace *trace, struct parts *parts)
{
    struct kept_folder kept = kept_folder_list(trace->history.folder);
    const struct selection *selection = &trace->selection;
    uint64_t from = selection->is_part_alone ? selection->part : kept.reduced;
    vector_each (file, &kept.accounts) {
        bool is_wanted = !selection->part || (file->last == kept.reduced && from == kept.reduced);
        if (is_wanted && !open_file(parts, file))
            return file->path;
    }
    if (kept.events.count == 0)
        return trace->path;
    vector_each (file, &kept.events) {
        if (file->first >= from && !open_file(parts, file))
            return file->path;
    }
    trace->history.slow_requests.count = 0;
    vector_each (file, &kept.requests)
        *vector_push(&trace->history.slow_requests) = file->first;
    return NULL;
}

static struct opened take_file(struct parts *parts)
{
    return parts->files.items[parts->next_file++];
}

/* A follower begins with the newest part. */
struct block_reader *history_open(struct reader *reader)
{
    struct trace *trace = reader->trace;
    struct parts *parts = reader->parts = NEW(struct parts);
    trace->history.folder = trace->follower.wait ? NULL : kept_folder_of(trace->path);
    if (!trace->history.folder)
        return blocks_open(trace->path, &trace->file, trace->follower);
    defer(close_files, parts);
    const char *missing = NULL;
    for (int tries = 1; (missing = open_files(trace, parts)); tries++) {
        close_files(parts);
        if (tries == MOST_LISTINGS)
            return blocks_open(missing, &trace->file, trace->follower); /* which says why not */
    }
    struct opened first = take_file(parts);
    return blocks_adopt(first.path, first.descriptor, &trace->file);
}

/* The recorder makes the next part before it ends one. A slow follower may find that one gone. */
static bool follow_into_next(struct reader *reader, struct block_reader *blocks)
{
    struct parts *parts = reader->parts;
    const char *folder = blocks_folder(blocks);
    if (!ends_with(text_of(folder), KEPT_SUFFIX "/"))
        return false;
    struct kept_folder kept = kept_folder_list(folder);
    vector_each (file, &kept.events) {
        bool is_later = file->first > MAX(parts->sought, parts->latest.part);
        int descriptor = is_later ? open(file->path, O_RDONLY | O_CLOEXEC) : -1;
        if (descriptor >= 0) {
            parts->sought = file->first;
            blocks_switch(blocks, file->path, descriptor);
            return true;
        }
    }
    return false;
}

bool history_next_block(struct reader *reader, struct block_reader *blocks,
                        struct block_view *block)
{
    struct parts *parts = reader->parts;
    while (!parts->is_over) {
        if (blocks_next(blocks, block)) {
            if (block->header.type == BLOCK_END && reader->trace->follower.wait &&
                parts->latest.part > 0)
                follow_into_next(reader, blocks);
            return true;
        }
        if (parts->next_file < parts->files.count) {
            struct opened next = take_file(parts);
            blocks_switch(blocks, next.path, next.descriptor);
        } else if (!reader->trace->history.folder || !reader->trace->file.has_end ||
                   !follow_into_next(reader, blocks)) {
            break;
        }
    }
    reader->trace->history.next_request = reader->inference->request_numbers;
    return false;
}

static void set_silent(struct reader *reader, bool is_silent)
{
    struct trace *trace = reader->trace;
    if (reader->is_silent == is_silent)
        return;
    if (is_silent) {
        reader->parts->before = *trace;
    } else {
#define RESTORE(count) trace->count = reader->parts->before.count;
        EACH_COUNT(RESTORE)
#undef RESTORE
    }
    reader->is_silent = is_silent;
    trace->observers.count = is_silent ? 0 : reader->parts->before.observers.count;
    reader_enlist(reader);
}

/* Process 0 is the recording, whose event is being read. */
static void end_run(struct reader *reader)
{
    struct trace *trace = reader->trace;
    for (size_t i = 0; i < reader->processes.count;) {
        struct process *process = reader->processes.items[i];
        if (process->id.number == 0)
            i++;
        else
            process_end(reader, process);
    }
    inference_finish(reader);
    if (trace->exit.signal > 0 && !is_request_to_stop(trace->exit.signal) && !reader->is_silent) {
        trace->history.killed_runs++;
        trace->history.last_signal = trace->exit.signal;
    }
    trace->exit = (struct exit_event){UNKNOWN, UNKNOWN};
    trace->history.process_base = reader->parts->highest_process;
}

static void each_open(struct reader *reader, void (*visit)(struct reader *, struct open_request *))
{
    const struct inference *inference = reader->inference;
    vector_each (open, &inference->unanswered)
        visit(reader, *open);
    vector_each (open, &inference->held)
        visit(reader, *open);
    vector_each (client, &inference->clients) {
        vector_each (open, &(*client)->ended)
            visit(reader, *open);
    }
    for (uint32_t slot = 1; slot < inference->slots.count; slot++) {
        if (request_in(reader, slot))
            visit(reader, request_in(reader, slot));
    }
}

static void note_end_so_far(struct reader *reader, struct open_request *open)
{
    open->end_before_part = open->request.has_started ? open->request.end : 0;
}

/* The reading of the next part will not know of a request that has no pass in this one. */
static void tell_if_idle(struct reader *reader, struct open_request *open)
{
    if (open->end_before_part > 0 && open->end_before_part == open->request.end)
        request_tell(reader, open);
}

/* A part that goes on from another begins with its processes' dictionaries again. */
static void begin_part(struct reader *reader, const struct part_event *event)
{
    struct trace *trace = reader->trace;
    struct history *history = &trace->history;
    struct parts *parts = reader->parts;
    uint64_t ended = trace->duration;
    bool is_first = history->first_part == 0;
    bool is_new_run = is_first || event->unix_ns != parts->latest.unix_ns;
    bool has_gap = !is_first && event->part > parts->latest.part + 1;
    if (is_new_run || has_gap)
        end_run(reader);
    if (is_first) {
        history->first_part = event->part;
        parts->first_unix_ns = event->unix_ns;
    } else if (is_new_run) {
        history->time_base =
            MAX(event->unix_ns - MIN(parts->first_unix_ns, event->unix_ns), trace->duration);
    }
    history->runs += is_new_run;
    history->lost_parts += has_gap ? event->part - parts->latest.part - 1 : 0;
    vector_each (process, &reader->processes) {
        (*process)->restated = (*process)->definitions;
        if ((*process)->id.number == 0)
            (*process)->models.count = (*process)->restated = 0;
    }
    if (event->holds == PART_EVENTS && !parts->has_read_events && event->part > 1)
        trace->file.unread_ns = MAX(trace->file.unread_ns, MAX(trace->duration, 1));
    parts->has_read_events |= event->holds == PART_EVENTS;
    bool was_reduced = event->holds == PART_EVENTS && event->part <= parts->reduced;
    if (was_reduced && parts->latest.holds == PART_ACCOUNTS_END)
        reader->inference->request_numbers = (uint64_t)MAX(parts->latest.first_request, 0);
    uint64_t only = trace->selection.part;
    parts->is_over = only && event->part > only;
    if (parts->is_over) {
        each_open(reader, tell_if_idle);
        history->part_end = ended;
        history->part_events = trace->events;
    }
    each_open(reader, note_end_so_far);
    set_silent(reader, was_reduced || (only && event->part != only));
}

static void end_accounts(struct reader *reader, const struct part_event *event)
{
    struct trace *trace = reader->trace;
    if (reader->parts->reduced == 0)
        trace->history.forgotten_requests = (uint64_t)MAX(event->requests_before, 0);
    reader->parts->reduced = event->part;
    reader->inference->request_numbers = (uint64_t)MAX(event->next_request, 0);
    trace->history.requests_before =
        (uint64_t)MAX(event->requests_before, 0) + reader->accounts_in_part;
    reader->accounts_in_part = 0;
    trace->history.events_from = trace->duration;
    trace->events += event->events;
}

void history_follow_part(struct reader *reader, const struct part_event *event)
{
    if (event->holds == PART_EXCERPT) {
        reader->trace->history.is_excerpt = true;
        reader->trace->file.unread_ns = MAX(reader->trace->duration, 1);
        reader->inference->request_numbers = (uint64_t)MAX(event->first_request, 0);
        return;
    }
    if (event->holds == PART_ACCOUNTS_END)
        end_accounts(reader, event);
    else
        begin_part(reader, event);
    reader->parts->latest = *event;
}

uint64_t history_process_number(struct reader *reader, uint64_t recorded)
{
    uint64_t number = recorded ? recorded + reader->trace->history.process_base : 0;
    reader->parts->highest_process = MAX(reader->parts->highest_process, number);
    return number;
}

bool history_takes_notice(struct reader *reader, const struct notice_event *notice)
{
    struct history *history = &reader->trace->history;
    if (reader->parts->latest.holds != PART_ACCOUNTS)
        return false;
    if (reader->is_silent)
        return true;
    struct earlier_finding *finding = NULL;
    vector_each (known, &history->findings)
        finding = text_equal(known->notice.code, notice->code) ? known : finding;
    if (finding)
        release_texts(EVENT_NOTICE, &finding->notice);
    else if (history->findings.count < MAX_LISTED)
        finding = vector_push(&history->findings);
    if (finding) {
        *finding = (struct earlier_finding){*notice, finding->parts + 1, reader->trace->duration};
        keep_texts(EVENT_NOTICE, &finding->notice);
    }
    return true;
}

void history_leave_out(struct reader *reader)
{
    if (reader->trace->history.folder && !reader->is_silent)
        keep_notice(reader->trace,
                    &(struct notice_event){
                        text_of("requests-left-out"), true,
                        text_of("At least one request is left out, since its beginning was no "
                                "longer kept when it ended."),
                        text_of("It was at work for longer than a whole part of the recording. A "
                                "larger --keep, up to 1G, has longer parts.")});
}

void history_follow_sums(struct reader *reader, const struct track *track, struct event *event)
{
    struct trace *trace = reader->trace;
    struct model *model = process_model(trace, track->process, event->fields->sums.model);
    model_computes(trace, model, PHASE_DECODE, false);
    event->place.model = model->id;
    event->place.is_left_out =
        model->is_left_out || trace->selection.process || trace->selection.requests.is_set;
    model->is_used |= model->id && !event->place.is_left_out;
}

/* An excerpt ends where it was cut, and a part where the next one goes on. */
void history_finish(struct reader *reader)
{
    if (reader->trace->selection.part)
        reader->trace->file.has_end = true;
    if (reader->trace->history.is_excerpt) {
        server_log_settle(reader, UINT64_MAX);
        set_silent(reader, true);
        while (reader->processes.count > 0)
            process_end(reader, reader->processes.items[0]);
        inference_finish(reader);
        set_silent(reader, false);
    }
}
