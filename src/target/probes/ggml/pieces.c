/* Stops a graph on the CPU wherever the verifier wants to look. */
#include "target/probes/ggml/pieces.h"

#include "target/probes/ggml/split.h"
#include "target/probes/ggml/values.h"
#include "target/probes/ggml/verification.h"
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

/* Room for a graph's struct, which is private. */
struct graph_view {
    uint64_t words[64];
};

typedef struct graph_view graph_viewer(struct ggml_graph *graph, int first, int end);

/* Graphs may come on any thread, and share one verifier. Released and acquired as a lock. */
static atomic_bool is_busy;
static struct verification *verification;
static struct plan plan;

static int compute_all(struct hooked_call *call, struct ggml_graph *graph, piece_computer *compute,
                       graph_viewer *view)
{
    int status = GGML_SUCCESS;
    int size = ggml.graph_n_nodes(graph);
    for (int first = 0, end = 0; first < size && status == GGML_SUCCESS; first = end) {
        bool is_wanted = false;
        while (end < size && !is_wanted)
            is_wanted = verification_observe(ggml.graph_node(graph, end++), true, verification);
        struct graph_view piece = view(graph, first, end);
        call->integers[0] = &piece;
        status = compute(call, (struct ggml_graph *)&piece);
        call->integers[0] = graph;
        if (is_wanted && status == GGML_SUCCESS)
            verification_observe(ggml.graph_node(graph, end - 1), false, verification);
    }
    return status;
}

bool pieces_compute(struct hooked_call *call, struct ggml_graph *graph, piece_computer *compute,
                    int *status)
{
    static graph_viewer *view;
    if (atomic_exchange(&is_busy, true)) {
        EMIT(VERIFIED, verified, 0, .nodes = (uint64_t)ggml.graph_n_nodes(graph));
        return false;
    }
    view = view ?: (graph_viewer *)symbol_near(call->real, "ggml_graph_view");
    bool is_verified = view && ggml.graph_n_nodes(graph) > 0 &&
                       verification_begin(&verification, NULL, graph, NULL, NULL);
    if (is_verified) {
        plan_forget(&plan);
        values_begin_graph(NULL, graph);
        this_computation = &(struct computation){&plan};
        *status = compute_all(call, graph, compute, view);
        verification_end(verification);
        this_computation = NULL;
    }
    is_busy = false;
    return is_verified;
}
