/* Hooks the two functions through which every worker of the CPU backend enters every node. */
#include "target/probes/ggml/cpu.h"

#include "target/probes/ggml/tensor_readers.h"
#include "target/probes/ggml/worker_times.h"
#include "target/probes/interpose/shortcut.h"
#include "target/recorder/recorder.h"

/* The split that this thread is computing. The shortcuts read only the first four members. */
struct pass {
    struct split *split;
    struct planned_node *next;
    struct planned_node *quick_end; /* a node before it needs only its event; NULL if none does */
    sonde_place_ *place;
    struct planned_node *end;
    enum event_kind event; /* for the next node: the first begins, and the rest follow it */
    bool check_shapes;
    bool counts_cache;
    bool strayed;
    bool watches_barriers;
    int workers;             /* 0 before the first node */
    uint64_t shapes_version; /* at the start */
    int64_t layer;
    struct worker_times *group;
    struct tensor_readers *readers; /* in place of the group, while values are recorded */
};

static THREAD_LOCAL struct pass pass;

/* In all threads. ggml orders the leader's change before the workers' reads. While there is none,
 * the hooks of nodes do nothing. */
extern atomic_int splits_open;
__attribute__((used, visibility("hidden"))) atomic_int splits_open;

/* Those of them that have a group, in which every worker is timed. */
static atomic_int splits_timed;

/* Whether any split has been observed, and the next is set. */
static atomic_bool in_use;
static bool records_values;

static void count_splits(atomic_int *count, int change)
{
    atomic_fetch_add_explicit(count, change, memory_order_relaxed);
}

static void watch_barriers(bool watches)
{
    if (pass.watches_barriers != watches)
        count_splits(&barriers_watched, watches ? 1 : -1);
    pass.watches_barriers = watches;
}

void cpu_begin(struct split *split, struct planned_node *nodes)
{
    const struct session *session = recorder_session();
    if (!atomic_load_explicit(&in_use, memory_order_relaxed)) {
        records_values = session->tensors != TENSORS_OFF;
        atomic_store(&in_use, true);
    }
    count_splits(&splits_open, 1);
    uint64_t version = node_shapes_version();
    pass = (struct pass){
        .split = split,
        .next = nodes,
        .place = recorder_place(),
        .end = nodes + split->count,
        .event = EVENT_NODE_BEGIN,
        .check_shapes = split->settled != version,
        .counts_cache = session->counters,
        .shapes_version = version,
        .layer = UNKNOWN,
    };
    if (split->count > 0 && records_values)
        pass.readers = readers_begin(nodes, split->count);
    else if (split->count > 0 && session->ops != OPS_NODES && recorder_wants_waits())
        pass.group = workers_begin(nodes->tensor, split->count);
    if (pass.group)
        count_splits(&splits_timed, 1);
    /* Under --watch, few outputs are read, and none is worth putting off until a barrier. */
    watch_barriers(records_values ? pass.readers && session->tensors != TENSORS_WATCH
                                  : session->ops != OPS_NODES);
}

/* Only now is it known how many workers there are. */
static void enter_first_node(const struct ggml_worker *worker)
{
    pass.workers = worker->count;
    pass.event = EVENT_NODE_NEXT;
    if (!(pass.group && worker->count > 1) && !pass.check_shapes && !pass.counts_cache)
        pass.quick_end = pass.end;
    if (worker->count == 1)
        watch_barriers(false);
    else if (pass.watches_barriers && !pass.group && !records_values)
        leader_begin();
}

