/* Hooks the calls that compute a graph on one backend. */
#include "target/probes/ggml/split.h"

#include <stdio.h>

#include "target/probes/ggml/cpu.h"
#include "target/probes/ggml/outline.h"
#include "target/probes/ggml/pieces.h"
#include "target/probes/ggml/values.h"
#include "target/probes/ggml/walk.h"
#include "target/probes/interpose/hook.h"
#include "target/probes/interpose/registry.h"
#include "target/probes/ollama/runner.h"
#include "target/recorder/recorder.h"

/* For a program that computes graphs without a scheduler. Nothing tells us when those change, so
 * they are described every time. */
struct thread_plan {
    struct registered head;
    struct plan plan;
};

struct open_split {
    struct split *split; /* NULL when nothing is recorded */
    struct planned_node *nodes;
    int status;
    bool is_walked;
};

/* A graph that no scheduler computes. */
struct open_graph {
    bool is_recorded;
    bool is_queued;
    int status;
    struct outline outline;
};

THREAD_LOCAL struct computation *this_computation;
static THREAD_LOCAL bool in_graph;
static THREAD_LOCAL bool in_split;
static struct registry thread_plans;

static struct plan *current_plan(void)
{
    if (this_computation)
        return this_computation->plan;
    struct thread_plan *own = registry_get(&thread_plans, &in_split, sizeof *own);
    if (own)
        plan_forget(&own->plan);
    return own ? &own->plan : NULL;
}

static const char *how_to_time(const char *backend)
{
    if (is_tensor_parallel(backend))
        return SPLIT_BY_LAYER_HINT;
    if (walk_is_possible(backend) && !recorder_session()->gpu)
        return "`sonde record --gpu` times them on the device.";
    return "`sonde record --gpu --ops callback` times them on the device, but waits for each, "
           "which slows the run and turns fusion off.";
}

static void explain_opaque(const struct split *split)
{
    static atomic_bool explained;
    if (split->count == 0 || atomic_exchange(&explained, true))
        return;
    char message[256];
    snprintf(message, sizeof message,
             "Operations on %s are not timed one by one: that backend runs them out of the host's "
             "sight.",
             split->backend);
    recorder_notice("untimed-backend", false, message, how_to_time(split->backend));
}

/* `reason` completes "all that ran after". */
static void leave_unverified(struct ggml_graph *graph, const char *reason)
{
    static atomic_bool explained;
    if (!atomic_exchange(&explained, true))
        EMIT(UNCHECKED, unchecked, 0, .reason = text_of(reason));
    EMIT(VERIFIED, verified, 0, .nodes = (uint64_t)ggml.graph_n_nodes(graph));
}

bool split_can_verify(struct ggml_graph *graph)
{
    if (ggml_is_early_fork())
        leave_unverified(graph, "Sonde met a fork of ggml whose ops are not upstream's");
    return !ggml_is_early_fork();
}

static bool is_observed(const void *real)
{
    return !in_split && SONDE_RECORDING() && recorder_session()->ops != OPS_OFF &&
           library_observes(&ggml_library, real);
}

static bool is_recorded(const void *real)
{
    return recorder_wants_detail() && is_observed(real);
}

/* `queuing` is the backend, if the call may return before that is done. */
static void begin_graph(struct open_graph *open, const void *real, struct ggml_graph *graph,
                        struct ggml_backend *queuing)
{
    open->is_recorded = !this_computation && !in_graph && is_recorded(real);
    open->status = UNKNOWN;
    if (open->is_recorded) {
        in_graph = true;
        open->is_queued = queuing && split_kind_of(ggml.backend_name(queuing)) == SPLIT_OPAQUE;
        outline_graph(&open->outline, graph);
        recorder_begin_stage(STAGE_GRAPH, open->outline.name);
    }
    outline_name_next(0);
}

static void end_graph(const struct open_graph *open)
{
    if (!open->is_recorded)
        return;
    if (open->status == GGML_SUCCESS)
        outline_record(&open->outline, open->is_queued);
    recorder_emit(EVENT_END, 0, NULL);
    in_graph = false;
}

static struct open_split begin_split(const void *real, struct ggml_backend *backend,
                                     struct ggml_graph *graph)
{
    struct open_split open = {.status = UNKNOWN};
    struct plan *plan = is_recorded(real) ? current_plan() : NULL;
    open.split = plan ? plan_next_split(plan, backend, graph) : NULL;
    if (!open.split) {
        open.is_walked = backend && is_observed(real) &&
                         walk_begin(ggml.backend_name(backend), graph, NULL, NULL);
        return open;
    }
    open.nodes = plan->nodes + open.split->offset;
    in_split = true;
    if (this_computation)
        this_computation->splits_seen++;
    else
        values_begin_graph(NULL, graph);
    EMIT(SPLIT, split, open.split->name_id, open.split->count, open.split->copied,
         open.split->count > 0 ? open.nodes->layer : UNKNOWN);
    if (open.split->kind == SPLIT_CPU)
        cpu_begin(open.split, open.nodes);
    else if (open.split->kind == SPLIT_OPAQUE)
        open.is_walked = walk_begin(open.split->backend, graph, open.split, open.nodes);
    return open;
}

