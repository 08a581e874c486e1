/* The models, requests and processes that the user chose. */
#ifndef TOOL_MODEL_SELECTION_H
#define TOOL_MODEL_SELECTION_H

#include "tool/model/identity.h"

/* Both ends are included. */
struct range {
    bool is_set;
    int64_t first;
    int64_t last;
};

static inline bool range_holds(struct range range, int64_t value)
{
    return !range.is_set || (value >= range.first && value <= range.last);
}

/* A zeroed one holds all. */
struct selection {
    const char *model;   /* a number, a role, or a pattern for a name or a file */
    const char *process; /* a rank, a pid, or a pattern for a program's name */
    struct range requests;
    /* Of a recording that is made with --keep, for reducing it: this part and no other. 0 for all.
     */
    uint64_t part;
    bool is_part_alone; /* as if nothing came before it */
};

static inline bool selection_is_set(const struct selection *selection)
{
    return selection->model || selection->process || selection->requests.is_set;
}

bool selection_holds_model(const struct selection *selection, const struct model *model);
bool selection_holds_process(const struct selection *selection, struct process_id id,
                             const char *name);

#endif
