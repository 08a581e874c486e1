/* Hooks stable-diffusion.cpp, which names its graphs only in its log, and its steps only to its
 * progress bar. Both functions are called whether or not anybody listens. */
#include "target/probes/ggml/outline.h"
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

HOOK(new_sd_ctx)
{
    if (!library_observes(&ggml_library, call->real))
        return;
    STAGE_SCOPE(true, STAGE_LOAD, "load model");
    forward_call(call);
}

/* log_printf(). A model logs this line as it makes room for its graph, just before it computes. */
HOOK(_Z10log_printf14sd_log_level_tPKciS1_z, int level, const char *file, int line,
     const char *format, const char *first_argument)
{
    if (SONDE_RECORDING() && library_observes(&ggml_library, call->real) &&
        starts_with(format, "%s compute buffer size:"))
        outline_name_next(recorder_name(first_argument));
}

/* pretty_progress() */
HOOK(_Z15pretty_progressiif, int done, int steps)
{
    if (done >= 0 && done <= steps && library_observes(&ggml_library, call->real))
        EMIT(STEPS_DONE, steps_done, 0, (uint64_t)done, (uint64_t)steps);
}
