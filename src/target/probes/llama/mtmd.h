/* As much of mtmd, llama.cpp's library for images and sound, as the probe needs. */
#ifndef TARGET_PROBES_LLAMA_MTMD_H
#define TARGET_PROBES_LLAMA_MTMD_H

#include "target/probes/llama/llama.h"

enum {
    MTMD_TEXT = 0,
    MTMD_AUDIO = 2
};

struct mtmd_context;
struct mtmd_chunk; /* a run of text, an image or a sound */
struct mtmd_chunks;

/* Named as in mtmd, less the prefix. */
struct mtmd_functions {
    size_t (*input_chunks_size)(const struct mtmd_chunks *);
    const struct mtmd_chunk *(*input_chunks_get)(const struct mtmd_chunks *, size_t);
    int (*input_chunk_get_type)(const struct mtmd_chunk *);
    const int32_t *(*input_chunk_get_tokens_text)(const struct mtmd_chunk *, size_t *);
    size_t (*input_chunk_get_n_tokens)(const struct mtmd_chunk *);
    int32_t (*input_chunk_get_n_pos)(const struct mtmd_chunk *);
    const char *(*input_chunk_get_id)(const struct mtmd_chunk *);
    bool (*support_vision)(const struct mtmd_context *);
    bool (*support_audio)(const struct mtmd_context *);
};

extern struct mtmd_functions mtmd;
extern struct library mtmd_library;

/* The model that it encodes for, or NULL if its loading was not recorded. */
const struct llama_model *mtmd_model_of(const struct mtmd_context *context);

/* A server cuts a sequence's cache to size just before it goes on with that sequence's prompt. */
void mtmd_turn_to(int32_t sequence);

#endif
