/* Hooks ggml's scheduler: graphs are built and computed here, and here the probe falls back to the
 * eval callback when its other hooks prove blind. */
#include "target/probes/ggml/callback.h"
#include "target/probes/ggml/outline.h"
#include "target/probes/ggml/split.h"
#include "target/probes/ggml/values.h"
#include "target/probes/ggml/verification.h"
#include "target/probes/ggml/whisper.h"
#include "target/probes/interpose/hook.h"
#include "target/probes/interpose/registry.h"
#include "target/recorder/recorder.h"

struct scheduler {
    struct registered head;
    struct plan plan;
    struct graph graph;
    struct observer observer;
    struct verification *verification;
    uint64_t reset_at; /* llama.cpp builds its graph between the reset and the allocation */
};

struct open_graph {
    struct scheduler *state; /* NULL when nothing is recorded */
    struct computation computation;
    int status;
    bool is_whispers;
    bool is_verified;
    bool waits; /* for the devices */
    struct outline outline;
};

static struct registry schedulers;
static atomic_bool hooks_are_blind;

static struct scheduler *state_of(struct ggml_scheduler *scheduler)
{
    if (!SONDE_RECORDING() || recorder_session()->ops == OPS_OFF)
        return NULL;
    return registry_get(&schedulers, scheduler, sizeof(struct scheduler));
}

HOOK(ggml_backend_sched_set_eval_callback, struct ggml_scheduler *scheduler,
     ggml_callback *callback, void *user_data)
{
    struct scheduler *state = state_of(scheduler);
    if (state) {
        state->observer.chained = callback;
        state->observer.chained_data = user_data;
    }
}

/* Also while nothing records, since the description holds pointers into the graph. */
static void forget_graph(struct scheduler *state, struct ggml_scheduler *scheduler)
{
    state = state ? state : registry_find(&schedulers, scheduler);
    if (state)
        graph_forget(&state->graph);
}

HOOK(ggml_backend_sched_reset, struct ggml_scheduler *scheduler)
{
    struct scheduler *state = state_of(scheduler);
    forget_graph(state, scheduler);
    if (state) {
        plan_forget(&state->plan);
        /* whisper.cpp resets after computing, and samples before it builds again. */
        state->reset_at = whisper_is_at_work() ? 0 : recorder_now();
    }
}

static bool begin_build(struct scheduler *state)
{
    plan_forget(&state->plan);
    /* Backdating stops at the thread's last event, such as the start of the batch. */
    recorder_emit_at(state->reset_at, EVENT_STAGE, LITERAL_ID("build graph"),
                     &(struct stage_event){STAGE_BUILD});
    state->reset_at = 0;
    return true;
}

HOOK(ggml_backend_sched_alloc_graph, struct ggml_scheduler *scheduler, struct ggml_graph *graph)
{
    struct scheduler *state = state_of(scheduler);
    SONDE_SCOPED_(__COUNTER__, state && begin_build(state));
    forget_graph(state, scheduler);
    if (state && sonde_values_wanted() && library_observes(&ggml_library, call->real))
        graph_describe(&state->graph, graph);
    forward_call(call);
}

HOOK(ggml_backend_sched_free, struct ggml_scheduler *scheduler)
{
    struct scheduler *state = registry_find(&schedulers, scheduler);
    if (state) {
        plan_free(&state->plan);
        graph_free(&state->graph);
        verification_free(state->verification);
        registry_remove(state, sizeof *state);
    }
}

/* Whether some of the graph's values would lie where only the callback can read them. */
static bool has_opaque_nodes(struct ggml_scheduler *scheduler, struct ggml_graph *graph)
{
    struct ggml_backend *last = NULL;
    int count = ggml.graph_n_nodes(graph);
    if (ggml.backend_sched_get_n_splits(scheduler) == 1)
        count = MIN(count, 1);
    for (int i = 0; i < count; i++) {
        struct ggml_backend *backend =
            ggml.backend_sched_get_tensor_backend(scheduler, ggml.graph_node(graph, i));
        const char *name = backend && backend != last ? ggml.backend_name(backend) : NULL;
        if (name && split_kind_of(name) == SPLIT_OPAQUE && callback_can_stop(name))
            return true;
        last = backend;
    }
    return false;
}

static void explain_blindness(void)
{
    hooks_are_blind = true;
    callback_explain(true,
                     "because this ggml build computes nodes where Sonde's hooks do not see them");
}

