/* Makes the files of a kept recording out of the blocks of others. */
#ifndef TOOL_COLLECT_EXCERPT_H
#define TOOL_COLLECT_EXCERPT_H

#include "tool/collect/trace_file.h"
#include "tool/model/trace.h"

/* Its times and its process's number are those of its own run. */
struct slow_request {
    uint64_t number;
    uint64_t slow_ns;
    uint64_t process;
    uint64_t pid;
    uint64_t context;
    int64_t sequence;
    uint64_t began;
    uint64_t end;
};

/* A file whose ticks are nanoseconds. What a killed process left under this name is removed. */
struct trace_file *kept_file_create(const char *folder, const char *name);

void kept_file_append_all(struct trace_file *file, const char *path);

/* Gives it its name, once it is on the disk. */
void kept_file_commit(struct trace_file *file, const char *path);

/* Notes how far each context has got in each block, while `trace` reads one part. */
struct pass_ends *pass_ends_begin(struct trace *trace);

/* Keeps a part's events from the request's arrival until shortly after its end, or about the first
 * `most` bytes of those. */
void excerpt_write(const char *folder, const char *part, const struct pass_ends *ends,
                   const struct slow_request *request, uint64_t most);

#endif
