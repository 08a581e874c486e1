/* Finds a Llama's weights, checks their shapes, and describes the model to Sonde. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>

#include <sonde/span.h>

enum {
    WEIGHTS_OF_BLOCK = 9
};

static void load_sizes(struct model *model)
{
    const struct gguf *file = &model->file;
    model->layers = gguf_size(file, "llama.block_count", 0);
    model->hidden = gguf_size(file, "llama.embedding_length", 0);
    model->ffn = gguf_size(file, "llama.feed_forward_length", 0);
    model->heads = gguf_size(file, "llama.attention.head_count", 0);
    model->context = gguf_size(file, "llama.context_length", 0);
    model->rope_base = (float)gguf_number(file, "llama.rope.freq_base", 10000);
    model->norm_epsilon = (float)gguf_number(file, "llama.attention.layer_norm_rms_epsilon", 1e-5);

    size_t kv_heads = gguf_size(file, "llama.attention.head_count_kv", model->heads);
    if (model->hidden % (2 * model->heads) != 0 || model->heads % kv_heads != 0)
        fail("%s: %zu heads and %zu KV heads do not fit a width of %zu", file->path, model->heads,
             kv_heads, model->hidden);
    model->head_size = model->hidden / model->heads;
    model->kv_width = model->head_size * kv_heads;

    if (gguf_size(file, "llama.rope.dimension_count", model->head_size) != model->head_size ||
        !text_is(gguf_text(file, "llama.rope.scaling.type", "none"), "none"))
        fail("%s has partial or scaled RoPE, which this engine lacks", file->path);
}

static const struct weight *find(const struct model *model, const char *name, size_t rows,
                                 size_t columns)
{
    const struct weight *weight = gguf_weight(&model->file, name);
    if (!weight)
        fail("%s has no tensor %s", model->file.path, name);
    if (weight->rows != rows || weight->columns != columns)
        fail("%s: %s is %zu by %zu, not %zu by %zu", model->file.path, name, weight->rows,
             weight->columns, rows, columns);
    return weight;
}

static const struct weight *find_in(const struct model *model, size_t layer, const char *role,
                                    size_t rows, size_t columns)
{
    char name[64];
    snprintf(name, sizeof name, "blk.%zu.%s.weight", layer, role);
    return find(model, name, rows, columns);
}

static void load_weights(struct model *model)
{
    size_t hidden = model->hidden;
    size_t tokens = model->vocabulary.count;
    bool is_tied = !gguf_weight(&model->file, "output.weight");

    /* More would be biases or RoPE factors, and to ignore them would give wrong text. */
    size_t expected = model->layers * WEIGHTS_OF_BLOCK + (is_tied ? 2 : 3);
    if (model->file.weight_count != expected)
        fail("%s has %zu tensors, but a plain Llama of %zu layers has %zu", model->file.path,
             model->file.weight_count, model->layers, expected);

    model->embedding = find(model, "token_embd.weight", tokens, hidden);
    model->output_norm = find(model, "output_norm.weight", 1, hidden);
    model->output = is_tied ? model->embedding : find(model, "output.weight", tokens, hidden);
    model->blocks = allocate(model->layers, sizeof *model->blocks);
    for (size_t layer = 0; layer < model->layers; layer++) {
        struct block *block = &model->blocks[layer];
        block->attention_norm = find_in(model, layer, "attn_norm", 1, hidden);
        block->query = find_in(model, layer, "attn_q", hidden, hidden);
        block->key = find_in(model, layer, "attn_k", model->kv_width, hidden);
        block->value = find_in(model, layer, "attn_v", model->kv_width, hidden);
        block->attention_output = find_in(model, layer, "attn_output", hidden, hidden);
        block->ffn_norm = find_in(model, layer, "ffn_norm", 1, hidden);
        block->gate = find_in(model, layer, "ffn_gate", model->ffn, hidden);
        block->up = find_in(model, layer, "ffn_up", model->ffn, hidden);
        block->down = find_in(model, layer, "ffn_down", hidden, model->ffn);
    }
}

/* Sonde checks tensors and tokens against what it is told here. */
static sonde_model *describe(const struct model *model)
{
    const struct vocabulary *vocabulary = &model->vocabulary;
    char *name = text_copy(gguf_text(&model->file, "general.name", ""));
    sonde_model_info info = {
        .size = sizeof info,
        .name = name,
        .layers = (int64_t)model->layers,
        .hidden = (int64_t)model->hidden,
        .vocabulary = (int64_t)vocabulary->count,
        .heads = (int64_t)model->heads,
        .quantization = model->blocks[0].query->is_f16 ? "F16" : "F32",
        .architecture = "llama",
        .runtime = "example engine",
        .path = model->file.path,
        .flags = vocabulary->adds_bos ? SONDE_MODEL_ADDS_BOS : 0,
        .bos_token = vocabulary->bos,
        .unknown_token = vocabulary->unknown,
    };
    /* Some vocabularies use one id for unknown, BOS and EOS. To meet that one is no error. */
    if (vocabulary->unknown != NO_TOKEN && vocabulary->unknown != vocabulary->bos &&
        !vocabulary->tokens[vocabulary->unknown].ends_text)
        info.flags |= SONDE_MODEL_HAS_UNKNOWN;

    for (size_t i = 0; i < model->file.weight_count; i++) {
        const struct weight *weight = &model->file.weights[i];
        info.parameters += (int64_t)(weight->rows * weight->columns);
        info.bytes += (int64_t)(weight->rows * weight_row_bytes(weight));
    }
    sonde_model *traced = sonde_model_new(&info);
    free(name);
    return traced;
}

struct model model_load(const char *path)
{

    struct model model = {.file = gguf_open(path)};
    if (!text_is(gguf_text(&model.file, "general.architecture", ""), "llama"))
        fail("%s is not a Llama, the one architecture that this engine runs", path);
    load_sizes(&model);
    model.vocabulary = vocabulary_load(&model.file);
    load_weights(&model);
    model.traced = describe(&model);
    return model;
}

void model_free(struct model *model)
{
    sonde_model_free(model->traced);
    free(model->blocks);
    vocabulary_free(&model->vocabulary);
    gguf_close(&model->file);
}
