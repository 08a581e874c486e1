/* A probe's own state for objects of the observed library, found by their address. */
#ifndef TARGET_PROBES_INTERPOSE_REGISTRY_H
#define TARGET_PROBES_INTERPOSE_REGISTRY_H

#include <stdatomic.h>

#include "core/common.h"

/* The first member of each state. */
struct registered {
    _Atomic(const void *) object; /* NULL while the state is spare */
    struct registered *next;
};

/* A list that only grows, and reuses the states of freed objects. It has no lock, so it needs no
 * care around fork. Each state is used by the one thread that is using its object. */
struct registry {
    _Atomic(struct registered *) first;
};

void *registry_find(struct registry *registry, const void *object);

/* Finds or makes the state: `size` bytes, all zero at first. NULL when out of memory. */
void *registry_get(struct registry *registry, const void *object, size_t size);

/* Zeroes the state and makes it spare. */
void registry_remove(void *state, size_t size);

/* Makes room for `count` items in a malloc'ed array, zeroing the new ones. */
bool reserve_items(void *array, size_t *capacity, size_t count, size_t item_size);
#define RESERVE(array, capacity, count) \
    ((count) <= (capacity) || reserve_items(&(array), &(capacity), (count), sizeof *(array)))

#endif
