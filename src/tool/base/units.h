/* Quantities as people read them: three significant digits, and a unit. */
#ifndef TOOL_BASE_UNITS_H
#define TOOL_BASE_UNITS_H

#include "core/common.h"

const char *show_duration(double ns);
const char *show_share(double fraction);
const char *show_real(double value);

/* With a decimal prefix: "1.50 kB", "13.6 GB/s". */
const char *show_scaled(double value, const char *unit);

/* In full: "1,234,567". */
const char *show_count(uint64_t count);

/* "1 token", "2 tokens". */
const char *show_plural(uint64_t count, const char *noun);

/* For pasting into a shell. */
const char *shell_quoted(const char *word);

#endif
