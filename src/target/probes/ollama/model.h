/* The one model that a runner of Ollama's computes, as its file describes it. */
#ifndef TARGET_PROBES_OLLAMA_MODEL_H
#define TARGET_PROBES_OLLAMA_MODEL_H

#include <sonde/inference.h>

#include "target/probes/ggml/gguf.h"

struct runner_model {
    sonde_model *described;
    bool is_embedding;
    int64_t end_token;      /* or UNKNOWN */
    struct gguf_file *file; /* for its vocabulary; NULL without one */
    int64_t tokens_key;
    bool has_byte_alphabet; /* as GPT-2 has; else its tokens are SentencePiece's */
};

/* `neighbour` is a function of ggml's. `vocabulary` is the number of rows of its embedding. */
struct runner_model runner_model_describe(const void *neighbour, const char *path,
                                          int64_t vocabulary);

/* Records the token's text, if the model has one for it. */
void runner_model_tell_text(const struct runner_model *model, sonde_request *request,
                            int32_t token);

#endif
