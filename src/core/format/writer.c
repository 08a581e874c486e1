/* Gathers events into columns and writes them out as blocks. */
#include "core/format/writer.h"

#include <stdlib.h>

#include "core/format/file.h"
#include "core/format/payload.h"

/* A cut loses the block that it falls in. So blocks start small and grow with the file, and a cut
 * costs a short trace an eighth of its events rather than all of them. */
enum {
    FIRST_BLOCK_EVENTS = 64,
    BLOCK_GROWTH_DIVISOR = 8
};

/* The times of nodes, sketches and whole tensors hardly compress, and trying is most of what a
 * drain does then. After a large column has shrunk by less than an eighth, the next few of its kind
 * are stored as they are. */
enum {
    LARGE_COLUMN = 2 << 10,
    LEAST_GAIN_DIVISOR = 8,
    COLUMNS_SKIPPED = 15
};

/* Room for a thread event and the event after it. */
enum {
    PAYLOAD_RESERVE = 2 * (EVENT_MAX_PAYLOAD + VARINT_MAX_SIZE)
};

_Static_assert(BLOCK_MAX_EVENTS *VARINT_MAX_SIZE <= COLUMN_MAX_SIZE, "times always fit");

struct block {
    enum block_type type;
    struct origin origin;
    bool origin_written;
    uint64_t ticks; /* of the last event */
    uint64_t first_tick;
    uint64_t last_tick;
    size_t count;
    size_t times_size;
    size_t payloads_size;
    uint32_t tags[BLOCK_MAX_EVENTS];
    uint8_t times[COLUMN_MAX_SIZE];
    uint8_t payloads[COLUMN_MAX_SIZE];
};

struct writer {
    struct writer_output output;
    int error;
    uint64_t events_written;
    uint64_t bytes_written;
    size_t block_events; /* the size at which a block is full */
    unsigned to_skip[COLUMN_COUNT];
    struct block dictionary;
    struct block events;
    uint8_t stored[sizeof(struct block_header) + (size_t)COLUMN_COUNT * COLUMN_MAX_SIZE];
};

static void write_out(struct writer *writer, const void *bytes, size_t size)
{
    if (!writer->error)
        writer->error = writer->output.write(writer->output.context, bytes, size);
    writer->bytes_written += size;
}

struct writer *writer_new(struct writer_output output)
{
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->output = output;
    writer->block_events = FIRST_BLOCK_EVENTS;
    writer->dictionary.type = BLOCK_DICTIONARY;
    writer->events.type = BLOCK_EVENTS;

    struct file_header header = {.version = FILE_VERSION};
    memcpy(header.magic, FILE_MAGIC, sizeof header.magic);
    if (output.compress) {
        header.required = FEATURE_ZSTD;
        memcpy(header.required_names, "zstd", sizeof "zstd");
    }
    write_out(writer, &header, sizeof header);
    return writer;
}

void writer_free(struct writer *writer)
{
    free(writer);
}

int writer_error(const struct writer *writer)
{
    return writer->error;
}

uint64_t writer_size(const struct writer *writer)
{
    return writer->bytes_written;
}

static size_t store_column(struct writer *writer, uint8_t *out, const void *column, size_t size,
                           unsigned *to_skip)
{
    size_t stored = 0;
    if (size >= LARGE_COLUMN && *to_skip > 0) {
        --*to_skip;
    } else if (writer->output.compress && size > 1) {
        stored = writer->output.compress(writer->output.context, out, size - 1, column, size);
        if (size >= LARGE_COLUMN && (stored == 0 || size - stored < size / LEAST_GAIN_DIVISOR))
            *to_skip = COLUMNS_SKIPPED;
    }
    if (stored > 0)
        return stored;
    memcpy(out, column, size);
    return size;
}

static void write_block(struct writer *writer, struct block *block, enum block_type type)
{
    const void *columns[COLUMN_COUNT] = {block->tags, block->times, block->payloads};
    struct block_header header = {
        .type = type,
        .size = {(uint32_t)(block->count * sizeof *block->tags), (uint32_t)block->times_size,
                 (uint32_t)block->payloads_size},
        .tick_length = writer->output.tick_length(writer->output.context),
        .first_tick = block->first_tick,
        .last_tick = MAX(block->last_tick, block->ticks),
    };
    uint8_t *body = writer->stored + sizeof header;
    size_t size = 0;
    for (int i = 0; i < COLUMN_COUNT && !writer->error; i++) {
        header.stored_size[i] = (uint32_t)store_column(writer, body + size, columns[i],
                                                       header.size[i], &writer->to_skip[i]);
        size += header.stored_size[i];
    }
    memcpy(header.marker, BLOCK_MARKER, sizeof header.marker);
    header.body_checksum = checksum(body, size);
    header.header_checksum = block_header_checksum(&header);
    memcpy(writer->stored, &header, sizeof header);
    write_out(writer, writer->stored, sizeof header + size);

    writer->events_written += block->count;
    uint64_t grown = writer->events_written / BLOCK_GROWTH_DIVISOR;
    writer->block_events = MIN(MAX(grown, FIRST_BLOCK_EVENTS), BLOCK_MAX_EVENTS);
    block->count = block->times_size = block->payloads_size = 0;
    block->last_tick = 0;
    block->origin_written = false;
}

