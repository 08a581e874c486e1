/* A hash table with chains. */
#include "target/probes/gpu/table.h"

#include <stdlib.h>

enum {
    FIRST_SIZE = 64
};

static struct entry **bucket_of(const struct table *table, uint64_t handle)
{
    return &table->buckets[(handle * 0x9E3779B97F4A7C15 >> 32) & (table->size - 1)];
}

void *table_find(const struct table *table, uint64_t handle)
{
    struct entry *entry = table->size ? *bucket_of(table, handle) : NULL;
    while (entry && entry->handle != handle)
        entry = entry->next;
    return entry;
}

static void link_entry(struct table *table, struct entry *entry)
{
    struct entry **bucket = bucket_of(table, entry->handle);
    entry->next = *bucket;
    *bucket = entry;
}

static void relink(void *state, void *table)
{
    link_entry(table, state);
}

static void grow(struct table *table)
{
    struct table larger = {.size = MAX(2 * table->size, (size_t)FIRST_SIZE), .count = table->count};
    larger.buckets = calloc(larger.size, sizeof *larger.buckets);
    if (!larger.buckets)
        return;
    table_each(table, relink, &larger);
    free(table->buckets);
    *table = larger;
}

void *table_get(struct table *table, uint64_t handle, size_t size)
{
    struct entry *entry = table_find(table, handle);
    if (entry)
        return entry;
    if (table->count >= table->size)
        grow(table);
    entry = table->size ? calloc(1, size) : NULL;
    if (entry) {
        entry->handle = handle;
        link_entry(table, entry);
        table->count++;
    }
    return entry;
}

void table_remove(struct table *table, uint64_t handle)
{
    struct entry *entry = table_find(table, handle);
    if (!entry)
        return;
    struct entry **link = bucket_of(table, handle);
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    table->count--;
    free(entry);
}

void table_each(struct table *table, void (*visit)(void *state, void *context), void *context)
{
    for (size_t i = 0; i < table->size; i++) {
        for (struct entry *entry = table->buckets[i], *next = NULL; entry; entry = next) {
            next = entry->next;
            visit(entry, context);
        }
    }
}

static void free_state(void *state, void *unused)
{
    free(state);
}

void table_clear(struct table *table)
{
    table_each(table, free_state, NULL);
    free(table->buckets);
    *table = (struct table){0};
}
