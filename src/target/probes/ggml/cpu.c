/* Hooks the two functions through which every worker of the CPU backend enters every node. */
#include "target/probes/ggml/cpu.h"

#include "target/probes/ggml/tensor_readers.h"
#include "target/probes/ggml/worker_times.h"
#include "target/probes/interpose/shortcut.h"
#include "target/recorder/recorder.h"

/* The split that this thread is computing. */
struct pass {
    struct split *split;
    struct planned_node *next;
    struct planned_node *end;
    enum event_kind event; /* for the next node: the first begins, and the rest follow it */
    bool check_shapes;
    bool counts_cache;
    bool strayed;
    uint64_t shapes_version; /* at the start */
    int64_t layer;
    struct worker_times *group;
    struct tensor_readers *readers; /* in place of the group, while values are recorded */
};

static THREAD_LOCAL struct pass pass;

/* In all threads. ggml orders the leader's change before the workers' reads. While there is none,
 * the hooks of nodes and barriers do nothing. */
extern atomic_int splits_open;
__attribute__((used, visibility("hidden"))) atomic_int splits_open;

/* Whether any split has been observed, and these two are set. */
static atomic_bool in_use;
static bool records_values;
static bool times_workers;

void cpu_begin(struct split *split, struct planned_node *nodes)
{
    if (!atomic_load_explicit(&in_use, memory_order_relaxed)) {
        records_values = recorder_session()->tensors != TENSORS_OFF;
        times_workers = recorder_session()->ops != OPS_NODES;
        atomic_store(&in_use, true);
    }
    atomic_fetch_add_explicit(&splits_open, 1, memory_order_relaxed);
    uint64_t version = node_shapes_version();
    pass = (struct pass){
        .split = split,
        .next = nodes,
        .end = nodes + split->count,
        .event = EVENT_NODE_BEGIN,
        .check_shapes = split->settled != version,
        .counts_cache = recorder_session()->counters,
        .shapes_version = version,
        .layer = UNKNOWN,
    };
    if (split->count > 0 && !records_values)
        pass.group = workers_begin(nodes->tensor, split->count);
    else if (split->count > 0)
        pass.readers = readers_begin(nodes, split->count);
}

bool cpu_end(void)
{
    uint64_t ticks = recorder_now();
    if (pass.event == EVENT_NODE_NEXT)
        recorder_emit_at(ticks, EVENT_END, 0, NULL);
    if (pass.counts_cache)
        recorder_count_layer(NOT_IN_LAYER);
    if (pass.group)
        workers_end(pass.group, ticks);
    bool complete = !pass.strayed && pass.next == pass.end;
    if (pass.readers)
        readers_end(pass.readers, complete);
    if (complete && node_shapes_version() == pass.shapes_version)
        pass.split->settled = pass.shapes_version;
    pass.split = NULL;
    atomic_fetch_sub_explicit(&splits_open, 1, memory_order_relaxed);
    return complete;
}

/* For a node that is not the one expected: the hooks have missed something. */
__attribute__((cold)) static uint32_t define_stray(struct node node)
{
    pass.strayed = pass.check_shapes = true;
    return node_define(node, pass.split->backend, &pass.layer);
}

INLINED uint32_t id_of(struct node node)
{
    struct planned_node *planned = pass.next;
    ptrdiff_t length = node.fused ? 2 : 1;
    if (UNLIKELY(pass.end - planned < length || planned->tensor != node.tensor))
        return define_stray(node);
    pass.next += length;
    __builtin_prefetch(planned + PLANNED_AHEAD);
    if (!node.fused)
        return planned->id;
    if (UNLIKELY(!planned->fused_id))
        planned->fused_id = node_define(node, pass.split->backend, &pass.layer);
    return planned->fused_id;
}

INLINED void enter_node(const struct ggml_worker *worker, struct node node)
{
    /* Older builds send views here too. Their time stays with the node before. */
    if (tensor_is_view(node.tensor))
        return;
    uint64_t ticks = 0;
    if (UNLIKELY(records_values))
        readers_enter_node(worker, node);
    else if ((worker->count > 1 && times_workers) || (pass.split && pass.event == EVENT_NODE_BEGIN))
        ticks = workers_enter_node(worker, node.tensor);
    if (!pass.split)
        return;
    if (UNLIKELY(pass.counts_cache) && pass.next < pass.end)
        recorder_count_layer(pass.next->layer);
    uint32_t id = id_of(node);
    recorder_emit_at(ticks, pass.event, id, NULL);
    pass.event = EVENT_NODE_NEXT;
    if (UNLIKELY(!pass.strayed && pass.next[-1].routing))
        experts_tell(node.tensor, id, pass.next[-1].routing);
    else if (UNLIKELY(pass.check_shapes))
        node_tell_shape(node, id);
}

/* A second copy of ggml may have other tensors. `known` spares a hook the search at every node. */
INLINED bool is_observed(void *real, _Atomic(void *) *known)
{
    if (atomic_load_explicit(&splits_open, memory_order_relaxed) == 0)
        return false;
    if (LIKELY(real == atomic_load_explicit(known, memory_order_relaxed)))
        return true;
    if (!in_use || !library_observes(&ggml_library, real))
        return false;
    *known = real;
    return true;
}

HOOK_WHILE(splits_open, ggml_cpu_extra_compute_forward, const struct ggml_worker *worker,
           struct ggml_tensor *tensor)
{
    static _Atomic(void *) known;
    if (is_observed(call->real, &known))
        enter_node(worker, (struct node){tensor, NULL});
}

HOOK_WHILE(splits_open, ggml_compute_forward_rms_norm_mul_fused, const struct ggml_worker *worker,
           struct ggml_tensor *norm, struct ggml_tensor *product)
{
    static _Atomic(void *) known;
    /* Unlike the other hook, this one is called for empty tensors too. */
    if (is_observed(call->real, &known) && tensor_elements(norm) > 0)
        enter_node(worker, (struct node){norm, product});
}
