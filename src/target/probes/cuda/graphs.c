/* Keeps, with each executable CUDA graph, which of ggml's nodes launched each of its kernels.
 *
 * The low half of CUPTI's id for a graph's node is the node's number within the graph. An
 * executable has the same numbers as the graph that it was made from, and can be updated only from
 * a graph of the same form. So those numbers lead from a kernel's record back to its capture.
 *
 * ggml captures, instantiates and updates on one thread, with no other capture in between. A graph
 * that is made in another way gets no nodes. */
#include "target/probes/cuda/cuda.h"
#include "target/probes/gpu/table.h"
#include "target/probes/interpose/registry.h"

struct capture {
    int64_t *orders; /* by a node's number: see struct node_cursor. Some may be UNKNOWN. */
    size_t count;
    size_t capacity;
    int64_t *launchers; /* the different orders, rising */
    size_t launcher_count;
    size_t launcher_capacity;
    uint64_t signature; /* of the split that those orders count in */
    uint64_t host_ns;   /* that it took to capture, and to instantiate or update */
};

struct executable {
    struct entry entry;
    struct capture capture;
    uint64_t launches; /* since it was last instantiated or updated */
};

static struct table executables;

static THREAD_LOCAL struct capture latest;
static THREAD_LOCAL const void *latest_graph; /* NULL until its capture has ended */
static THREAD_LOCAL uint64_t began_ns;

static void forget(struct capture *capture)
{
    OWN_WORK();
    free(capture->orders);
    free(capture->launchers);
    *capture = (struct capture){0};
}

void graph_capture_began(uint64_t at_ns)
{
    forget(&latest);
    latest_graph = NULL;
    began_ns = at_ns;
}

void graph_node_captured(void *node)
{
    OWN_WORK();
    int64_t order = recorder_claim_node();
    uint64_t id = 0;
    if (order == UNKNOWN || cupti.graph_node_id(node, &id) != 0 ||
        graph_node_number(id) >= EVENT_MAX_GRAPH_NODES)
        return;
    size_t number = graph_node_number(id);
    size_t known = latest.launcher_count;
    if (!RESERVE(latest.orders, latest.capacity, number + 1) ||
        !RESERVE(latest.launchers, latest.launcher_capacity, known + 1))
        return;
    if (known == 0 || latest.launchers[known - 1] < order)
        latest.launchers[latest.launcher_count++] = order;
    while (latest.count <= number)
        latest.orders[latest.count++] = UNKNOWN;
    latest.orders[number] = order;
}

void graph_capture_ended(const void *graph)
{
    latest_graph = graph;
    latest.host_ns = began_ns ? sonde_device_now() - began_ns : 0;
    began_ns = 0;
    if (latest.count > 0 && recorder_cursor.signature)
        latest.signature = recorder_cursor.signature();
}

/* Some builds instantiate a graph, and at once update the executable from that same graph. */
void graph_instantiated(const void *handle, const void *graph, uint64_t since_ns, bool has_failed)
{
    LOCKED();
    bool is_latest = graph && graph == latest_graph;
    uint64_t ns = sonde_device_now() - since_ns;
    latest.host_ns += is_latest ? ns : 0;
    struct executable *executable =
        has_failed ? NULL : table_get(&executables, HANDLE(handle), sizeof *executable);
    if (!executable)
        return;
    struct capture *own = &executable->capture;
    executable->launches = 0;
    own->host_ns = is_latest ? latest.host_ns : ns;
    own->count = 0;
    if (!is_latest || latest.count == 0 || !RESERVE(own->orders, own->capacity, latest.count) ||
        !RESERVE(own->launchers, own->launcher_capacity, latest.launcher_count))
        return;
    own->count = latest.count;
    own->launcher_count = latest.launcher_count;
    own->signature = latest.signature;
    memcpy(own->orders, latest.orders, own->count * sizeof *own->orders);
    memcpy(own->launchers, latest.launchers, own->launcher_count * sizeof *own->launchers);
}

void graph_destroyed(const void *handle)
{
    LOCKED();
    struct executable *executable = table_find(&executables, HANDLE(handle));
    if (executable)
        forget(&executable->capture);
    table_remove(&executables, HANDLE(handle));
}

/* Returns the last order. */
static int64_t tell_nodes(const struct capture *capture)
{
    for (size_t i = 0; i < capture->launcher_count && recorder_cursor.replay; i++)
        recorder_cursor.replay(capture->launchers[i]);
    for (size_t first = 0; first < capture->count; first += EVENT_MAX_LIST)
        EMIT(GRAPH_NODES, graph_nodes, 0, first,
             {capture->orders + first, MIN(capture->count - first, (size_t)EVENT_MAX_LIST)});
    return capture->launchers[capture->launcher_count - 1];
}

/* The device is at work by now, so this delays nothing. */
struct launch_facts graph_launched(const void *handle)
{
    LOCKED();
    struct launch_facts facts = {.order = UNKNOWN};
    struct executable *executable = table_find(&executables, HANDLE(handle));
    if (!executable)
        return facts;
    const struct capture *capture = &executable->capture;
    facts.graph_launch = ++executable->launches;
    facts.capture_ns = facts.graph_launch == 1 ? capture->host_ns : 0;
    if (capture->count > 0 && recorder_cursor.is_recorded &&
        capture->signature == recorder_cursor.signature())
        facts.order = tell_nodes(capture);
    return facts;
}
