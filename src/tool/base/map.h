/* Numbers distinct keys 0, 1, 2… in the order that they are first seen. Values go in a vector. */
#ifndef TOOL_BASE_MAP_H
#define TOOL_BASE_MAP_H

#include "tool/base/vector.h"

/* A zeroed map is empty. */
struct map {
    VECTOR(struct text) keys; /* copies, which never move */
    uint32_t *slots;          /* a key's number + 1 */
    size_t slot_count;
    uint32_t last; /* for map_number_again() */
};

uint32_t map_number(struct map *map, struct text key);

/* The same, but faster where a key is mostly the one before. */
static inline uint32_t map_number_again(struct map *map, struct text key)
{
    if (map->last >= map->keys.count || !text_equal(map->keys.items[map->last], key))
        map->last = map_number(map, key);
    return map->last;
}

/* Its number, or -1. */
int64_t map_find(const struct map *map, struct text key);

/* Forgets all keys, and releases their memory. */
void map_clear(struct map *map);

static inline bool map_holds(const struct map *map, struct text key)
{
    return map_find(map, key) >= 0;
}

/* For a key that is a value without padding. */
#define map_number_of(map, value) \
    map_number(map, (struct text){(const char *)&(value), sizeof(value)})
#define map_holds_of(map, value) \
    map_holds(map, (struct text){(const char *)&(value), sizeof(value)})

#endif
