/* Hooks what a scheduler does between two splits, where a device takes part: it waits for one
 * backend, and copies tensors to the next. */
#include "target/probes/ggml/split.h"
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

static bool is_wanted(void)
{
    return this_computation && this_computation->plan && this_computation->plan->has_device;
}

HOOK(ggml_backend_tensor_copy)
{
    if (!is_wanted())
        return;
    STAGE_SCOPE(true, STAGE_COPY, "copy tensor");
    forward_call(call);
}

HOOK(ggml_backend_synchronize, struct ggml_backend *backend)
{
    if (!is_wanted() || !library_observes(&ggml_library, call->real) ||
        split_kind_of(ggml.backend_name(backend)) != SPLIT_OPAQUE)
        return;
    STAGE_SCOPE(true, STAGE_SYNC, "wait for backend");
    forward_call(call);
}
