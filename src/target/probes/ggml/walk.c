/* ggml's Vulkan backend asks ggml_is_empty() of each node just before it records the node's
 * kernels, and skips the nodes that it has fused with the one before. Following those calls names
 * every kernel without the eval callback, so fusion stays on and nothing waits.
 *
 * The backend also asks about other tensors, and older builds go through the graph twice. So the
 * walk starts at the split's first node, starts over there until a kernel has been recorded, and
 * otherwise only moves forward. If the first kernel is not the first node's, this build does not
 * work that way, and no kernel is given a node. */
#include "target/probes/ggml/walk.h"

#include <stdio.h>

#include "target/recorder/recorder.h"

struct walk {
    const struct split *split;
    struct planned_node *nodes;
    bool has_named;
};

static THREAD_LOCAL struct walk walk;

/* CUDA replays a captured graph without looking at its nodes. */
bool walk_is_possible(const struct split *split)
{
    return starts_with(split->backend, "Vulkan");
}

static uint32_t define_fused(struct node node, struct planned_node *first, size_t count)
{
    if (first->fused_id && first->fused_count == count && count == 2)
        return first->fused_id;
    char further[96] = "";
    for (size_t i = 2, used = 0; i < count && used < sizeof further; i++)
        used += (size_t)snprintf(further + used, sizeof further - used, "+%s",
                                 ggml.op_desc(first[i].tensor));
    node.further = further;
    int64_t layer = first->layer;
    first->fused_count = count;
    return first->fused_id = node_define(node, walk.split->backend, &layer);
}

/* The kernels since the last visit computed all nodes before `end`. */
static void leave_node(size_t end)
{
    size_t order = (size_t)recorder_cursor.order;
    if (!recorder_cursor.is_claimed)
        return;
    recorder_cursor.is_claimed = false;
    if (!walk.has_named && order > 0) {
        recorder_cursor = (struct node_cursor){0};
        return;
    }
    struct planned_node *first = &walk.nodes[order];
    struct node node = {first->tensor, end - order > 1 ? first[1].tensor : NULL};
    uint32_t id = node.fused ? define_fused(node, first, end - order) : first->id;
    node_tell_shape(node, id);
    EMIT(NODE_QUEUED, node_queued, id, order);
    walk.has_named = true;
}

static void visit(const void *tensor)
{
    if (tensor == walk.nodes->tensor && !walk.has_named && !recorder_cursor.is_claimed) {
        recorder_cursor = (struct node_cursor){visit, .is_on_node = true};
        return;
    }
    if (!recorder_cursor.is_on_node || !tensor_is_computed(tensor))
        return;
    for (size_t next = (size_t)recorder_cursor.order + 1; next < walk.split->count; next++) {
        if (walk.nodes[next].tensor == tensor) {
            leave_node(next);
            recorder_cursor.order = (int64_t)next;
            return;
        }
    }
}

void walk_begin(const struct split *split, struct planned_node *nodes)
{
    walk = (struct walk){split, nodes};
    if (recorder_session()->gpu && split->count > 0 && walk_is_possible(split))
        recorder_cursor = (struct node_cursor){visit};
}

bool walk_end(void)
{
    leave_node(walk.split->count);
    recorder_cursor = (struct node_cursor){0};
    return walk.has_named;
}
