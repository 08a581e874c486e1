/* Shares the reading of values among the workers. crew.h says when they may read. */
#include "target/probes/ggml/tensor_readers.h"

#include <sched.h>

#include "target/probes/ggml/values.h"

enum {
    MAX_CREWS = 32,
    SPINS_BEFORE_YIELDING = 20000 /* there may be more workers than cores */
};

struct crew {
    /* NULL while nobody leads. ggml orders the leader's writes before the workers' reads. */
    _Alignas(64) _Atomic(const struct ggml_tensor *) first;
    atomic_bool taken;
    _Atomic uint64_t generation; /* changes when the split ends, which dismisses the workers */
    struct planned_node *nodes;
    size_t count;
    size_t order;
    const struct graph_rows *rows;
    int workers;
    _Alignas(64) _Atomic uint64_t reads; /* that others wait for. Released by each reader. */
};

/* What a thread knows as a worker. */
struct hand {
    struct crew *crew;
    uint64_t generation;
    size_t next;
    bool was_fused;
    uint64_t reads;
    struct share share;
};

static struct crew crews[MAX_CREWS];
static THREAD_LOCAL struct hand hand;
THREAD_LOCAL struct output crew_put_off;

struct crew *crew_begin(struct planned_node *nodes, size_t count, size_t order)
{
    for (struct crew *crew = crews; this_rows && crew < crews + MAX_CREWS; crew++) {
        if (atomic_exchange(&crew->taken, true))
            continue;
        crew->nodes = nodes;
        crew->count = count;
        crew->order = order;
        crew->rows = this_rows;
        crew->reads = 0;
        crew->first = nodes->tensor;
        return crew;
    }
    return NULL;
}

/* The leader gave a fused pair its id as it entered it, a barrier ago. */
static struct output last_output(void)
{
    const struct planned_node *node = &hand.crew->nodes[hand.next - 1];
    return (struct output){node->tensor, hand.was_fused ? node[-1].fused_id : node->id,
                           node->traits, hand.crew->order + hand.next - 1};
}

static void wait_for_reads(const struct crew *crew)
{
    for (unsigned spins = 0; atomic_load_explicit(&crew->reads, memory_order_acquire) < hand.reads;
         spins++) {
        if (spins >= SPINS_BEFORE_YIELDING)
            sched_yield();
    }
}

void crew_read_put_off(void)
{
    values_record(crew_put_off, hand.crew->rows, hand.share);
    crew_put_off.tensor = NULL;
}

/* The barrier may be the node's last, so the output must outlast the next node, fused or not. */
static bool can_put_off(struct output output)
{
    const struct planned_node *node = &hand.crew->nodes[hand.next];
    return node->deals_work && hand.next + 2 < hand.crew->count &&
           !values_are_overwritten(output, node[1].tensor) &&
           !values_are_overwritten(output, node[2].tensor);
}

static void read_last_output(const struct ggml_worker *worker, const struct ggml_tensor *next)
{
    struct crew *crew = hand.crew;
    struct output output = last_output();
    size_t workers = (size_t)worker->count;
    size_t readers = MIN(values_rows(output, crew->rows), workers);
    bool must_wait = readers > 0 && workers > 1 && values_are_overwritten(output, next);
    /* Worker 0 alone computes a small node. It reads what it is about to write over, and otherwise
     * leaves the reading to one that would be idle. */
    size_t index = must_wait ? (size_t)worker->index : workers - 1 - (size_t)worker->index;
    hand.share = (struct share){index, workers};
    if (index < readers && readers < workers && !must_wait && can_put_off(output))
        crew_put_off = output;
    else if (index < readers)
        values_record(output, crew->rows, hand.share);
    if (!must_wait)
        return;
    if (index < readers)
        atomic_fetch_add_explicit(&crew->reads, 1, memory_order_release);
    hand.reads += readers;
    wait_for_reads(crew);
}

static void join(const struct ggml_worker *worker, const struct ggml_tensor *tensor)
{
    hand = (struct hand){0};
    crew_put_off.tensor = NULL;
    for (struct crew *crew = crews; crew < crews + MAX_CREWS && !hand.crew; crew++) {
        if (atomic_load_explicit(&crew->first, memory_order_relaxed) == tensor)
            hand = (struct hand){crew, crew->generation};
    }
    if (hand.crew && worker->index == 0)
        hand.crew->workers = worker->count;
}

void crew_enter_node(const struct ggml_worker *worker, struct node node)
{
    if (crew_put_off.tensor)
        crew_read_put_off(); /* in a build that hides its barriers */
    if (!hand.crew ||
        hand.generation != atomic_load_explicit(&hand.crew->generation, memory_order_relaxed))
        join(worker, node.tensor);
    size_t length = node.fused ? 2 : 1;
    /* After a node that the hooks missed, the last output may be gone. */
    if (hand.crew && (hand.next + length > hand.crew->count ||
                      hand.crew->nodes[hand.next].tensor != node.tensor))
        hand.crew = NULL;
    if (!hand.crew)
        return;
    if (hand.next > 0)
        read_last_output(worker, node.fused ? node.fused : node.tensor);
    hand.next += length;
    __builtin_prefetch(hand.crew->nodes + hand.next + PLANNED_AHEAD);
    if (hand.next + 2 < hand.crew->count)
        values_prefetch(hand.crew->nodes[hand.next + 2].tensor);
    hand.was_fused = node.fused != NULL;
}

void crew_end(struct crew *crew, bool is_complete)
{
    if (is_complete && hand.crew == crew) {
        values_record(last_output(), crew->rows, ALONE);
        EMIT(WORK, work, 0, .workers = (uint64_t)crew->workers);
    }
    crew->generation++;
    crew->first = NULL;
    crew->taken = false;
}
