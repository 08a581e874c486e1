/* Reads a trace file block by block, and steps over what is damaged. */
#ifndef TOOL_TRACE_BLOCKS_H
#define TOOL_TRACE_BLOCKS_H

#include "tool/trace/span_runs.h"

/* Valid until the next block is read. */
struct block_view {
    struct block_header header;
    struct text columns[COLUMN_COUNT];
    const struct span_runs *runs; /* NULL without blocks_find_runs() */
    bool follows_damage;
    bool is_before_tail; /* so that the events which follow it may be left out */
    struct text stored;  /* as it is in the file, with its header */
};

struct file_state {
    uint64_t size;
    uint64_t damaged_bytes;
    bool has_end;
    bool is_running;          /* it has no end yet, and its recorder lives */
    uint64_t unread_ns;       /* the time before the tail, if only that is read */
    uint64_t bytes_ahead;     /* for a follower: what the file holds past the reading, */
    uint64_t written_unix_ns; /* and when it was last written to */
    bool has_ring_merged;
    bool is_import;
    uint64_t skipped_arguments; /* by the import */
};

/* At the end of a growing file, `wait` waits a while. It returns false once no more will come. */
struct follower {
    bool (*wait)(void *state);
    void *state;
    uint64_t tail_size; /* to begin with, uncompressed; 0 for the whole file */
    uint64_t limit;     /* without `wait`: the bytes to read; 0 for all that are there */
};

struct block_reader;

/* Fails, with the cause, unless this is a trace that this version can read or import. A pipe will
 * do. */
struct block_reader *blocks_open(const char *path, struct file_state *state,
                                 struct follower follower);

/* The same for a file that is open, and that it will close. */
struct block_reader *blocks_adopt(const char *path, int descriptor, struct file_state *state);

/* Goes on with another file in the same way. The last block stays valid only in its header. */
void blocks_switch(struct block_reader *reader, const char *path, int descriptor);

/* That of the file that is being read, whichever links led to it. */
const char *blocks_folder(const struct block_reader *reader);

/* Has the later blocks come with their runs of plain spans. */
void blocks_find_runs(struct block_reader *reader);

/* Returns false at the end of the file. */
bool blocks_next(struct block_reader *reader, struct block_view *block);

#endif
