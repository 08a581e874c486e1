/* Finishes the trace of a program that recorded itself and died, from the ring that it left. */
#ifndef TOOL_TRACE_RECOVER_H
#define TOOL_TRACE_RECOVER_H

#include "core/common.h"

/* The trace is the file's first bytes, and then the tail. Neither file is changed. */
struct recovery {
    uint64_t file_size; /* UINT64_MAX, and no tail, if there is no ring to merge */
    struct text tail;
};

/* `file` is open on `path`. */
struct recovery recover(const char *path, int file);

#endif