static void report_missed_nodes(void)
{
    static atomic_bool reported;
    if (this_computation)
        this_computation->missed_nodes = true;
    else if (!atomic_exchange(&reported, true))
        recorder_notice(
            "missed-nodes", true,
            "This ggml build computes some nodes where Sonde cannot see them, so the time of "
            "others may be too long.",
            "Compute through ggml_backend_sched: Sonde can then use its eval callback.");
}

static void end_split(const struct open_split *open)
{
    /* Once a walk has worked, the report tells of any kernels that have no node. */
    static atomic_bool has_worked;
    if (open->is_walked && walk_end() && !has_worked)
        has_worked = true;
    if (!open->split)
        return;
    if (open->split->kind == SPLIT_CPU && !cpu_end() && open->status == GGML_SUCCESS)
        report_missed_nodes();
    /* Under --tensors the callback takes a scheduler's graphs over, all but those of a warm-up. */
    if (open->split->kind == SPLIT_OPAQUE && !(open->is_walked && has_worked) &&
        !(this_computation && sonde_values_wanted()))
        explain_opaque(open->split);
    recorder_emit(EVENT_END, 0, NULL);
    in_split = false;
}

static int compute_node(struct hooked_call *call, const struct open_split *open, size_t index)
{
    const struct planned_node *node = &open->nodes[index];
    node_tell_shape((struct node){node->tensor, NULL}, node->id);
    recorder_emit(EVENT_NODE_BEGIN, node->id, NULL);
    SONDE_SCOPED_(__COUNTER__, true);
    int status = forward_call(call).integer;
    if (status == GGML_SUCCESS)
        values_record_alone((struct output){node->tensor, node->id, node->traits}, this_rows);
    return status;
}

static int compute_serially(struct hooked_call *call, const struct open_split *open)
{
    if (open->split->count == 1)
        return compute_node(call, open, 0);
    _Alignas(64) char memory[4096]; /* a graph of one node takes some 200 bytes */
    struct ggml_context *context = ggml.init((struct ggml_arena){sizeof memory, memory, true});
    if (!context)
        return forward_call(call).integer;
    struct ggml_graph *single = ggml.new_graph_custom(context, 1, false);
    call->integers[1] = single; /* in place of the whole graph */
    int status = GGML_SUCCESS;
    for (size_t i = 0; i < open->split->count && status == GGML_SUCCESS; i++) {
        ggml.graph_clear(single);
        ggml.graph_add_node(single, open->nodes[i].tensor);
        status = compute_node(call, open, i);
    }
    ggml.free(context);
    return status;
}

/* Without a scheduler, only the CPU's ggml_graph_compute() can be stopped between nodes. */
static bool is_verified_further_in(const void *real, struct ggml_backend *backend,
                                   struct ggml_graph *graph)
{
    if (this_computation || !is_recorded(real) || !recorder_session()->verify)
        return false;
    if (split_kind_of(ggml.backend_name(backend)) == SPLIT_CPU)
        return true;
    leave_unverified(graph, "a backend other than the CPU was used without ggml's scheduler");
    return false;
}

/* It goes on to the next function, and then waits for the backend. */
HOOK(ggml_backend_graph_compute, struct ggml_backend *backend, struct ggml_graph *graph)
{
    __attribute__((cleanup(end_graph))) struct open_graph whole;
    begin_graph(&whole, call->real, graph, NULL);
    if (whole.is_recorded)
        whole.status = forward_call(call).integer;
}

HOOK(ggml_backend_graph_compute_async, struct ggml_backend *backend, struct ggml_graph *graph)
{
    __attribute__((cleanup(end_graph))) struct open_graph whole;
    begin_graph(&whole, call->real, graph, backend);
    if (is_verified_further_in(call->real, backend, graph)) {
        whole.status = forward_call(call).integer;
        return;
    }
    __attribute__((cleanup(end_split))) struct open_split open =
        begin_split(call->real, backend, graph);
    if (!open.split && !open.is_walked && !whole.is_recorded)
        return;
    bool is_serial = open.split && open.split->kind == SPLIT_SERIAL && open.split->count > 0;
    whole.status = open.status =
        is_serial ? compute_serially(call, &open) : forward_call(call).integer;
}

static int compute_on_cpu(struct hooked_call *call, struct ggml_graph *graph)
{
    __attribute__((cleanup(end_graph))) struct open_graph whole;
    begin_graph(&whole, call->real, graph, NULL);
    __attribute__((cleanup(end_split))) struct open_split open =
        begin_split(call->real, NULL, graph);
    whole.status = open.status = forward_call(call).integer;
    return open.status;
}

/* For programs that use the CPU directly, or whose scheduler is out of sight. */
HOOK(ggml_graph_compute, struct ggml_graph *graph)
{
    if (in_split || !SONDE_RECORDING())
        return;
    bool is_pass = ollama_begin_graph(call->real, graph);
    int status = UNKNOWN;
    if (!recorder_session()->verify || this_computation || !is_recorded(call->real) ||
        !split_can_verify(graph) || !pieces_compute(call, graph, compute_on_cpu, &status))
        status = compute_on_cpu(call, graph);
    if (is_pass)
        ollama_end_graph(status);
}
