/* Hooks the steps of whisper.cpp. Its graphs are recorded like any other's. */
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

HOOK(whisper_init_from_file_with_params, const char *path)
{
    if (SONDE_RECORDING()) {
        const char *slash = path ? strrchr(path, '/') : NULL;
        sonde_model_info info = {sizeof info, .name = slash ? slash + 1 : path,
                                 .architecture = "whisper", .runtime = "whisper.cpp", .path = path};
        sonde_model_free(sonde_model_new(&info));
    }
    STAGE_SCOPE(SONDE_RECORDING(), STAGE_LOAD, "load model");
    forward_call(call);
}

HOOK(whisper_full_with_state, void *context, void *state, struct by_value settings,
     const float *samples, int count)
{
    SONDE_SPAN_WITH("transcribe", sonde_int("samples", count));
    forward_call(call);
}

HOOK(whisper_pcm_to_mel_with_state)
{
    SONDE_SPAN("mel spectrogram");
    forward_call(call);
}
