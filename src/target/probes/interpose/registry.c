/* A probe's own state for objects of the observed library. */
#include "target/probes/interpose/registry.h"

#include <errno.h>
#include <stdlib.h>

void *registry_find(struct registry *registry, const void *object)
{
    struct registered *state = object ? atomic_load(&registry->first) : NULL;
    while (state && atomic_load(&state->object) != object)
        state = state->next;
    return state;
}

void *registry_get(struct registry *registry, const void *object, size_t size)
{
    struct registered *state = registry_find(registry, object);
    if (state || !object)
        return state;
    for (state = atomic_load(&registry->first); state; state = state->next) {
        const void *spare = NULL;
        if (atomic_compare_exchange_strong(&state->object, &spare, object))
            return state;
    }
    int saved_errno = errno;
    state = calloc(1, size);
    errno = saved_errno;
    if (!state)
        return NULL;
    atomic_init(&state->object, object);
    state->next = atomic_load(&registry->first);
    while (!atomic_compare_exchange_weak(&registry->first, &state->next, state))
        ;
    return state;
}

void registry_remove(void *state, size_t size)
{
    struct registered *head = state;
    memset(head + 1, 0, size - sizeof *head);
    atomic_store(&head->object, NULL);
}

bool reserve_items(void *array, size_t *capacity, size_t count, size_t item_size)
{
    int saved_errno = errno;
    char *items = NULL;
    memcpy(&items, array, sizeof items);
    size_t grown = MAX(count, *capacity * 2);
    items = reallocarray(items, grown, item_size);
    errno = saved_errno;
    if (!items)
        return false;
    memset(items + *capacity * item_size, 0, (grown - *capacity) * item_size);
    memcpy(array, &items, sizeof items);
    *capacity = grown;
    return true;
}
