/* Where a command's result goes: standard output, or a file that appears only when it is whole. */
#ifndef TOOL_BASE_OUTPUT_H
#define TOOL_BASE_OUTPUT_H

#include <stdio.h>

struct output {
    FILE *stream;
    const char *path; /* NULL for standard output */
    const char
        *replaced; /* the file that it will become; NULL when writing in place, as to a pipe */
    const char *temporary; /* its name until then; NULL while it has none */
};

/* `path` may be NULL or "-". `input`, if not NULL, is a file that must not be overwritten. */
struct output *output_open(const char *path, const char *input);

/* Fails if the two are one file. Either may be NULL. */
void output_spare(const char *path, const char *input);

/* Fails if anything could not be written. Until this, an earlier file of that name is untouched. */
void output_commit(struct output *output);

/* The file that a path names once symbolic links are followed; the path itself if there is none. */
const char *followed_path(const char *path);

#endif
