/* Where the trace of a program that records itself goes: a file, a sink, or both. */
#ifndef TARGET_RECORDER_SELF_OUTPUT_H
#define TARGET_RECORDER_SELF_OUTPUT_H

#include <sys/types.h>

#include "core/format/paths.h"
#include "core/format/writer.h"
#include "core/ring/session.h"
#include "target/recorder/self/sink.h"

/* It holds no descriptor, since the program might close it and use the number again. */
struct output {
    char path[PATH_MAX];    /* absolute; empty for none */
    char earlier[PATH_MAX]; /* where a file of that name was moved to, or empty */
    ino_t inode;
    uint64_t first_block; /* the checksum of its header */
    struct sink *sink;
    struct clock clock;
    struct writer *writer;
};

/* Makes a path absolute, and follows a link. Returns 0 or an errno. */
int output_resolve(const char *path, char out[PATH_MAX]);

/* Begins the trace. `path` is resolved, or empty; `sink` may be NULL. Returns 0 or an errno. */
int output_open(struct output *output, const char *path, struct sink *sink,
                const struct session *session);

/* Finishes the trace. Returns the first errno of all its writing, or 0. */
int output_close(struct output *output);

/* Instead of that: puts an earlier file back. */
void output_discard(struct output *output);

#endif
