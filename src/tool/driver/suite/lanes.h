/* The ways in which a workload can be captured. Each run has one lane, since they disturb each
 * other. */
#ifndef TOOL_DRIVER_SUITE_LANES_H
#define TOOL_DRIVER_SUITE_LANES_H

#include "tool/driver/rows.h"
#include "tool/driver/words.h"

struct capture {
    const struct lane *lane;
    json_t *workload; /* as the manifest has it */
    size_t pass;
    const char *path;
    const char *summary_path;
};

struct lane {
    const char *name;
    const char *tool; /* NULL for Sonde's own, whose capture is a trace */
    const char *file;
    /* What goes in front of the command. */
    void (*wrap)(const struct capture *capture, words *list);
    /* Writes the summary, and adds its rows. Returns the facts, or NULL. */
    json_t *(*summarize)(const struct capture *capture, struct rows *rows);
};

extern const struct lane trace_lane, heap_lane, causal_lane, counters_lane, samples_lane,
    syscalls_lane;

/* NULL ends the list. */
const char *const *lane_names(void);

/* NULL if there is none such, or for NULL. */
const struct lane *lane_named(const char *name);

/* Tries a host tool on `true`. Returns its `path` and `version`, and the `problem` that makes it
 * useless here, or null. */
json_t *lane_probe(const struct lane *lane, const char *scratch);

/* Splits each list of events into as few passes as the CPU can count at once. `wanted` may be null,
 * for the usual ones. Returns NULL, and why, if nothing can be counted. */
json_t *counters_plan(json_t *wanted, const char *scratch, const char **problem);

#endif
