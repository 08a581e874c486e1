/* A Llama: its sizes, weights and vocabulary. */
#ifndef ENGINE_MODEL_H
#define ENGINE_MODEL_H

#include <sonde/inference.h>

#include "vocabulary.h"

struct block {
    const struct weight *attention_norm, *query, *key, *value, *attention_output;
    const struct weight *ffn_norm, *gate, *up, *down;
};

struct model {
    struct gguf file;
    struct vocabulary vocabulary;
    size_t layers;
    size_t hidden;
    size_t ffn;
    size_t heads;
    size_t head_size;
    size_t kv_width; /* less than `hidden` if heads share their keys and values */
    size_t context;
    float rope_base;
    float norm_epsilon;
    const struct weight *embedding, *output_norm, *output;
    struct block *blocks;
    sonde_model *traced;
};

struct model model_load(const char *path);
void model_free(struct model *model);

#endif
