/* Makes the files of a kept recording out of the blocks of others. */
#include "tool/collect/excerpt.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "tool/trace/kept_folder.h"
#include "tool/trace/running.h"

/* The passes after a slow token are timed, and may be the next request's. */
static const uint64_t AFTERMATH_NS = 1000000000;

struct trace_file *kept_file_create(const char *folder, const char *name)
{
    const char *path = format("%s/%s", folder, name);
    unlink(path);
    struct trace_file *file = trace_file_create(path);
    running_unmark(file->descriptor);
    file->clock = (struct clock){.source = CLOCK_SOURCE_SYSTEM, .settled = 1ULL << 32};
    return file;
}

static void append_block(struct trace_file *file, const struct block_view *block)
{
    writer_add_block(file->writer, block->stored);
}

void kept_file_append_all(struct trace_file *file, const char *path)
{
    struct block_reader *blocks = blocks_open(path, NEW(struct file_state), (struct follower){0});
    for (struct block_view block; blocks_next(blocks, &block);) {
        if (block.header.type != BLOCK_END)
            append_block(file, &block);
    }
}

void kept_file_commit(struct trace_file *file, const char *path)
{
    writer_finish(file->writer);
    errno = writer_error(file->writer);
    if (!errno && fsync(file->descriptor) == 0 && rename(file->path, path) == 0)
        return;
    int error = errno;
    trace_file_discard(file);
    fail("cannot write %s: %s", path, strerror(error));
}

/* Of a context's last pass in a block. */
struct pass_end {
    size_t block;
    uint64_t time;
};

typedef VECTOR(struct pass_end) context_ends;

struct pass_ends {
    const struct trace *trace;
    VECTOR(context_ends) by_context;
    size_t block;
};

static void note_pass_end(void *state, const struct track *track, const struct span *span)
{
    struct pass_ends *ends = state;
    context_ends *own = vector_at(&ends->by_context, span->place.context);
    own->count -= own->count > 0 && own->items[own->count - 1].block == ends->block;
    *vector_push(own) = (struct pass_end){
        ends->block, track->now - MIN(ends->trace->history.time_base, track->now)};
}

static void count_block(void *state)
{
    struct pass_ends *ends = state;
    ends->block++;
}

struct pass_ends *pass_ends_begin(struct trace *trace)
{
    struct pass_ends *ends = NEW(struct pass_ends);
    ends->trace = trace;
    trace_observe(trace,
                  (struct observer){ends, .on_batch = note_pass_end, .on_block = count_block});
    return ends;
}

/* The last block whose passes of the request's context all ended before it arrived. The headers do
 * not tell: while the recorder lags, its own events are later than the program's around them. */
static size_t block_before(const struct pass_ends *ends, const struct slow_request *request)
{
    size_t found = 0;
    if (request->context < ends->by_context.count) {
        vector_each (end, &ends->by_context.items[request->context])
            found = end->time < request->began ? end->block : found;
    }
    return found;
}

struct excerpt {
    const char *folder;
    const char *part;
    const struct slow_request *request;
    size_t earliest_block;
    uint64_t most;
    int64_t first_request;
    int64_t found; /* the request's number in the excerpt, or UNKNOWN */
};

/* A part's first block describes the recording. */
static void copy_blocks(void *context)
{
    const struct excerpt *excerpt = context;
    const struct slow_request *request = excerpt->request;
    struct trace_file *file = kept_file_create(excerpt->folder, "request.partial");
    struct block_reader *blocks =
        blocks_open(excerpt->part, NEW(struct file_state), (struct follower){0});
    struct block_view block;
    if (blocks_next(blocks, &block))
        append_block(file, &block);
    writer_note(file->writer, 0, 0, EVENT_PART,
                &(struct part_event){0, 0, PART_EXCERPT, excerpt->first_request, UNKNOWN, UNKNOWN});
    writer_note(file->writer, (uint32_t)request->process, 0, EVENT_PROCESS,
                &(struct process_event){request->pid, 0, text_of("")});
    writer_flush(file->writer);
    uint64_t taken = 0;
    for (size_t number = 1; taken < excerpt->most && blocks_next(blocks, &block); number++) {
        const struct block_header *header = &block.header;
        bool has_events = header->type == BLOCK_EVENTS;
        if (has_events &&
            ticks_to_ns(header->first_tick, header->tick_length) > request->end + AFTERMATH_NS)
            break;
        bool is_within =
            has_events && number >= excerpt->earliest_block &&
            (taken > 0 || ticks_to_ns(header->last_tick, header->tick_length) >= request->began);
        if (is_within || header->type == BLOCK_DICTIONARY)
            append_block(file, &block);
        taken += is_within ? block.stored.size : 0;
    }
    kept_file_commit(file, format("%s/request.unnumbered", excerpt->folder));
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct excerpt *excerpt = state;
    const struct slow_request *request = excerpt->request;
    if (track->process->id.number != request->process || span->start < request->began ||
        span->start > request->end)
        return;
    vector_each (part, &track_pass(track)->parts) {
        if (part->sequence == request->sequence && part->request >= 0)
            excerpt->found = part->request;
    }
}

static void find_request(void *context)
{
    struct excerpt *excerpt = context;
    struct trace *trace = trace_new(format("%s/request.unnumbered", excerpt->folder));
    trace_observe(trace, (struct observer){excerpt, .on_batch = on_batch});
    trace_read(trace);
}

/* It is written twice, so that the request has the same number in it as in the whole. A failure
 * costs only the excerpt. */
void excerpt_write(const char *folder, const char *part, const struct pass_ends *ends,
                   const struct slow_request *request, uint64_t most)
{
    struct excerpt excerpt = {folder, part, request, block_before(ends, request), most, 0, UNKNOWN};
    const char *written = format("%s/request.unnumbered", folder);
    struct failure failure;
    bool is_there = job_run(copy_blocks, &excerpt, &failure) &&
                    job_run(find_request, &excerpt, &failure) && excerpt.found >= 0;
    excerpt.first_request = (int64_t)request->number - excerpt.found;
    if (!is_there || excerpt.first_request < 0 || !job_run(copy_blocks, &excerpt, &failure) ||
        rename(written, kept_request_path(folder, request->number)) != 0)
        unlink(written);
}
