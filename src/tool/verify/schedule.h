/* Chooses which groups of each graph are checked, and how thoroughly. */
#ifndef TOOL_VERIFY_SCHEDULE_H
#define TOOL_VERIFY_SCHEDULE_H

#include "tool/base/map.h"
#include "tool/verify/sample.h"

struct scheduled_group {
    struct group group;
    uint32_t nodes;
    bool has_obstacle;
    uint64_t kind; /* a hash of its backend, ops, types and shapes */
    uint64_t name; /* a hash of its ops, names and weights */
};

struct schedule {
    bool checks_all;
    uint64_t graphs; /* that were begun */
    uint64_t period;
    VECTOR(struct scheduled_group) groups;
    struct map checked; /* kinds and names */
};

void schedule_describe(struct schedule *schedule, const struct graph *graph);

/* False if the group is left out of this run of the graph. */
bool schedule_choose(const struct schedule *schedule, size_t index, enum effort *effort);

void schedule_note_checked(struct schedule *schedule, size_t index);

#endif
