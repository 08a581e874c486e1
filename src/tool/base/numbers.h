/* Numbers in options and files. Each error begins with `what`, such as "--runs". */
#ifndef TOOL_BASE_NUMBERS_H
#define TOOL_BASE_NUMBERS_H

#include "core/common.h"

uint64_t parse_whole(const char *what, const char *word, uint64_t least, uint64_t most);

/* "2%" or "0.02", from 0 to 1. */
double parse_share(const char *what, const char *word);

/* "250ms", "1.5s", "10m", "2h" or bare seconds, in nanoseconds. */
uint64_t parse_timeout(const char *what, const char *word);

#endif