bool cpu_end(void)
{
    uint64_t ticks = recorder_now();
    if (pass.event == EVENT_NODE_NEXT)
        recorder_emit_at(ticks, EVENT_END, 0, NULL);
    if (pass.counts_cache)
        recorder_count_layer(NOT_IN_LAYER);
    if (pass.group)
        workers_end(pass.group, pass.workers, ticks);
    if (!records_values && (!pass.group || pass.workers == 1))
        leader_end(pass.workers, ticks);
    bool complete = !pass.strayed && pass.next == pass.end;
    if (pass.readers)
        readers_end(pass.readers, complete);
    if (complete && node_shapes_version() == pass.shapes_version)
        pass.split->settled = pass.shapes_version;
    pass.split = NULL;
    pass.quick_end = NULL;
    watch_barriers(false);
    if (pass.group)
        count_splits(&splits_timed, -1);
    count_splits(&splits_open, -1);
    return complete;
}

/* For a node that is not the one expected: the hooks have missed something. */
__attribute__((cold)) static uint32_t define_stray(struct node node)
{
    pass.strayed = pass.check_shapes = true;
    pass.quick_end = NULL;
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
    else if (pass.split && !pass.group)
        ticks = leader_released();
    else if (worker->count > 1)
        ticks = workers_enter_node(worker, node.tensor);
    if (!pass.split)
        return;
    if (UNLIKELY(pass.counts_cache) && pass.next < pass.end)
        recorder_count_layer(pass.next->layer);
    uint32_t id = id_of(node);
    recorder_emit_at(ticks, pass.event, id, NULL);
    leader_forget_release();
    if (UNLIKELY(pass.event == EVENT_NODE_BEGIN))
        enter_first_node(worker);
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

/* In a graph that has been described, the leader compares a pointer and stores a word. */
INLINED bool lead_quickly(const struct ggml_tensor *tensor, ptrdiff_t length)
{
    struct planned_node *planned = pass.next;
    if (UNLIKELY(!pass.quick_end || pass.quick_end - planned < length ||
                 planned->tensor != tensor || planned[length - 1].routing))
        return false;
    uint32_t id = length == 1 ? planned->id : planned->fused_id;
    sonde_place_ *place = pass.place;
    if (UNLIKELY(!id || !sonde_put_(place, tag_of(EVENT_NODE_NEXT, id), leader_released())))
        return false;
    leader_forget_release();
    pass.next = planned + length;
    __builtin_prefetch(planned + PLANNED_AHEAD);
    return true;
}

INLINED enum shortcut enter_quickly(const struct ggml_tensor *tensor, ptrdiff_t length)
{
    if (UNLIKELY(records_values) && !readers_can_skip(tensor, (size_t)length))
        return SHORTCUT_USE_WRAPPER;
    if (!pass.split && !records_values)
        return atomic_load_explicit(&splits_timed, memory_order_relaxed) ? SHORTCUT_USE_WRAPPER
                                                                         : SHORTCUT_PASS_ON;
    if (pass.split && !lead_quickly(tensor, length))
        return SHORTCUT_USE_WRAPPER;
    if (UNLIKELY(records_values))
        readers_skip((size_t)length);
    return SHORTCUT_PASS_ON;
}

KEEPS_REGISTERS enum shortcut before_node(const void *worker, const struct ggml_tensor *tensor)
{
    return enter_quickly(tensor, 1);
}

KEEPS_REGISTERS enum shortcut before_fused(const void *worker, const struct ggml_tensor *norm)
{
    return enter_quickly(norm, 2);
}

HOOK_UNLESS_SHORTCUT(splits_open, ggml_cpu_extra_compute_forward, before_node,
                     const struct ggml_worker *worker, struct ggml_tensor *tensor)
{
    static _Atomic(void *) known;
    if (is_observed(call->real, &known))
        enter_node(worker, (struct node){tensor, NULL});
}

HOOK_UNLESS_SHORTCUT(splits_open, ggml_compute_forward_rms_norm_mul_fused, before_fused,
                     const struct ggml_worker *worker, struct ggml_tensor *norm,
                     struct ggml_tensor *product)
{
    static _Atomic(void *) known;
    /* Unlike the other hook, this one is called for empty tensors too. */
    if (is_observed(call->real, &known) && tensor_elements(norm) > 0)
        enter_node(worker, (struct node){norm, product});
}
