/* Reads a trace file block by block, and steps over what is damaged. */
#ifndef TOOL_TRACE_BLOCKS_H
#define TOOL_TRACE_BLOCKS_H

#include "core/format/file.h"

/* Valid until the next block is read. */
struct block_view {
    struct block_header header;
    struct text columns[COLUMN_COUNT];
    bool follows_damage;
};

struct file_state {
    uint64_t size;
    uint64_t damaged_bytes;
    bool has_end;
    bool has_ring_merged;
    bool is_import;
    uint64_t skipped_arguments; /* by the import */
};

/* At the end of a growing file, `wait` waits a while. It returns false once no more will come. */
struct follower {
    bool (*wait)(void *state);
    void *state;
};

struct block_reader;

/* Fails, with the cause, unless this is a trace that this version can read or import. A pipe will
 * do. */
struct block_reader *blocks_open(const char *path, struct file_state *state,
                                 struct follower follower);

/* Returns false at the end of the file. */
bool blocks_next(struct block_reader *reader, struct block_view *block);

#endif
