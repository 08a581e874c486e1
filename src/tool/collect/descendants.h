/* The processes that the program leaves behind, such as a daemon.
 *
 * The recorder is a subreaper: a descendant whose parent ends becomes its child. So some descendant
 * lives for exactly as long as the recorder has a child that it did not start itself. Once the
 * program runs, nothing here fails. */
#ifndef TOOL_COLLECT_DESCENDANTS_H
#define TOOL_COLLECT_DESCENDANTS_H

#include <sys/types.h>

#include "core/format/events.h"
#include "tool/base/vector.h"

struct descendants {
    VECTOR(pid_t) others; /* children from before the program: helpers, or a shell's `>(tee log)` */
    pid_t program;        /* these three are no descendants either; each may be 0 */
    pid_t reducer;
    pid_t terminal_holder;
    struct totals_event totals; /* of those that have ended */
};

/* Just before the program starts. Without `adopts`, orphans go where they would without Sonde. */
void descendants_begin(struct descendants *descendants, bool adopts);

/* Collects those that have ended. */
void descendants_reap(struct descendants *descendants);

/* Those that have lost their parents, and have not been collected. */
struct orphans {
    unsigned count;
    bool share_our_group; /* one at least, so that Ctrl-C would reach it */
    char names[160];      /* "llama-server (pid 7), sleep (pid 9) and 2 more" */
};

struct orphans descendants_orphans(const struct descendants *descendants);

#endif
