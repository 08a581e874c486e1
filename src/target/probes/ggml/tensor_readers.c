/* Shares the reading of values among the workers. tensor_readers.h says when they may read. */
#include "target/probes/ggml/tensor_readers.h"

#include <sched.h>

#include "target/probes/ggml/values.h"

enum {
    MAX_READER_GROUPS = 32,
    SPINS_BEFORE_YIELDING = 20000 /* there may be more workers than cores */
};

struct tensor_readers {
    /* NULL while nobody leads. ggml orders the leader's writes before the workers' reads. */
    _Alignas(64) _Atomic(const struct ggml_tensor *) first;
    atomic_bool taken;
    _Atomic uint64_t generation; /* changes when the split ends, which dismisses the workers */
    struct planned_node *nodes;
    size_t count;
    const struct graph_rows *rows;
    int workers;
    _Alignas(64) _Atomic uint64_t reads; /* that others wait for. Released by each reader. */
};

/* What a thread knows as a worker. */
struct hand {
    struct tensor_readers *readers;
    uint64_t generation;
    size_t next;
    const struct graph_node *last; /* whose output it met last */
    bool was_fused;
    uint64_t reads;
    struct share share;
};

static struct tensor_readers all_readers[MAX_READER_GROUPS];
static THREAD_LOCAL struct hand hand;
THREAD_LOCAL struct output readers_put_off;

struct tensor_readers *readers_begin(struct planned_node *nodes, size_t count)
{
    for (struct tensor_readers *readers = all_readers;
         this_rows && readers < all_readers + MAX_READER_GROUPS; readers++) {
        if (atomic_exchange(&readers->taken, true))
            continue;
        readers->nodes = nodes;
        readers->count = count;
        readers->rows = this_rows;
        readers->reads = 0;
        readers->first = nodes->tensor;
        return readers;
    }
    return NULL;
}

/* The leader gave a fused pair its id as it entered it, a barrier ago. */
static struct output last_output(void)
{
    const struct planned_node *node = &hand.readers->nodes[hand.next - 1];
    hand.last = graph_find_after(hand.readers->rows->graph, hand.last, node->tensor);
    if (hand.last) {
        __builtin_prefetch((const char *)hand.last + 2 * sizeof *hand.last);
        __builtin_prefetch((const char *)hand.last + 2 * sizeof *hand.last + CACHE_LINE);
    }
    return (struct output){node->tensor, hand.was_fused ? node[-1].fused_id : node->id,
                           node->traits, hand.was_fused ? node[-1].tensor : NULL, hand.last};
}

static void wait_for_reads(const struct tensor_readers *readers)
{
    for (unsigned spins = 0;
         atomic_load_explicit(&readers->reads, memory_order_acquire) < hand.reads; spins++) {
        if (spins >= SPINS_BEFORE_YIELDING)
            sched_yield();
    }
}

void readers_read_put_off(void)
{
    values_record(readers_put_off, hand.readers->rows, hand.share);
    readers_put_off.tensor = NULL;
}

/* The barrier may be the node's last, so the output must outlast the next node, fused or not. */
static bool can_put_off(struct output output)
{
    const struct planned_node *node = &hand.readers->nodes[hand.next];
    return node->deals_work && hand.next + 2 < hand.readers->count &&
           !values_are_overwritten(output, node[1].tensor) &&
           !values_are_overwritten(output, node[2].tensor);
}

static void read_last_output(const struct ggml_worker *worker, const struct ggml_tensor *next)
{
    struct tensor_readers *readers = hand.readers;
    struct output output = last_output();
    if (worker->index == 0)
        values_tell_inputs(output, readers->rows);
    size_t workers = (size_t)worker->count;
    size_t reader_count = MIN(values_rows(output, readers->rows), workers);
    bool must_wait = reader_count > 0 && workers > 1 && values_are_overwritten(output, next);
    /* Worker 0 alone computes a small node. It reads what it is about to write over, and otherwise
     * leaves the reading to one that would be idle. */
    size_t index = must_wait ? (size_t)worker->index : workers - 1 - (size_t)worker->index;
    hand.share = (struct share){index, workers};
    if (index < reader_count && reader_count < workers && !must_wait && can_put_off(output))
        readers_put_off = output;
    else if (index < reader_count)
        values_record(output, readers->rows, hand.share);
    if (!must_wait)
        return;
    if (index < reader_count)
        atomic_fetch_add_explicit(&readers->reads, 1, memory_order_release);
    hand.reads += reader_count;
    wait_for_reads(readers);
}

static void join(const struct ggml_worker *worker, const struct ggml_tensor *tensor)
{
    hand = (struct hand){0};
    readers_put_off.tensor = NULL;
    for (struct tensor_readers *readers = all_readers;
         readers < all_readers + MAX_READER_GROUPS && !hand.readers; readers++) {
        if (atomic_load_explicit(&readers->first, memory_order_relaxed) == tensor)
            hand = (struct hand){readers, readers->generation};
    }
    if (hand.readers && worker->index == 0)
        hand.readers->workers = worker->count;
}

void readers_enter_node(const struct ggml_worker *worker, struct node node)
{
    if (readers_put_off.tensor)
        readers_read_put_off(); /* in a build that hides its barriers */
    if (!hand.readers ||
        hand.generation != atomic_load_explicit(&hand.readers->generation, memory_order_relaxed))
        join(worker, node.tensor);
    size_t length = node.fused ? 2 : 1;
    /* After a node that the hooks missed, the last output may be gone. */
    if (hand.readers && (hand.next + length > hand.readers->count ||
                         hand.readers->nodes[hand.next].tensor != node.tensor))
        hand.readers = NULL;
    if (!hand.readers)
        return;
    if (hand.next > 0)
        read_last_output(worker, node.fused ? node.fused : node.tensor);
    hand.next += length;
    __builtin_prefetch(hand.readers->nodes + hand.next + PLANNED_AHEAD);
    if (hand.next + 2 < hand.readers->count)
        values_prefetch(hand.readers->nodes[hand.next + 2].tensor);
    hand.was_fused = node.fused != NULL;
}

void readers_end(struct tensor_readers *readers, bool is_complete)
{
    if (is_complete && hand.readers == readers) {
        values_record_alone(last_output(), readers->rows);
        EMIT(WORK, work, 0, .workers = (uint64_t)readers->workers);
    }
    readers->generation++;
    readers->first = NULL;
    readers->taken = false;
}
