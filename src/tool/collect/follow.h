/* Prepares `sonde record --follow`. */
#ifndef TOOL_COLLECT_FOLLOW_H
#define TOOL_COLLECT_FOLLOW_H

#include "tool/model/request_tokens.h"

/* Reads a trace, and returns the path of a file for FOLLOW_VARIABLE. It lasts as long as the job.
 */
const char *follow_file_for(const char *trace_path);

/* The same in two steps. A run marks the requests that it has taken, so each needs a new file. The
 * contents are empty if no token was sampled. */
struct text follow_contents(const struct trace *trace, const struct requests *requests,
                            bool omits_last_tokens);

/* Returns the absolute path. */
const char *follow_save(const char *path, struct text contents);

#endif
