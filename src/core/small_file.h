/* The little text files of /proc and /sys. */
#ifndef CORE_SMALL_FILE_H
#define CORE_SMALL_FILE_H

#include "core/common.h"

/* Reads what fits in one call, and ends it with a NUL. Returns its size, which is 0 on failure.
 * Allocates nothing. */
size_t small_file_read(const char *path, char *text, size_t capacity);

/* The whole number that follows `skipped` words of a text, or -1. */
int64_t number_in(const char *text, unsigned skipped);

/* The whole number after `key` at the start of a line, or -1. */
int64_t number_named(const char *text, const char *key);

#endif
