/* Hooks what a scheduler does between two splits, where a device takes part: it waits for one
 * backend, and copies tensors to the next. */
#include "target/probes/ggml/split.h"
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

static bool is_wanted(void)
{
    return this_computation && this_computation->plan && this_computation->plan->has_device;
}

HOOK(void, ggml_backend_tensor_copy, const struct ggml_tensor *from, struct ggml_tensor *to)
{
    __typeof__(&ggml_backend_tensor_copy) real = REAL(ggml_backend_tensor_copy);
    STAGE_SCOPE(is_wanted(), STAGE_COPY, "copy tensor");
    real(from, to);
}

HOOK(void, ggml_backend_synchronize, struct ggml_backend *backend)
{
    __typeof__(&ggml_backend_synchronize) real = REAL(ggml_backend_synchronize);
    STAGE_SCOPE(is_wanted() && split_kind_of(ggml.backend_name(backend)) == SPLIT_OPAQUE,
                STAGE_SYNC, "wait for backend");
    real(backend);
}
