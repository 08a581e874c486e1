/* The eval callback, and sonde_ggml_attach(), which hands it to a program. */
#include "target/probes/ggml/callback.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define SONDE_GGML_DECLARATIONS_ONLY
#include <sonde/ggml.h>

#include "target/probes/ggml/experts.h"
#include "target/probes/ggml/node.h"
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

static const char *backend_of(const struct observer *observer, struct ggml_tensor *tensor)
{
    struct ggml_backend *backend =
        observer->scheduler ? ggml.backend_sched_get_tensor_backend(observer->scheduler, tensor)
                            : NULL;
    if (backend)
        return ggml.backend_name(backend);
    struct ggml_buffer *buffer = tensor_buffer(tensor);
    return buffer ? ggml.backend_buffer_name(buffer) : "";
}

bool callback_can_stop(const char *backend)
{
    static atomic_bool explained;
    if (!is_tensor_parallel(backend))
        return true;
    if (atomic_exchange(&explained, true))
        return false;
    char message[256];
    snprintf(message, sizeof message,
             "Operations on %s are neither timed nor read: ggml computes wrong values if that "
             "backend is stopped between them.",
             backend);
    recorder_notice("tensor-parallel", true, message, SPLIT_BY_LAYER_HINT);
    return false;
}

void callback_finish(struct observer *observer)
{
    if (observer->node_is_open)
        recorder_emit(EVENT_END, 0, NULL);
    observer->node_is_open = false;
}

/* The scheduler asks about nodes until one is wanted, computes up to it, and then shows it. */
bool callback_observe(struct ggml_tensor *tensor, bool ask, void *user_data)
{
    struct observer *observer = user_data;
    bool was_computed = observer->node_is_open;
    callback_finish(observer);
    if (!ask && was_computed && observer->scheduler)
        values_record_alone(observer->output, this_rows);
    if (!ask)
        return !observer->chained_wants_node ||
               observer->chained(tensor, false, observer->chained_data);

    observer->chained_wants_node =
        observer->chained && observer->chained(tensor, true, observer->chained_data);
    if (!tensor_is_computed(tensor))
        return observer->chained_wants_node;
    const char *backend = backend_of(observer, tensor);
    if (!callback_can_stop(backend))
        return observer->chained_wants_node;
    struct node node = {tensor, NULL};
    uint32_t id = node_define(node, backend, &observer->layer);
    observer->output = (struct output){
        tensor, id, this_rows && observer->scheduler ? traits_of(tensor, observer->layer) : 0};
    enum routing routing = observer->scheduler ? routing_of(tensor) : ROUTING_NONE;
    if (routing)
        experts_tell(tensor, id, routing);
    else
        node_tell_shape(node, id);
    recorder_emit(EVENT_NODE_BEGIN, id, NULL);
    observer->node_is_open = true;
    return true;
}

void callback_explain(bool is_warning, const char *reason)
{
    static atomic_bool explained;
    if (atomic_exchange(&explained, true))
        return;
    char message[256];
    snprintf(message, sizeof message, "Operations are recorded through ggml's eval callback, %s.",
             reason);
    recorder_notice("eval-callback", is_warning, message,
                    "That turns fusion off, slows small nodes, and shows no threads. Take tokens/s "
                    "from a run with `--ops off`. A GPU's own times need --gpu.");
}

struct offer {
    const sonde_ggml_function *functions;
    size_t count;
};

static void *find_offered(const void *context, const char *name)
{
    const struct offer *offer = context;
    for (size_t i = 0; i < offer->count; i++) {
        if (strcmp(offer->functions[i].name, name) == 0)
            return (void *)offer->functions[i].address;
    }
    return NULL;
}

/* Where ggml is a shared library after all, or has been patched, the hooks do better. */
static bool is_hooked(const struct offer *offer)
{
    void *function = find_offered(offer, "ggml_op_desc");
    /* In a program that is not position-independent, that is the address of a stub. */
    return real_dlsym(RTLD_NEXT, "ggml_op_desc") ||
           (function && symbol_near(function, "ggml_op_desc") == function);
}

/* libsonde looks this up by name. */
SONDE_API __typeof__(sonde_ggml_attach_with) sonde_probe_ggml_attach;

bool sonde_probe_ggml_attach(const sonde_ggml_function *functions, size_t count,
                             sonde_ggml_callback *callback, void **user_data)
{
    if (*callback == callback_observe)
        return true;
    struct offer offer = {functions, count};
    if (recorder_session()->ops == OPS_OFF || is_hooked(&offer) ||
        !library_adopt(&ggml_attached_library, find_offered, &offer))
        return false;
    /* Nothing says when the program is done with the callback, so its data stays. */
    struct observer *observer = malloc(sizeof *observer);
    if (!observer)
        return false;
    *observer =
        (struct observer){.chained = *callback, .chained_data = *user_data, .layer = UNKNOWN};
    *callback = callback_observe;
    *user_data = observer;
    callback_explain(false, "since the program links ggml statically");
    return true;
}