/* ik_llama.cpp takes the result for an int, and with several GPUs calls from threads of its own. */
static int observe_for_any_fork(struct ggml_tensor *tensor, bool ask, void *user_data)
{
    const struct observer *observer = user_data;
    if (this_computation)
        return callback_observe(tensor, ask, user_data);
    return observer->chained ? observer->chained(tensor, ask, observer->chained_data) : !ask;
}

static void begin_graph(struct open_graph *open, const void *real, struct ggml_scheduler *scheduler,
                        struct ggml_graph *graph)
{
    *open = (struct open_graph){.status = UNKNOWN, .is_whispers = whisper_begin_graph(real, graph)};
    if (this_computation || !recorder_wants_detail() || !(open->state = state_of(scheduler)) ||
        !library_observes(&ggml_library, real)) {
        open->state = NULL;
        return;
    }
    struct observer *observer = &open->state->observer;
    observer->scheduler = scheduler;
    bool requested = recorder_session()->ops == OPS_CALLBACK;
    if (requested)
        callback_explain(false, "as --ops asks");
    values_begin_graph(&open->state->graph, graph);
    if (!requested && this_rows && has_opaque_nodes(scheduler, graph)) {
        callback_explain(false, "to read the values of a device's tensors");
        requested = true;
    }
    if (!requested && (hooks_are_blind || ggml_is_early_fork()))
        explain_blindness();
    if (requested || hooks_are_blind) {
        /* Set for this computation only, since llama.cpp sets its own at every rebuild. */
        observer->layer = UNKNOWN;
        ggml.backend_sched_set_eval_callback(
            scheduler, (ggml_callback *)(void (*)(void))observe_for_any_fork, observer);
    } else {
        open->computation.plan = &open->state->plan;
        plan_rewind(open->computation.plan);
    }
    bool observes = !open->computation.plan;
    open->is_verified = recorder_session()->verify && split_can_verify(graph) &&
                        verification_begin(&open->state->verification, scheduler, graph,
                                           observes ? callback_observe : observer->chained,
                                           observes ? observer : observer->chained_data);
    this_computation = &open->computation;
    outline_graph(&open->outline, graph);
    recorder_begin_stage(STAGE_GRAPH, open->outline.name);
}

static bool missed_something(const struct open_graph *open)
{
    /* A program's own callback cuts the splits into pieces, or stops them early. */
    const struct observer *observer = &open->state->observer;
    int splits = ggml.backend_sched_get_n_splits(observer->scheduler);
    return open->computation.missed_nodes ||
           open->computation.splits_seen < (observer->chained ? MIN(splits, 1) : splits);
}

static void end_computation(struct open_graph *open)
{
    struct observer *observer = &open->state->observer;
    if (open->is_verified)
        verification_end(open->state->verification);
    if (open->is_verified || !open->computation.plan)
        ggml.backend_sched_set_eval_callback(observer->scheduler, observer->chained,
                                             observer->chained_data);
    if (!open->computation.plan) {
        callback_finish(observer);
    } else if (open->status == GGML_SUCCESS && missed_something(open)) {
        explain_blindness();
    }
    if (open->status == GGML_SUCCESS)
        outline_record(&open->outline,
                       !open->waits && open->computation.plan && open->state->plan.has_device);
    recorder_emit(EVENT_END, 0, NULL);
    this_computation = NULL;
}

static void end_graph(struct open_graph *open)
{
    if (open->state)
        end_computation(open);
    if (open->is_whispers)
        whisper_end_graph(open->status);
    outline_name_next(0);
}

static void compute(struct hooked_call *call, struct ggml_scheduler *scheduler,
                    struct ggml_graph *graph, bool waits)
{
    __attribute__((cleanup(end_graph))) struct open_graph open;
    begin_graph(&open, call->real, scheduler, graph);
    open.waits = waits;
    if (open.state || open.is_whispers)
        open.status = forward_call(call).integer;
}

HOOK(ggml_backend_sched_graph_compute_async, struct ggml_scheduler *scheduler,
     struct ggml_graph *graph)
{
    compute(call, scheduler, graph, false);
}

HOOK(ggml_backend_sched_graph_compute, struct ggml_scheduler *scheduler, struct ggml_graph *graph)
{
    compute(call, scheduler, graph, true);
}
