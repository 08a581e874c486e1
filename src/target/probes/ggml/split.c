/* Hooks the calls that compute a graph on one backend. */
#include "target/probes/ggml/split.h"

#include <stdio.h>

#include "target/probes/ggml/cpu.h"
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
};

THREAD_LOCAL struct computation *this_computation;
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
    recorder_notice("untimed-backend", false, message,
                    walk_is_possible(split) && !recorder_session()->gpu
                        ? "`sonde record --gpu` times them on the device."
                        : "`sonde record --gpu --ops callback` times them on the device, but waits "
                          "for each, which slows the run and turns fusion off.");
}

static bool is_recorded(const void *real)
{
    return !in_split && SONDE_RECORDING() && recorder_session()->ops != OPS_OFF &&
           recorder_wants_detail() && library_observes(&ggml_library, real);
}

static struct open_split begin_split(const void *real, struct ggml_backend *backend,
                                     struct ggml_graph *graph)
{
    struct open_split open = {.status = UNKNOWN};
    if (!is_recorded(real))
        return open;
    struct plan *plan = current_plan();
    open.split = plan ? plan_next_split(plan, backend, graph) : NULL;
    if (!open.split)
        return open;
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
        walk_begin(open.split, open.nodes);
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
    if (!open->split)
        return;
    if (open->split->kind == SPLIT_CPU && !cpu_end() && open->status == GGML_SUCCESS)
        report_missed_nodes();
    /* Under --tensors the callback takes a scheduler's graphs over, all but those of a warm-up. */
    if (open->split->kind == SPLIT_OPAQUE && !walk_end() &&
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

HOOK(ggml_backend_graph_compute_async, struct ggml_backend *backend, struct ggml_graph *graph)
{
    __attribute__((cleanup(end_split))) struct open_split open =
        begin_split(call->real, backend, graph);
    if (!open.split)
        return;
    bool is_serial = open.split->kind == SPLIT_SERIAL && open.split->count > 0;
    open.status = is_serial ? compute_serially(call, &open) : forward_call(call).integer;
}

static int compute_on_cpu(struct hooked_call *call, struct ggml_graph *graph)
{
    __attribute__((cleanup(end_split))) struct open_split open =
        begin_split(call->real, NULL, graph);
    open.status = forward_call(call).integer;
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
        !pieces_compute(call, graph, compute_on_cpu, &status))
        status = compute_on_cpu(call, graph);
    if (is_pass)
        ollama_end_graph(status);
}
