/* A probe's state for a runtime's objects, by their handles. Use it under the probe's lock. */
#ifndef TARGET_PROBES_GPU_TABLE_H
#define TARGET_PROBES_GPU_TABLE_H

#include "core/common.h"

/* The first member of each state. */
struct entry {
    uint64_t handle;
    struct entry *next;
};

/* A zeroed one is empty. */
struct table {
    struct entry **buckets;
    size_t size;
    size_t count;
};

void *table_find(const struct table *table, uint64_t handle);

/* Finds the state, or makes a zeroed one. NULL when out of memory. States never move. */
void *table_get(struct table *table, uint64_t handle, size_t size);

/* Frees the state, if there is one. */
void table_remove(struct table *table, uint64_t handle);

void table_clear(struct table *table);

/* `visit` may remove the state that it is given. */
void table_each(struct table *table, void (*visit)(void *state, void *context), void *context);

#define HANDLE(pointer) ((uint64_t)(uintptr_t)(pointer))

#endif
