/* Reads a trace file block by block. docs/format.md says what a reader must do. */
#include "tool/trace/blocks.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool/base/job.h"
#include "tool/trace/import/import.h"
#include "tool/trace/recover.h"
#include "tool/trace/running.h"
#include "tool/trace/tail.h"
#include "tool/trace/unpacker.h"

enum {
    READ_SIZE = 256 << 10,
    FIRST_CAPACITY = 2 * READ_SIZE,
    MOST_CAPACITY = 2 * LARGEST_BLOCK + READ_SIZE
};

struct block_reader {
    const char *path;
    int file;
    struct unpacker *unpacker;
    struct file_state *state;
    struct follower follower;
    struct recovery recovery; /* what is left of it */
    struct producer *import;  /* or NULL; its batches become the recovery's tail */
    uint64_t skipped_arguments;
    struct tail tail;
    size_t next_extent; /* of those before it */
    uint64_t head_size; /* of those and the header, together */
    size_t start;       /* of the unread bytes in `buffer` */
    size_t end;
    size_t offered; /* of those, in whole blocks, to the unpacker */
    size_t capacity;
    char *buffer;
};

static void close_reader(void *context)
{
    struct block_reader *reader = context;
    if (reader->file >= 0)
        close(reader->file);
}

static ssize_t read_before_tail(struct block_reader *reader, char *out)
{
    struct extent *extent = &reader->tail.before.items[reader->next_extent];
    ssize_t got =
        pread(reader->file, out, MIN(extent->size, (uint64_t)READ_SIZE), (off_t)extent->offset);
    size_t size = (size_t)MAX(got, 0);
    *extent = (struct extent){extent->offset + size, extent->size - size};
    reader->next_extent += extent->size == 0 || got == 0;
    reader->state->size += size;
    return got;
}

/* The file, and then what its ring adds. */
static ssize_t read_more(struct block_reader *reader, char *out)
{
    struct recovery *recovery = &reader->recovery;
    if (reader->next_extent < reader->tail.before.count)
        return read_before_tail(reader, out);
    if (reader->import && recovery->tail.size == 0) {
        recovery->tail = producer_next(reader->import);
        if (recovery->tail.size == 0)
            reader->state->skipped_arguments = reader->skipped_arguments;
    }
    if (recovery->file_size == 0) {
        struct text part = {recovery->tail.bytes, MIN(recovery->tail.size, (size_t)READ_SIZE)};
        if (part.size > 0)
            memcpy(out, part.bytes, part.size);
        recovery->tail = text_after(recovery->tail, part.size);
        return (ssize_t)part.size;
    }
    ssize_t got = read(reader->file, out, MIN(recovery->file_size, (uint64_t)READ_SIZE));
    recovery->file_size -= (size_t)MAX(got, 0);
    reader->state->size += (size_t)MAX(got, 0);
    return got;
}

