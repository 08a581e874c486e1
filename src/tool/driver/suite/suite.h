/* Runs a catalogue of workloads into a folder, and reads such folders.
 *
 * The folder is the only state. Its manifest fixes every execution before the first one runs, and
 * an execution's record is written last, whole or not at all. So a run can stop anywhere and
 * resume, and `suite`, `report`, `check` and `diff` all judge a folder by the same code. */
#ifndef TOOL_DRIVER_SUITE_SUITE_H
#define TOOL_DRIVER_SUITE_SUITE_H

#include "tool/driver/words.h"
#include "tool/result/result.h"

struct suite_options {
    const char *file;
    const char *folder;
    words names; /* those with any of these names or tags run; without either, all do */
    words tags;
    words lanes; /* beside each workload's own */
    bool drops_lanes;
    bool has_controls;
    bool accepts_finished;
    uint64_t repeat;  /* or 0 */
    const char *seed; /* or NULL */
    void (*tell)(const char *message);
};

struct result *suite_run(const struct suite_options *options);

/* Validates a folder again, and changes nothing in it. */
struct result *suite_report(const char *path);

/* Has the finding `no-metric` if nothing could be compared. */
struct result *suite_diff(const char *a, const char *b, double margin);

#endif
