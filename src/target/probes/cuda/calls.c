/* Records launches and allocations on the thread that makes them. */
#include <dlfcn.h>

#include "target/probes/cuda/cuda.h"

enum {
    CALL_LIMIT = 2048 /* of the ids in a domain */
};

enum role {
    IGNORED,
    LAUNCHES,
    COPIES, /* any number of things */
    WAITS,
    BEGINS_CAPTURE,
    ENDS_CAPTURE,   /* its parameters are a stream, and where the graph goes */
    INSTANTIATES,   /* they begin with where the executable goes, and the graph */
    UPDATES,        /* they begin with the executable and the graph */
    LAUNCHES_GRAPH, /* they begin with the executable */
    DESTROYS_GRAPH,
    ALLOCATES, /* its parameters begin with where the address goes, and the size */
    FREES      /* they begin with the address */
};

/* Without a version and the mark of a per-thread stream. A * ends a prefix. */
static const struct rule {
    const char *names[2]; /* the driver's and the runtime's */
    enum role role;
    const char *space;
} rules[] = {
    {{"cuLaunchKernel*", "cudaLaunchKernel*"}, LAUNCHES},
    {{"cuLaunchCooperativeKernel", "cudaLaunchCooperativeKernel"}, LAUNCHES},
    {{"cuGraphLaunch", "cudaGraphLaunch"}, LAUNCHES_GRAPH},
    {{"cuGraphInstantiate*", "cudaGraphInstantiate*"}, INSTANTIATES},
    {{"cuGraphExecUpdate", "cudaGraphExecUpdate"}, UPDATES},
    {{"cuGraphExecDestroy", "cudaGraphExecDestroy"}, DESTROYS_GRAPH},
    {{"cuMemcpy*", "cudaMemcpy*"}, COPIES},
    {{"cuMemset*", "cudaMemset*"}, COPIES},
    {{"cuCtxSynchronize", "cudaDeviceSynchronize"}, WAITS},
    {{"cuStreamSynchronize", "cudaStreamSynchronize"}, WAITS},
    {{"cuEventSynchronize", "cudaEventSynchronize"}, WAITS},
    {{"cuStreamBeginCapture*", "cudaStreamBeginCapture*"}, BEGINS_CAPTURE},
    {{"cuStreamEndCapture", "cudaStreamEndCapture"}, ENDS_CAPTURE},
    {{"cuMemAlloc", "cudaMalloc"}, ALLOCATES, "device"},
    {{"cuMemAllocAsync", "cudaMallocAsync"}, ALLOCATES, "device"},
    {{"cuMemAllocFromPoolAsync", "cudaMallocFromPoolAsync"}, ALLOCATES, "device"},
    {{"cuMemCreate"}, ALLOCATES, "physical"},
    {{"cuMemAllocManaged", "cudaMallocManaged"}, ALLOCATES, "managed"},
    {{"cuMemAllocHost", "cudaMallocHost"}, ALLOCATES, "pinned"},
    {{"cuMemHostAlloc", "cudaHostAlloc"}, ALLOCATES, "pinned"},
    {{"cuMemFree", "cudaFree"}, FREES},
    {{"cuMemFreeAsync", "cudaFreeAsync"}, FREES},
    {{"cuMemFreeHost", "cudaFreeHost"}, FREES},
    {{"cuMemRelease"}, FREES},
};

static const struct rule *rules_by_call[2][CALL_LIMIT];

/* A launch during a capture only adds to a graph. */
static atomic_int captures;

/* The runtime's calls make the driver's. The outermost is the one that is recorded. */
static THREAD_LOCAL unsigned depth;
static THREAD_LOCAL uint64_t entered_ns;
static THREAD_LOCAL enum role entered_role;
static THREAD_LOCAL bool was_captured;

static bool fits(const char *pattern, const char *name)
{
    name += strspn(name, "_"); /* nvcc's stubs call __cudaLaunchKernel */
    size_t size = strcspn(pattern, "*");
    return strncmp(pattern, name, size) == 0 &&
           (pattern[size] == '*' || name[size] == '\0' || name[size] == '_');
}

void choose_calls(void *subscriber)
{
    for (uint32_t side = 0; side < 2; side++) {
        for (uint32_t id = 1; id < CALL_LIMIT; id++) {
            const char *name = NULL;
            if (cupti.get_callback_name(DOMAIN_DRIVER + side, id, &name) != 0 || !name)
                continue;
            for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
                if (rule->names[side] && fits(rule->names[side], name)) {
                    rules_by_call[side][id] = rule;
                    cupti.enable_callback(true, subscriber, DOMAIN_DRIVER + side, id);
                }
            }
        }
    }
    cupti.enable_callback(true, subscriber, DOMAIN_RESOURCE, GRAPH_NODE_CREATED);
}