static void look_ahead(struct block_reader *reader)
{
    struct stat status;
    off_t at = lseek(reader->file, 0, SEEK_CUR);
    if (at < 0 || fstat(reader->file, &status) != 0)
        return;
    reader->state->bytes_ahead = (uint64_t)MAX(status.st_size - at, 0);
    reader->state->written_unix_ns =
        (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
}

/* What a recorder wrote just before it let go is read before the follower hears of that. */
static void wait_for_more(struct block_reader *reader)
{
    struct file_state *state = reader->state;
    if (state->is_running && !running_holds(reader->path, reader->file)) {
        state->is_running = false;
    } else if (!reader->follower.wait(reader->follower.state)) {
        reader->follower.wait = NULL; /* but what came meanwhile is still read */
        state->is_running = false;
    }
}

/* The next `size` bytes, or as many as are left. They may move at the next call. */
static struct text peek(struct block_reader *reader, size_t size)
{
    if (reader->end - reader->start < size && reader->start > reader->end - reader->start) {
        memmove(reader->buffer, reader->buffer + reader->start, reader->end - reader->start);
        reader->end -= reader->start;
        reader->start = 0;
    }
    while (reader->end - reader->start < size) {
        if (reader->capacity - reader->end < READ_SIZE) {
            reader->capacity = MIN(4 * reader->capacity, (size_t)MOST_CAPACITY);
            reader->buffer = reallocate(reader->buffer, reader->capacity, 1);
        }
        ssize_t got = read_more(reader, reader->buffer + reader->end);
        if (got == 0 && !reader->follower.wait)
            break;
        if (got == 0)
            wait_for_more(reader);
        else if (got > 0 && reader->follower.wait)
            look_ahead(reader);
        if (got < 0 && errno != EINTR)
            fail("cannot read %s: %s", reader->path, strerror(errno));
        reader->end += (size_t)MAX(got, 0);
    }
    return (struct text){reader->buffer + reader->start, MIN(size, reader->end - reader->start)};
}

static const char *what_else_it_is(struct text start)
{
    static const char *const kinds[][2] = {
        {"GGUF", "it is a GGUF model"},
        {"\x7F"
         "ELF",
         "it is a program"},
        {"sndring", "it is the ring of one; name the trace beside it"},
        {"PERFILE", "it was written by perf"},
        {"\xFF\xFE", "it is text in UTF-16, and JSON must be in UTF-8"},
        {"\x28\xB5\x2F\xFD", "it is compressed with zstd"},
        {"\x89SONDE", "its line ends were converted, as by a copy in text mode"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (start.size >= strlen(kinds[i][0]) &&
            memcmp(start.bytes, kinds[i][0], strlen(kinds[i][0])) == 0)
            return kinds[i][1];
    }
    return "it does not begin as one";
}

static void import_if_foreign(struct block_reader *reader)
{
    if (!import_takes(peek(reader, sizeof(struct file_header))))
        return;
    peek(reader, READ_SIZE);
    struct text start = text_copy(peek(reader, reader->end - reader->start));
    struct source source = source_of_file(start, reader->file, reader->path, &reader->state->size);
    reader->start = reader->end = 0;
    reader->recovery = (struct recovery){0, {"", 0}};
    reader->state->is_import = true;
    reader->import = import_chrome(source, start, reader->path, &reader->skipped_arguments);
}

static void check_header(struct block_reader *reader)
{
    struct file_header header = {0};
    struct text start = peek(reader, sizeof header);
    memcpy(&header, start.bytes, start.size);
    reader->start += start.size;
    if (start.size == 0)
        fail("%s is empty", reader->path);
    if (memcmp(header.magic, FILE_MAGIC, MIN(start.size, sizeof header.magic)) != 0)
        fail("%s is not a Sonde trace: %s", reader->path, what_else_it_is(start));
    if (header.version > FILE_VERSION)
        fail("%s has format version %u, and this Sonde reads up to %d; use a newer Sonde",
             reader->path, header.version, FILE_VERSION);
    if (header.required & ~(uint32_t)FEATURES_KNOWN)
        fail("%s needs features that this Sonde lacks (it lists \"%.*s\"); use a newer Sonde",
             reader->path, (int)sizeof header.required_names, header.required_names);
}

/* Bytes that came during the reading would make a block that is half written look damaged. */
static void stop_at_present_end(struct block_reader *reader)
{
    struct stat status;
    if (reader->follower.limit)
        reader->recovery = (struct recovery){reader->follower.limit, {"", 0}};
    else if (reader->state->is_running && fstat(reader->file, &status) == 0)
        reader->recovery.file_size = (uint64_t)status.st_size;
}

static void skip_to_tail(struct block_reader *reader)
{
    struct tail tail = tail_find(reader->file, reader->follower.tail_size);
    if (tail.offset == 0 || tail.offset > reader->recovery.file_size ||
        lseek(reader->file, (off_t)tail.offset, SEEK_SET) < 0)
        return;
    /* The first blocks are always among those, and follow the header. */
    tail.before.items[0] =
        (struct extent){0, tail.before.items[0].offset + tail.before.items[0].size};
    vector_each (extent, &tail.before)
        reader->head_size += extent->size;
    reader->tail = tail;
    reader->recovery.file_size -= tail.offset;
    reader->state->unread_ns = MAX(tail.after_ns, 1);
}

static struct block_reader *new_reader(const char *path, struct file_state *state)
{
    struct block_reader *reader = NEW(struct block_reader);
    reader->path = path;
    reader->state = state;
    reader->file = -1;
    defer(close_reader, reader);
    reader->capacity = FIRST_CAPACITY;
    reader->buffer = allocate_unzeroed(reader->capacity, 1);
    reader->unpacker = unpacker_new();
    return reader;
}

struct block_reader *blocks_open(const char *path, struct file_state *state,
                                 struct follower follower)
{
    struct block_reader *reader = new_reader(path, state);
    reader->follower = follower;
    reader->file = open(path, O_RDONLY | O_CLOEXEC);
    if (reader->file < 0)
        fail("cannot open %s: %s", path, strerror(errno));
    reader->recovery = recover(path, reader->file);
    state->is_running = running_holds(path, reader->file);
    if (!follower.wait)
        stop_at_present_end(reader);
    if (follower.tail_size)
        skip_to_tail(reader);
    state->has_ring_merged = reader->recovery.tail.size > 0;
    import_if_foreign(reader);
    check_header(reader);
    return reader;
}

struct block_reader *blocks_adopt(const char *path, int descriptor, struct file_state *state)
{
    struct block_reader *reader = new_reader(path, state);
    blocks_switch(reader, path, descriptor);
    return reader;
}

static void withdraw_offers(struct block_reader *reader)
{
    unpacker_rest(reader->unpacker);
    reader->offered = 0;
}

/* A machine that lost its power may leave a file without even a header. */
void blocks_switch(struct block_reader *reader, const char *path, int descriptor)
{
    if (reader->file >= 0)
        close(reader->file);
    withdraw_offers(reader);
    reader->path = path;
    reader->file = descriptor;
    reader->recovery = (struct recovery){UINT64_MAX, {"", 0}};
    reader->start = reader->end = reader->head_size = 0;
    reader->state->has_end = false;
    reader->state->is_running = running_holds(path, descriptor);
    if (!reader->follower.wait)
        stop_at_present_end(reader);
    struct text start = peek(reader, strlen(FILE_MAGIC));
    if (text_equal(start, text_of(FILE_MAGIC)))
        check_header(reader);
}

const char *blocks_folder(const struct block_reader *reader)
{
    char path[PATH_MAX] = {0};
    if (readlink(format("/proc/self/fd/%d", reader->file), path, sizeof path - 1) < 0)
        return ".";
    return format("%.*s", (int)(strlen(path) - strlen(basename(path))), path);
}

void blocks_find_runs(struct block_reader *reader)
{
    unpacker_find_runs(reader->unpacker);
}

/* A follower must not wait for later blocks, and leaves the other CPUs to the program. */
static void offer_blocks(struct block_reader *reader)
{
    while (!reader->follower.wait && unpacker_has_room(reader->unpacker)) {
        struct block_header header;
        size_t end = reader->offered + sizeof header;
        if (end > LARGEST_BLOCK || peek(reader, end).size < end)
            return;
        memcpy(&header, peek(reader, end).bytes + reader->offered, sizeof header);
        end = reader->offered + block_size(&header);
        if (end == reader->offered || end > LARGEST_BLOCK || peek(reader, end).size < end)
            return;
        unpacker_offer(reader->unpacker, text_after(peek(reader, end), reader->offered));
        reader->offered = end;
    }
}

static bool unpack(struct block_reader *reader, struct text stored, struct block_view *block)
{
    const struct unpacked *unpacked = unpacker_take(reader->unpacker, stored);
    if (!unpacked) {
        withdraw_offers(reader); /* the next block may begin within this one */
        return false;
    }
    reader->offered -= MIN(reader->offered, stored.size);
    memcpy(block->columns, unpacked->columns, sizeof block->columns);
    block->runs = unpacked->runs;
    return true;
}

/* Moves to the next byte that could begin a block. Returns how far that was. */
static size_t skip_to_marker(struct block_reader *reader)
{
    const char *from = reader->buffer + reader->start;
    const char *marker = memchr(from + 1, BLOCK_MARKER[0], reader->end - reader->start - 1);
    size_t skipped = marker ? (size_t)(marker - from) : reader->end - reader->start;
    reader->start += skipped;
    return skipped;
}

bool blocks_next(struct block_reader *reader, struct block_view *block)
{
    uint64_t skipped = 0;
    uint64_t damaged =
        UINT64_MAX; /* of those, before a block that the end of the file cuts short */
    offer_blocks(reader);
    for (;; skipped += skip_to_marker(reader)) {
        struct text bytes = peek(reader, sizeof block->header);
        if (bytes.size < sizeof block->header)
            break;
        memcpy(&block->header, bytes.bytes, bytes.size);
        size_t size = block_size(&block->header);
        bytes = peek(reader, size);
        if (bytes.size < size)
            damaged = MIN(damaged, skipped);
        if (size == 0 || bytes.size < size || !unpack(reader, bytes, block))
            continue;
        reader->start += size;
        block->is_before_tail =
            reader->head_size > 0 &&
            reader->state->size - (reader->end - reader->start) <= reader->head_size;
        reader->state->damaged_bytes += skipped;
        reader->state->has_end = block->header.type == BLOCK_END;
        reader->state->is_running &= !reader->state->has_end;
        block->follows_damage = skipped > 0;
        block->stored = bytes;
        return true;
    }
    withdraw_offers(reader);
    if (reader->state->has_end)
        skipped += reader->end - reader->start; /* nothing may follow the end */
    reader->state->damaged_bytes += MIN(damaged, skipped);
    return false;
}
