/* Names the functions that the sleeping threads of a living process are in. It reads their stacks
 * through /proc, and never attaches to the process or stops it. */
#ifndef TOOL_SYMBOLS_LIVE_STACKS_H
#define TOOL_SYMBOLS_LIVE_STACKS_H

#include <sys/types.h>

#include "core/common.h"

/* NULL if the process may not be read. It lasts as long as the job. */
struct live_stacks *live_stacks_open(pid_t pid);

/* The innermost first, each on a line. A library's name stands for its functions that have none.
 * With only these two registers, it ends early in code that needs a frame pointer. */
const char *live_stack(struct live_stacks *stacks, uint64_t stack_pointer, uint64_t address);

#endif
