/* What the probe remembers of each of whisper.cpp's models. */
#ifndef TARGET_PROBES_GGML_WHISPER_MODEL_H
#define TARGET_PROBES_GGML_WHISPER_MODEL_H

#include <sonde/inference.h>

#include "target/probes/interpose/registry.h"

struct whisper_model {
    struct registered head;
    sonde_model *decoder;
    sonde_model *encoder;
    int text_layers;
    int audio_layers;
    int vocabulary;
    int most_tokens; /* that it decodes for one window */
};

/* NULL if its loading was not recorded. */
const struct whisper_model *whisper_model_of(const void *context);

/* NULL for a token that it lacks. */
const char *whisper_text_of(const struct whisper_model *model, int32_t token);

#endif
