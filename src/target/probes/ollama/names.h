/* The names by which Ollama's users know a model. */
#ifndef TARGET_PROBES_OLLAMA_NAMES_H
#define TARGET_PROBES_OLLAMA_NAMES_H

#include "core/common.h"

/* A model's `runtime`, for which src/tool/dialect has Ollama's words. */
#define OLLAMA_RUNTIME "Ollama"

enum {
    OLLAMA_NAME_SIZE = 256
};

/* Whether Ollama's server has started this process. */
bool ollama_is_parent(void);

/* Writes the name that `ollama list` shows for the weights in this file: "a:1b or b:latest" if
 * several models have them. Returns false, and writes nothing, if none does. `path` may be NULL. */
bool ollama_name_model(const char *path, char *name, size_t capacity);

#endif
