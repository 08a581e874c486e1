/* Whole files and folders. */
#ifndef TOOL_BASE_FILES_H
#define TOOL_BASE_FILES_H

#include "tool/base/vector.h"

/* Its first `limit` bytes, followed by a NUL. Fails if it cannot be read. */
struct text file_read(const char *path, size_t limit);

/* Its last bytes, followed by a NUL. Empty if it cannot be read. */
struct text file_tail(const char *path, size_t size);

/* Of a regular file, or -1. */
int64_t file_size(const char *path);

/* As `xxhsum -H2` prints it; NULL if the file cannot be read. */
const char *file_hash(const char *path);

/* As /dev/stdin and /dev/fd/3 do. */
bool names_descriptor(const char *path);

bool is_folder(const char *path);
bool is_same_file(const char *path, const char *other);

/* With its parents. It may exist. */
void folder_make(const char *path);

/* With all that it holds. Links are not followed. */
void folder_remove(const char *path);

/* The folder for temporary files. */
const char *scratch_parent(void);

/* The descriptor of a file there that has no name, or -1 with errno set. */
int file_for_scratch(void);

/* A private folder that is removed when the job ends. */
const char *folder_for_scratch(void);

/* Fails if there is no such file. */
const char *absolute_path(const char *path);

#endif
