/* Settles which of ggml's nodes a piece of a device's work is for, and how much time that counts.
 *
 * The probe infers each tie from the order of the backend's calls. A kernel whose name does not fit
 * its node shows that inference to be wrong, and gets no node. */
#include "tool/dialect/kernel_names.h"
#include "tool/model/reading.h"

enum {
    STRETCHES_KEPT = 1 << 13 /* twice the records in one of CUPTI's buffers */
};

/* A model's graphs have some thousands of nodes in all. */
static const size_t MOST_GRAPH_BYTES = 64 << 20;

struct stretch {
    uint64_t start;
    uint64_t end;
};

/* When a device was lately at work for any node. They are in order, and do not touch. */
typedef VECTOR(struct stretch) stretches;

struct known_bits {
    bool is_known;
    uint32_t bits;
};

struct ties {
    struct map graphs; /* each key is a graph's nodes, by the numbers of its kernels */
    size_t graph_bytes;
    VECTOR(struct known_bits) family_by_name;
    VECTOR(struct known_bits) families_by_node;
    struct map devices;
    VECTOR(stretches) busy;
};

static struct ties *ties_of(struct reader *reader)
{
    return reader->ties = reader->ties ? reader->ties : NEW(struct ties);
}

uint32_t ties_number_graph(struct reader *reader, const uint32_t *nodes, size_t count)
{
    struct ties *ties = ties_of(reader);
    struct text key = {(const char *)nodes, count * sizeof *nodes};
    int64_t known = map_find(&ties->graphs, key);
    if (known >= 0 || ties->graph_bytes > MOST_GRAPH_BYTES)
        return (uint32_t)(known + 1);
    ties->graph_bytes += key.size;
    return map_number(&ties->graphs, key) + 1;
}

static uint32_t node_in_graph(const struct ties *ties, uint32_t graph, uint64_t graph_node)
{
    struct text nodes = ties->graphs.keys.items[graph - 1];
    uint32_t node = 0;
    if (graph_node > 0 && graph_node <= nodes.size / sizeof node)
        memcpy(&node, nodes.bytes + (graph_node - 1) * sizeof node, sizeof node);
    return node;
}

static bool name_fits(struct ties *ties, const struct trace *trace, uint32_t name, uint32_t node)
{
    struct known_bits *family = vector_at(&ties->family_by_name, name);
    if (!family->is_known)
        *family = (struct known_bits){true, kernel_family(trace_name(trace, name).bytes)};
    struct known_bits *allowed = vector_at(&ties->families_by_node, node);
    if (!allowed->is_known)
        *allowed = (struct known_bits){true, kernel_families_of(trace->nodes.items[node].op.bytes)};
    return (family->bits & ~allowed->bits) == 0;
}

/* Returns how much of it was not covered before. */
static uint64_t cover(stretches *busy, struct stretch added)
{
    if (busy->count == STRETCHES_KEPT) {
        busy->count /= 2;
        memmove(busy->items, busy->items + busy->count, busy->count * sizeof added);
    }
    size_t end = busy->count;
    while (end > 0 && busy->items[end - 1].start > added.end)
        end--;
    size_t first = end;
    uint64_t before = 0;
    for (; first > 0 && busy->items[first - 1].end >= added.start; first--) {
        struct stretch met = busy->items[first - 1];
        before += met.end - met.start;
        added = (struct stretch){MIN(added.start, met.start), MAX(added.end, met.end)};
    }
    size_t after = busy->count - end;
    vector_at(busy, first + after);
    memmove(busy->items + first + 1, busy->items + end, after * sizeof added);
    busy->items[first] = added;
    busy->count = first + 1 + after;
    return added.end - added.start - before;
}

void ties_settle(struct reader *reader, struct execution *execution)
{
    struct launch *launch = &execution->launch;
    execution->own_ns = (uint64_t)MAX(execution->duration, 0);
    if (!launch->is_queued)
        return;
    struct ties *ties = ties_of(reader);
    if (launch->graph)
        launch->node = node_in_graph(ties, launch->graph, execution->graph_node);
    if (launch->node && !name_fits(ties, reader->trace, execution->name, launch->node)) {
        execution->misfit_node = launch->node;
        launch->node = 0;
    }
    launch->is_queued = launch->node != 0;
    if (!launch->is_queued || execution->duration <= 0)
        return;
    uint64_t device[] = {execution->process, execution->runtime, execution->agent};
    uint64_t start = (uint64_t)execution->start;
    uint32_t number =
        map_number_again(&ties->devices, (struct text){(const char *)device, sizeof device});
    execution->own_ns =
        cover(vector_at(&ties->busy, number), (struct stretch){start, start + execution->own_ns});
}