/* The runtime has the driver's numbers for its errors. NULL for success. */
static const char *error_name(int result, char room[32])
{
    if (result == 0)
        return NULL;
    OWN_WORK();
    snprintf(room, 32, "error %d", result);
    const char *name = NULL;
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*get_name)(int, const char **) = driver ? dlsym(driver, "cuGetErrorName") : NULL;
    if (get_name)
        get_name(result, &name);
    if (driver)
        dlclose(driver);
    dlerror();
    return name ? name : room;
}

static void record_enqueue(const struct api_call *call, enum role role)
{
    if (was_captured)
        return;
    struct launch_facts facts = {UNKNOWN};
    if (role == LAUNCHES_GRAPH)
        facts = graph_launched(*(void *const *)call->parameters);
    else if (role != WAITS && recorder_claim_node() != UNKNOWN && recorder_cursor.is_recorded)
        facts.order = recorder_cursor.order;
    sonde_device_work work = {
        .size = sizeof work,
        .flags = role == LAUNCHES && captures == 0 && !records_are_lent ? 0 : SONDE_WORK_ANY_COUNT,
        .name = role == LAUNCHES && call->symbol ? call->symbol : call->name,
        .correlation = call->correlation,
        .enqueued_ns = entered_ns,
    };
    recorder_enqueued(cuda_runtime, &work, facts);
}

static void leave(const struct rule *rule, const struct api_call *call)
{
    char room[32];
    const char *error = error_name(call->result ? *call->result : 0, room);
    void *const *pointers = call->parameters;
    const struct allocation {
        const uint64_t *address;
        size_t size;
    } *allocation = call->parameters;
    switch (rule->role) {
    case LAUNCHES:
    case COPIES:
    case WAITS:
    case LAUNCHES_GRAPH:
        if (!error)
            record_enqueue(call, rule->role);
        else if (rule->role == LAUNCHES)
            gpu_rejected(
                cuda_runtime,
                &(sonde_device_work){.name = call->symbol, .correlation = call->correlation},
                call->name, error);
        break;
    case BEGINS_CAPTURE:
        captures += !error;
        if (!error)
            graph_capture_began(entered_ns);
        break;
    case ENDS_CAPTURE:
        captures -= captures > 0;
        graph_capture_ended(error || !pointers[1] ? NULL : *(void **)pointers[1]);
        break;
    case INSTANTIATES:
        graph_instantiated(error ? NULL : *(void **)pointers[0], pointers[1], entered_ns, error);
        break;
    case UPDATES:
        graph_instantiated(pointers[0], pointers[1], entered_ns, error);
        break;
    case ALLOCATES:
        gpu_allocated(cuda_runtime, rule->space, allocation->size, error ? 0 : *allocation->address,
                      error);
        break;
    case FREES:
        if (error && !*call->own_data)
            gpu_freed(cuda_runtime, *(const uint64_t *)call->parameters, error);
        break;
    default:
        break;
    }
}

static void enter(const struct rule *rule, const struct api_call *call)
{
    entered_ns = sonde_device_now();
    entered_role = rule->role;
    was_captured = false;
    /* By the exit, another thread may have been given the address. */
    if (rule->role == FREES)
        *call->own_data = gpu_freed(cuda_runtime, *(const uint64_t *)call->parameters, NULL);
    else if (rule->role == DESTROYS_GRAPH)
        graph_destroyed(*(void *const *)call->parameters);
}

/* An instantiation makes nodes too, which are the driver's own. */
static void observe_new_node(const struct resource_call *call)
{
    if (depth == 0 || (entered_role != LAUNCHES && entered_role != COPIES) || !call->graph)
        return;
    was_captured = true;
    graph_node_captured(call->graph->node);
}

void observe_call(void *user_data, uint32_t domain, uint32_t id, const void *given)
{
    if (domain == DOMAIN_RESOURCE && id == GRAPH_NODE_CREATED)
        observe_new_node(given);
    const struct api_call *call = given;
    uint32_t side = domain - DOMAIN_DRIVER;
    const struct rule *rule = side < 2 && id < CALL_LIMIT ? rules_by_call[side][id] : NULL;
    if (!rule)
        return;
    if (call->site != SITE_ENTER) {
        if (depth == 1)
            leave(rule, call);
        depth -= depth > 0;
    } else if (depth++ == 0) {
        enter(rule, call);
    }
}
