/* Shares the reading of values among the workers. tensor_readers.h says when they may read. */
#include "target/probes/ggml/tensor_readers.h"

#include <sched.h>

enum {
    MAX_READER_GROUPS = 32,
    SPINS_BEFORE_YIELDING = 20000 /* there may be more workers than cores */
};

static struct tensor_readers all_readers[MAX_READER_GROUPS];
THREAD_LOCAL struct tensor_reader this_reader;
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
    const struct planned_node *node = &this_reader.readers->nodes[this_reader.next - 1];
    this_reader.last =
        graph_find_after(this_reader.readers->rows->graph, this_reader.last, node->tensor);
    if (this_reader.last) {
        __builtin_prefetch((const char *)this_reader.last + 2 * sizeof *this_reader.last);
        __builtin_prefetch((const char *)this_reader.last + 2 * sizeof *this_reader.last +
                           CACHE_LINE);
    }
    return (struct output){node->tensor, this_reader.was_fused ? node[-1].fused_id : node->id,
                           node->traits, this_reader.was_fused ? node[-1].tensor : NULL,
                           this_reader.last};
}

static void wait_for_reads(const struct tensor_readers *readers)
{
    for (unsigned spins = 0;
         atomic_load_explicit(&readers->reads, memory_order_acquire) < this_reader.reads; spins++) {
        if (spins >= SPINS_BEFORE_YIELDING)
            sched_yield();
    }
}

void readers_read_put_off(void)
{
    values_record(readers_put_off, this_reader.readers->rows, this_reader.share);
    readers_put_off.tensor = NULL;
}

/* The barrier may be the node's last, so the output must outlast the next node, fused or not. */
static bool can_put_off(struct output output)
{
    const struct planned_node *node = &this_reader.readers->nodes[this_reader.next];
    return node->deals_work && this_reader.next + 2 < this_reader.readers->count &&
           !values_are_overwritten(output, node[1].tensor) &&
           !values_are_overwritten(output, node[2].tensor);
}

static void read_last_output(const struct ggml_worker *worker, const struct ggml_tensor *next)
{
    struct tensor_readers *readers = this_reader.readers;
    struct output output = last_output();
    if (worker->index == 0)
        values_tell_inputs(output, readers->rows);
    size_t workers = (size_t)worker->count;
    size_t reader_count = MIN(values_rows(output, readers->rows), workers);
    bool must_wait = reader_count > 0 && workers > 1 && values_are_overwritten(output, next);
    /* Worker 0 alone computes a small node. It reads what it is about to write over, and otherwise
     * leaves the reading to one that would be idle. */
    size_t index = must_wait ? (size_t)worker->index : workers - 1 - (size_t)worker->index;
    this_reader.share = (struct share){index, workers};
    if (index < reader_count && reader_count < workers && !must_wait && can_put_off(output))
        readers_put_off = output;
    else if (index < reader_count)
        values_record(output, readers->rows, this_reader.share);
    if (!must_wait)
        return;
    if (index < reader_count)
        atomic_fetch_add_explicit(&readers->reads, 1, memory_order_release);
    this_reader.reads += reader_count;
    wait_for_reads(readers);
}

static void join(const struct ggml_worker *worker, const struct ggml_tensor *tensor)
{
    this_reader = (struct tensor_reader){0};
    readers_put_off.tensor = NULL;
    for (struct tensor_readers *readers = all_readers;
         readers < all_readers + MAX_READER_GROUPS && !this_reader.readers; readers++) {
        if (atomic_load_explicit(&readers->first, memory_order_relaxed) == tensor)
            this_reader = (struct tensor_reader){readers, readers->generation};
    }
    if (this_reader.readers && worker->index == 0)
        this_reader.readers->workers = worker->count;
}

void readers_enter_node(const struct ggml_worker *worker, struct node node)
{
    if (readers_put_off.tensor)
        readers_read_put_off(); /* in a build that hides its barriers */
    if (!readers_have_this_worker())
        join(worker, node.tensor);
    size_t length = node.fused ? 2 : 1;
    /* After a node that the hooks missed, the last output may be gone. */
    if (this_reader.readers && (this_reader.next + length > this_reader.readers->count ||
                                this_reader.readers->nodes[this_reader.next].tensor != node.tensor))
        this_reader.readers = NULL;
    if (!this_reader.readers)
        return;
    if (this_reader.next > 0)
        read_last_output(worker, node.fused ? node.fused : node.tensor);
    this_reader.next += length;
    __builtin_prefetch(this_reader.readers->nodes + this_reader.next + PLANNED_AHEAD);
    if (this_reader.next + 2 < this_reader.readers->count)
        values_prefetch(this_reader.readers->nodes[this_reader.next + 2].tensor);
    this_reader.was_fused = node.fused != NULL;
}

void readers_end(struct tensor_readers *readers, bool is_complete)
{
    if (is_complete && this_reader.readers == readers) {
        values_record_alone(last_output(), readers->rows);
        EMIT(WORK, work, 0, .workers = (uint64_t)readers->workers);
    }
    readers->generation++;
    readers->first = NULL;
    readers->taken = false;
}
