/* Numbers with units, as people type them. */
#ifndef CORE_QUANTITY_H
#define CORE_QUANTITY_H

#include "core/common.h"

/* Moves past the digits. Returns -1 if there are none, or too many. */
int64_t take_number(const char **at);

/* These return 0 for what they cannot read. */

/* "512K", "64M", "1GiB": powers of 1024. */
uint64_t quantity_of_bytes(const char *word);

/* "250us", "50ms", "1.5s", "10m", "2h". */
uint64_t quantity_of_ns(const char *word);

#endif
