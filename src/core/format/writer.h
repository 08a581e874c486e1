/* Gathers events into columns and writes them out as blocks. */
#ifndef CORE_FORMAT_WRITER_H
#define CORE_FORMAT_WRITER_H

#include "core/format/events.h"

/* Where the file goes. */
struct writer_output {
    /* Gets the header, and then one whole block at a time. Returns 0 or an errno. */
    int (*write)(void *context, const void *bytes, size_t size);
    /* Optional. Returns the size of a zstd frame of at most `capacity` bytes, or 0 for none. */
    size_t (*compress)(void *context, void *out, size_t capacity, const void *in, size_t size);
    /* The best estimate so far of block_header.tick_length. */
    uint64_t (*tick_length)(void *context);
    void *context;
};

/* Whose events are being added. */
struct origin {
    uint32_t process;
    uint32_t thread;
    uint32_t tid;
    char name[32];
};

struct writer;

/* Writes the file's header. Returns NULL when out of memory. */
struct writer *writer_new(struct writer_output output);
void writer_free(struct writer *writer);

/* The first errno that writing met, or 0. From then on events are discarded. */
int writer_error(const struct writer *writer);

/* The bytes that have gone out. */
uint64_t writer_size(const struct writer *writer);

/* Says whose events follow, and the time, in ticks since the recording began, that they count from.
 */
void writer_select(struct writer *writer, const struct origin *origin, uint64_t ticks);

/* Adds an event `delta` ticks after the last one. */
void writer_add(struct writer *writer, uint32_t tag, uint64_t delta, struct text payload);

/* Adds events, each a word with its tag in the low half and its delta in the high half, up to the
 * first one that has a payload or no kind. Returns how many it took. */
size_t writer_add_words(struct writer *writer, const uint64_t *words, size_t count);

/* The time of the last event added. */
uint64_t writer_ticks(const struct writer *writer);

/* Adds an encoded event to a process's dictionary, which reaches the file before events do. */
void writer_define(struct writer *writer, uint32_t process, uint32_t tag, struct text payload);

/* Adds an event that belongs to a process as a whole. `fields` may be NULL. */
void writer_note(struct writer *writer, uint32_t process, uint64_t ticks, enum event_kind kind,
                 const void *fields);

void writer_flush(struct writer *writer);

/* Writes a block of another file, with its header. What has been added is not flushed first. */
void writer_add_block(struct writer *writer, struct text block);

/* After writer_finish(): goes on in another file, which has its header, and forgets any error. */
void writer_restart(struct writer *writer);

/* Flushes, and marks the file as complete. */
void writer_finish(struct writer *writer);

#endif
