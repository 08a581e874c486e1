/* A hash table with linear probing, at most half full. */
#include "tool/base/map.h"

#include "core/hash.h"

static uint32_t *slot_of(const struct map *map, struct text key)
{
    for (size_t at = hash_bytes(key.bytes, key.size);; at++) {
        uint32_t *slot = &map->slots[at & (map->slot_count - 1)];
        if (*slot == 0 || text_equal(map->keys.items[*slot - 1], key))
            return slot;
    }
}

static void grow(struct map *map)
{
    size_t count = MAX(map->slot_count * 2, 16);
    uint32_t *slots = allocate(count, sizeof *slots);
    release(map->slots);
    map->slots = slots;
    map->slot_count = count;
    for (size_t i = 0; i < map->keys.count; i++)
        *slot_of(map, map->keys.items[i]) = (uint32_t)i + 1;
}

uint32_t map_number(struct map *map, struct text key)
{
    if (map->keys.count * 2 >= map->slot_count)
        grow(map);
    uint32_t *slot = slot_of(map, key);
    if (*slot == 0) {
        struct text copy = text_copy(key);
        *vector_push(&map->keys) = copy;
        *slot = (uint32_t)map->keys.count;
    }
    return *slot - 1;
}

int64_t map_find(const struct map *map, struct text key)
{
    return map->slot_count > 0 ? (int64_t)*slot_of(map, key) - 1 : -1;
}

void map_clear(struct map *map)
{
    vector_each (key, &map->keys)
        release((void *)key->bytes);
    release(map->keys.items);
    release(map->slots);
    *map = (struct map){0};
}
