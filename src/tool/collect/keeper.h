/* The recorder's side of --keep: it cuts the recording into parts, and has the old ones reduced by
 * a process of its own, so that neither the drain nor its memory depends on that. */
#ifndef TOOL_COLLECT_KEEPER_H
#define TOOL_COLLECT_KEEPER_H

#include "tool/base/job.h"
#include "tool/collect/rings.h"
#include "tool/collect/trace_file.h"

struct keeper;

/* Takes over what earlier runs have kept under this name. With `waits`, the drain waits rather
 * than lose a part that has not been reduced. */
struct keeper *keeper_open(const char *path, uint64_t limit, bool waits,
                           void (*tell)(const char *message));

/* Begins this run's first part. The file goes on from part to part, under the user's name. */
struct trace_file *keeper_begin(struct keeper *keeper, const struct recording_event *description);

/* Between two rounds of the drain. It cannot fail. Returns whether it began a new part. */
bool keeper_serve(struct keeper *keeper, struct rings *rings);

/* The process that reduces now, or 0. */
pid_t keeper_reducer(const struct keeper *keeper);

/* That process is Sonde again, under another name. Both take the words of main(). */
bool keeper_is_reducer(int count, char *const *words);
bool keeper_reduce(char *const *words, struct failure *failure);

/* Once the file is closed: finishes what is left to reduce. */
void keeper_finish(struct keeper *keeper);

#endif