void writer_flush(struct writer *writer)
{
    if (writer->dictionary.count > 0)
        write_block(writer, &writer->dictionary, BLOCK_DICTIONARY);
    if (writer->events.count > 0)
        write_block(writer, &writer->events, BLOCK_EVENTS);
}

void writer_finish(struct writer *writer)
{
    writer_flush(writer);
    write_block(writer, &writer->events, BLOCK_END);
}

void writer_add_block(struct writer *writer, struct text block)
{
    write_out(writer, block.bytes, block.size);
}

void writer_restart(struct writer *writer)
{
    writer->error = 0;
    writer->bytes_written = writer->events_written = 0;
    writer->block_events = FIRST_BLOCK_EVENTS;
}

static void append(struct block *block, uint32_t tag, uint64_t delta, struct text payload)
{
    block->tags[block->count++] =
        payload.size ? tag | TAG_HAS_PAYLOAD : tag & ~(uint32_t)TAG_HAS_PAYLOAD;
    block->times_size =
        (size_t)(varint_put(block->times + block->times_size, delta) - block->times);
    block->ticks += delta;
    if (payload.size) {
        uint8_t *out = varint_put(block->payloads + block->payloads_size, payload.size);
        memcpy(out, payload.bytes, payload.size);
        block->payloads_size = (size_t)(out - block->payloads) + payload.size;
    }
}

static struct text encode(uint8_t *out, size_t capacity, enum event_kind kind, const void *fields)
{
    struct encoder encoder = {.out = out, .capacity = capacity};
    if (fields)
        payload_encode(&encoder, kind, fields);
    return (struct text){(const char *)out, encoder.size <= capacity ? encoder.size : 0};
}

/* Afterwards one event fits, and the block says whose it is. */
static void make_room(struct writer *writer, struct block *block)
{
    if (block->count + 2 > writer->block_events ||
        block->payloads_size + PAYLOAD_RESERVE > COLUMN_MAX_SIZE)
        writer_flush(writer);
    if (block->origin_written)
        return;
    const struct origin *origin = &block->origin;
    struct thread_event thread = {
        .process = origin->process,
        .thread = origin->thread,
        .tid = origin->tid,
        .name = {origin->name, strnlen(origin->name, sizeof origin->name)},
        .ticks = block->ticks,
    };
    uint8_t payload[sizeof *origin + (size_t)5 * VARINT_MAX_SIZE];
    block->first_tick = block->count ? MIN(block->first_tick, block->ticks) : block->ticks;
    append(block, EVENT_THREAD, 0, encode(payload, sizeof payload, EVENT_THREAD, &thread));
    block->origin_written = true;
}

static void select_origin(struct block *block, const struct origin *origin, uint64_t ticks)
{
    if (block->ticks == ticks && memcmp(&block->origin, origin, sizeof *origin) == 0)
        return;
    if (block->count > 0)
        block->last_tick = MAX(block->last_tick, block->ticks);
    block->origin = *origin;
    block->origin_written = false;
    block->ticks = ticks;
}

void writer_select(struct writer *writer, const struct origin *origin, uint64_t ticks)
{
    select_origin(&writer->events, origin, ticks);
}

uint64_t writer_ticks(const struct writer *writer)
{
    return writer->events.ticks;
}

void writer_add(struct writer *writer, uint32_t tag, uint64_t delta, struct text payload)
{
    make_room(writer, &writer->events);
    append(&writer->events, tag, delta, payload);
}

static inline bool is_plain(uint64_t word)
{
    return (int8_t)word > 0;
}

size_t writer_add_words(struct writer *writer, const uint64_t *words, size_t count)
{
    struct block *block = &writer->events;
    size_t taken = 0;
    while (taken < count && is_plain(words[taken])) {
        make_room(writer, block);
        size_t limit = MIN(count - taken, writer->block_events - block->count);
        uint32_t *tags = block->tags + block->count;
        uint8_t *times = block->times + block->times_size;
        uint64_t ticks = block->ticks;
        size_t i = 0;
        for (; i < limit; i++) {
            uint64_t word = words[taken + i];
            if (UNLIKELY(!is_plain(word)))
                break;
            tags[i] = (uint32_t)word;
            times = varint_put(times, word >> 32);
            ticks += word >> 32;
        }
        block->count += i;
        block->times_size = (size_t)(times - block->times);
        block->ticks = ticks;
        taken += i;
    }
    return taken;
}

void writer_define(struct writer *writer, uint32_t process, uint32_t tag, struct text payload)
{
    select_origin(&writer->dictionary, &(struct origin){.process = process}, 0);
    make_room(writer, &writer->dictionary);
    append(&writer->dictionary, tag, 0, payload);
}

void writer_note(struct writer *writer, uint32_t process, uint64_t ticks, enum event_kind kind,
                 const void *fields)
{
    uint8_t payload[EVENT_MAX_PAYLOAD];
    writer_select(writer, &(struct origin){.process = process}, ticks);
    writer_add(writer, kind, 0, encode(payload, sizeof payload, kind, fields));
}
