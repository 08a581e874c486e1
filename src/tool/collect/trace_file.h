/* The file that a recording goes to.
 *
 * Where a file of that name exists, the recording goes to NAME.partial and takes the name only if
 * it succeeds. If the program failed, or only I/O was recorded, or the earlier file was no trace,
 * that one is kept as NAME.old, within the bound of core/ring/earlier.h. The same bound holds for
 * the NAME.partial that a killed recorder leaves. */
#ifndef TOOL_COLLECT_TRACE_FILE_H
#define TOOL_COLLECT_TRACE_FILE_H

#include "core/format/writer.h"
#include "core/ring/clock.h"

/* How the notice begins in the trace of a run that showed no runtime, and so is no good one. */
#define NOTHING_RECORDED "Nothing was recorded."
#define ONLY_IO_RECORDED "Only I/O was recorded."

struct trace_file {
    const char *wanted;
    const char *path;            /* where the recording is; NULL once it is discarded */
    const char *fate_of_earlier; /* in words, if an earlier file of the wanted name is kept */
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

/* Keeps an earlier file as PATH.old or the like. Returns words that say so, or NULL and sets errno.
 */
const char *trace_file_put_aside(const char *path);

#endif
