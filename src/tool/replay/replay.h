/* Runs a case file on an installed ggml, and says what is wrong and how to get around it. */
#ifndef TOOL_REPLAY_REPLAY_H
#define TOOL_REPLAY_REPLAY_H

#include "tool/result/result.h"

struct replay_options {
    const char *path;
    const char *ggml; /* these three may be NULL */
    const char *backend;
    const char *save_path;
    int threads;
    uint64_t timeout_ns;
    bool is_quick; /* the verdict alone */
};

/* Fails for a bad case file, or one that cannot be saved, but not for what ggml does. The result
 * has an error if the op is wrong or crashes, and else a warning if there is no verdict. */
struct result *replay(const struct replay_options *options);

#endif
