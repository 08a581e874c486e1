/* Each kind of group is checked thoroughly when it first comes, and each group lightly. After that
 * they take turns, so that checking costs each token about the same. */
#include "tool/verify/schedule.h"

#include "core/hash.h"
#include "tool/verify/check.h"
#include "tool/verify/groups.h"

enum {
    TOKENS_BETWEEN_CHECKS = 64,
    MOST_REMEMBERED = 1 << 20
};

static void mix(uint64_t *hash, const void *bytes, size_t size)
{
    *hash = *hash * 0x100000001B3 + hash_bytes(bytes, size);
}

static void mix_layout(uint64_t *hash, const struct graph *graph, const struct tensor *tensor)
{
    const char *buffer = owner_of(graph, tensor)->backend;
    mix(hash, tensor->type, strlen(tensor->type));
    mix(hash, tensor->shape, sizeof tensor->shape);
    mix(hash, tensor->strides, sizeof tensor->strides);
    mix(hash, buffer, strlen(buffer));
}

static struct scheduled_group describe_group(const struct graph *graph, struct group group)
{
    struct scheduled_group entry = {group, .has_obstacle = check_obstacle(graph, group) != NULL};
    group_each (node, graph, group) {
        entry.nodes++;
        mix(&entry.kind, node->op, strlen(node->op));
        mix(&entry.kind, node->parameters, sizeof node->parameters);
        mix_layout(&entry.kind, graph, node);
        mix(&entry.name, node->op, strlen(node->op));
        mix(&entry.name, node->name, strlen(node->name));
        for (int i = 0; i < VERIFY_SOURCES; i++) {
            const struct tensor *source = source_of(graph, node, i);
            if (source)
                mix_layout(&entry.kind, graph, source);
            if (source && source->flags & TENSOR_WEIGHT)
                mix(&entry.name, source->name, strlen(source->name));
        }
    }
    return entry;
}

void schedule_describe(struct schedule *schedule, const struct graph *graph)
{
    int64_t tokens = 1;
    schedule->groups.count = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct tensor *node = &graph->tensors[i];
        if (!(node->flags & TENSOR_COMPUTED))
            continue;
        const struct tensor *weight = is_op(node, "MUL_MAT") ? source_of(graph, node, 0) : NULL;
        if (weight && weight->flags & TENSOR_WEIGHT)
            tokens = MAX(tokens, rows_of(node));
        struct scheduled_group entry = describe_group(graph, group_at(graph, i));
        *vector_push(&schedule->groups) = entry;
        i = entry.group.last;
    }
    schedule->period = (uint64_t)MAX(TOKENS_BETWEEN_CHECKS / tokens, 1);
}

bool schedule_choose(const struct schedule *schedule, size_t index, enum effort *effort)
{
    const struct scheduled_group *entry = &schedule->groups.items[index];
    *effort = schedule->checks_all                            ? EFFORT_ALL
              : map_holds_of(&schedule->checked, entry->kind) ? EFFORT_LIGHT
                                                              : EFFORT_THOROUGH;
    /* Neighbours have their turn together, which takes half as many stops. */
    uint64_t turn = index * schedule->period / schedule->groups.count;
    return *effort != EFFORT_LIGHT || schedule->graphs % schedule->period == turn ||
           !map_holds_of(&schedule->checked, entry->name);
}

void schedule_note_checked(struct schedule *schedule, size_t index)
{
    if (schedule->checked.keys.count >= MOST_REMEMBERED)
        return;
    map_number_of(&schedule->checked, schedule->groups.items[index].kind);
    map_number_of(&schedule->checked, schedule->groups.items[index].name);
}
