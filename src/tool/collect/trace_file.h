/* The file that a recording goes to.
 *
 * Where a file of that name exists, the recording goes to NAME.partial and takes the name only if
 * it succeeds. If the program failed, or only I/O was recorded, or the earlier file was no trace,
 * that one is kept as NAME.old. */
#ifndef TOOL_COLLECT_TRACE_FILE_H
#define TOOL_COLLECT_TRACE_FILE_H

#include "core/format/writer.h"
#include "core/ring/clock.h"

struct trace_file {
    const char *wanted;
    const char *path; /* where the recording is; NULL once it is discarded */
    const char *kept; /* where an earlier file of the wanted name now is, or NULL */
    bool is_regular;
    int error; /* the first errno from writing */
    struct writer *writer;
    struct clock clock;

    int descriptor;
    struct ZSTD_CCtx_s *zstd;
};

/* Fails if it cannot be written. */
struct trace_file *trace_file_create(const char *path);

/* For a program that did not start. */
void trace_file_discard(struct trace_file *file);

void trace_file_close(struct trace_file *file, bool has_events, bool succeeded);

#endif
