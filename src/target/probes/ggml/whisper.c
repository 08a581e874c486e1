/* Hooks the steps of whisper.cpp. Its graphs are recorded like any other's. */
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

HOOK(void *, whisper_init_from_file_with_params, const char *path, struct opaque_struct settings)
{
    if (SONDE_RECORDING()) {
        const char *slash = path ? strrchr(path, '/') : NULL;
        sonde_model_info info = {sizeof info, .name = slash ? slash + 1 : path,
                                 .architecture = "whisper", .runtime = "whisper.cpp", .path = path};
        sonde_model_free(sonde_model_new(&info));
    }
    STAGE_SCOPE(SONDE_RECORDING(), STAGE_LOAD, "load model");
    return REAL(whisper_init_from_file_with_params)(path, settings);
}

HOOK(int, whisper_full_with_state, void *context, void *state, struct opaque_struct settings,
     const float *samples, int count)
{
    SONDE_SPAN_WITH("transcribe", sonde_int("samples", count));
    return REAL(whisper_full_with_state)(context, state, settings, samples, count);
}

HOOK(int, whisper_pcm_to_mel_with_state, void *context, void *state, const float *samples,
     int count, int threads)
{
    SONDE_SPAN("mel spectrogram");
    return REAL(whisper_pcm_to_mel_with_state)(context, state, samples, count, threads);
}
