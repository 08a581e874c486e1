/* ggml's Vulkan and CUDA backends ask ggml_is_empty() of each node just before they launch the
 * node's kernels, and skip the nodes that they have fused with the one before. Following those
 * calls names every kernel without the eval callback, so fusion stays on and nothing waits.
 *
 * They also ask about other tensors, and some builds go through the graph twice. So the walk starts
 * at the split's first node, starts over there until a kernel has been launched, and otherwise only
 * moves forward. If the first kernel is not the first node's, this build does not work that way,
 * and no kernel is given a node.
 *
 * CUDA looks at later nodes to decide what to fuse, so there the walk stays at a node until that
 * has launched something. It may also reorder the graph as it starts. So the walk follows the graph
 * itself, and brings the plan into the same order.
 *
 * When CUDA replays a captured graph it looks at no node. Its probe keeps the orders from the
 * capture, and the walk then moves to each of those. */
#include "target/probes/ggml/walk.h"

#include "core/hash.h"
#include "target/recorder/recorder.h"

struct walk {
    struct ggml_graph *graph; /* NULL outside a walk */
    int size;
    const struct split *split; /* NULL if the nodes are not recorded */
    struct planned_node *nodes;
    bool looks_ahead;
    const struct ggml_tensor *first;
    int first_index;
    int index; /* in the graph, of the cursor's node */
    bool has_named;
    uint64_t signature; /* 0 until it is asked for */
};

static THREAD_LOCAL struct walk walk;

static bool is_cuda(const char *backend)
{
    return starts_with(backend, "CUDA");
}

bool walk_is_possible(const char *backend)
{
    return starts_with(backend, "Vulkan") || is_cuda(backend);
}

/* The index of the next node that is computed, or the graph's size. */
static int computed_after(int index)
{
    do
        index++;
    while (index < walk.size && !tensor_is_computed(ggml.graph_node(walk.graph, index)));
    return index;
}

static void plan_at(size_t order, const struct ggml_tensor *tensor)
{
    for (size_t i = order; i < walk.split->count; i++) {
        if (walk.nodes[i].tensor != tensor)
            continue;
        if (i > order) {
            struct planned_node moved = walk.nodes[order];
            walk.nodes[order] = walk.nodes[i];
            walk.nodes[i] = moved;
        }
        return;
    }
}

/* The kernels of the node at `order` computed all nodes before `end`. */
static void name_node(size_t order, size_t end)
{
    struct planned_node *first = &walk.nodes[order];
    const struct ggml_tensor *followers[MOST_FUSED + 1];
    size_t count = MIN(end - order, (size_t)MOST_FUSED) - 1;
    uint64_t ids = 0;
    for (size_t i = 0; i < count; i++) {
        followers[i] = first[i + 1].tensor;
        ids = ids * 1000003 + first[i + 1].id;
    }
    followers[count] = NULL;
    struct node node = {first->tensor, followers[0], count > 0 ? followers + 1 : NULL};
    if (node.fused && (!first->fused_id || first->fused_with != ids)) {
        int64_t layer = first->layer;
        first->fused_id = node_define(node, walk.split->backend, &layer);
        first->fused_with = ids;
    }
    uint32_t id = node.fused ? first->fused_id : first->id;
    node_tell_shape(node, id);
    EMIT(NODE_QUEUED, node_queued, id, order);
}

/* Leaves the cursor's node for the one at this index or with this order, whichever comes first. */
static void move_to(int index, int64_t order)
{
    struct node_cursor *cursor = &recorder_cursor;
    size_t left = (size_t)cursor->order;
    if (cursor->is_claimed && !walk.has_named && left > 0) {
        *cursor = (struct node_cursor){0};
        return;
    }
    while (walk.index < index && cursor->order < order) {
        walk.index = computed_after(walk.index);
        cursor->order++;
        if (walk.split && walk.index < walk.size)
            plan_at((size_t)cursor->order, ggml.graph_node(walk.graph, walk.index));
    }
    if (cursor->is_claimed && walk.split && left < walk.split->count)
        name_node(left, MIN((size_t)cursor->order, walk.split->count));
    walk.has_named |= cursor->is_claimed;
    cursor->is_claimed = false;
}

static void start_over(void)
{
    walk.index = walk.first_index;
    recorder_cursor.order = 0;
    recorder_cursor.is_on_node = true;
}

static void visit(const void *tensor)
{
    const struct node_cursor *cursor = &recorder_cursor;
    if (tensor == walk.first && !walk.has_named && !cursor->is_claimed) {
        start_over();
        return;
    }
    if (!cursor->is_on_node || (walk.looks_ahead && !cursor->is_claimed) ||
        !tensor_is_computed(tensor))
        return;
    for (int next = walk.index + 1; next < walk.size; next++) {
        if (ggml.graph_node(walk.graph, next) == tensor) {
            move_to(next, INT64_MAX);
            return;
        }
    }
}

static uint64_t signature(void)
{
    if (walk.signature)
        return walk.signature;
    for (int i = walk.first_index; i < walk.size; i = computed_after(i)) {
        const struct ggml_tensor *node = ggml.graph_node(walk.graph, i);
        uint64_t parts[] = {walk.signature, (uintptr_t)ggml.op_desc(node),
                            (uint64_t)node->shape[0]};
        walk.signature = hash_bytes(parts, sizeof parts);
    }
    return walk.signature;
}

/* A graph is launched at once after its capture, and then the walk is past its nodes already. */
static void replay(int64_t order)
{
    struct node_cursor *cursor = &recorder_cursor;
    if (!cursor->is_on_node)
        start_over();
    if (order > cursor->order)
        move_to(walk.size, order);
    cursor->is_claimed |= cursor->is_on_node && order == cursor->order;
}

bool walk_begin(const char *backend, struct ggml_graph *graph, const struct split *split,
                struct planned_node *nodes)
{
    if (walk.graph || !recorder_session()->gpu ||
        !(split ? walk_is_possible(backend) : is_cuda(backend)))
        return false;
    walk = (struct walk){graph, ggml.graph_n_nodes(graph), split, nodes, is_cuda(backend)};
    walk.first_index = computed_after(-1);
    if (walk.first_index < walk.size) {
        walk.first = ggml.graph_node(graph, walk.first_index);
        recorder_cursor = (struct node_cursor){visit, signature, replay, .is_recorded = split};
    }
    return true;
}

bool walk_end(void)
{
    if (recorder_cursor.is_claimed)
        move_to(walk.size, INT64_MAX);
    recorder_cursor = (struct node_cursor){0};
    walk.graph = NULL;
    return walk.has_named;
}
