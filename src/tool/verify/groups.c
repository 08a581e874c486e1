/* A group is the longest run of nodes that may be fused, and in which each feeds a later one. */
#include "tool/verify/groups.h"

#include "tool/dialect/fusions.h"
#include "tool/verify/reference.h"

enum {
    MOST_OPS = 16
};

static bool reads(const struct graph *graph, const struct tensor *node, const struct tensor *other)
{
    for (int i = 0; i < VERIFY_SOURCES; i++) {
        const struct tensor *source = source_of(graph, node, i);
        if (source && producer_of(graph, source) == other)
            return true;
    }
    return false;
}

static bool is_connected(const struct graph *graph, struct group group)
{
    group_each (node, graph, group) {
        bool feeds = index_of(graph, node) == group.last;
        group_each (later, graph, group)
            feeds |= reads(graph, later, node);
        if (!feeds)
            return false;
    }
    return true;
}

static bool shares_memory(const struct graph *graph, struct group group, const struct tensor *copy)
{
    group_each (node, graph, group) {
        for (int i = 0; i <= VERIFY_SOURCES; i++) {
            const struct tensor *other = i < VERIFY_SOURCES ? source_of(graph, node, i) : node;
            if (other && owner_of(graph, other) != copy && tensors_overlap(copy, other))
                return true;
        }
    }
    return false;
}

/* A new split may begin at the last node. Its copies then arrive in the middle of the group. */
static bool may_be_disturbed(const struct graph *graph, struct group group)
{
    for (int i = 0; i < VERIFY_SOURCES; i++) {
        const struct tensor *source = source_of(graph, &graph->tensors[group.last], i);
        if (source && is_copy(source) && shares_memory(graph, group, source))
            return true;
    }
    return false;
}

struct group group_at(const struct graph *graph, size_t first)
{
    const struct tensor *leader = &graph->tensors[first];
    int64_t tokens = is_op(leader, "MUL_MAT_ID") ? leader->shape[2] : rows_of(leader);
    const char *ops[MOST_OPS] = {leader->op};
    struct group group = {first, first};
    for (size_t next = first + 1, count = 1; next < graph->node_count && count < MOST_OPS; next++) {
        const struct tensor *node = &graph->tensors[next];
        if (!(node->flags & TENSOR_COMPUTED))
            continue;
        ops[count++] = node->op;
        struct group longer = {first, next};
        if (strcmp(node->backend, leader->backend) != 0 ||
            !fusion_begins_with(leader->backend, ops, count, tokens) ||
            reference_obstacle(graph, node) || may_be_disturbed(graph, longer))
            break;
        group = is_connected(graph, longer) ? longer : group;
    }
    /* The choice of experts is fused only together with the views that follow it. */
    for (const struct tensor *view = graph->tensors + group.last + 1;
         group.last > first && view < graph->tensors + graph->node_count &&
         view->flags & TENSOR_VIEW && strcmp(view->backend, leader->backend) == 0 &&
         group_has(graph, group, producer_of(graph, view));
         view++)
        group.last++;
    return group;
}
