/* One pass of a Llama, told to Sonde step by step. Each step hands over its tensors, so the first
 * NaN is named by its step and layer. */
#include "forward.h"

#include <stdlib.h>

#include <sonde/span.h>

#include "ops.h"

struct pass {
    struct sequence *sequence;
    struct place at;
    struct matrix residual, normed, queries, mixed, update, gate, up;
};

static void begin_step(const struct pass *pass, int step, struct matrix input)
{
    sonde_tensor tensor = tensor_of(input);
    sonde_step_begin(pass->sequence->request, step, pass->at.layer, &tensor);
}

static void end_step(const struct pass *pass, struct matrix output)
{
    sonde_tensor tensor = tensor_of(output);
    sonde_step_end(pass->sequence->request, &tensor);
}

static struct matrix last_rows(struct matrix matrix, size_t count)
{
    return (struct matrix){matrix.name, row_of(matrix, matrix.rows - count), count, matrix.columns};
}

/* This layer's rows so far, with those of this pass at the end. */
static struct matrix cached(const struct pass *pass, const char *name, float *cache)
{
    size_t width = pass->at.model->kv_width;
    float *start = cache + (size_t)pass->at.layer * pass->sequence->capacity * width;
    return (struct matrix){name, start, pass->at.position + pass->residual.rows, width};
}

static void embed(const struct pass *pass, const int32_t *tokens)
{
    sonde_tensor ids = {.rank = 1, .shape = {(int64_t)pass->residual.rows}};
    sonde_step_begin(pass->sequence->request, SONDE_STEP_EMBED, SONDE_NO_LAYER, &ids);
    look_up(&pass->at, pass->residual, pass->at.model->embedding, tokens);
    end_step(pass, pass->residual);
}

static void layer_norm(const struct pass *pass, struct matrix out, const struct weight *gain,
                       struct matrix in)
{
    begin_step(pass, SONDE_STEP_LAYER_NORM, in);
    normalize(&pass->at, out, gain, in);
    end_step(pass, out);
}

static void attention(const struct pass *pass, const struct block *block)
{
    const struct place *at = &pass->at;
    struct matrix keys = cached(pass, "keys", pass->sequence->keys);
    struct matrix values = cached(pass, "values", pass->sequence->values);
    size_t count = pass->normed.rows;

    begin_step(pass, SONDE_STEP_ATTENTION, pass->normed);
    multiply(at, pass->queries, block->query, pass->normed);
    multiply(at, last_rows(keys, count), block->key, pass->normed);
    multiply(at, last_rows(values, count), block->value, pass->normed);
    rotate(at, pass->queries);
    rotate(at, last_rows(keys, count));
    attend(at, pass->mixed, pass->queries, keys, values);
    multiply(at, pass->update, block->attention_output, pass->mixed);
    end_step(pass, pass->update);
}

static void feed_forward(const struct pass *pass, const struct block *block)
{
    const struct place *at = &pass->at;
    begin_step(pass, SONDE_STEP_FFN, pass->normed);
    multiply(at, pass->gate, block->gate, pass->normed);
    multiply(at, pass->up, block->up, pass->normed);
    activate(at, pass->gate, pass->up);
    multiply(at, pass->update, block->down, pass->gate);
    end_step(pass, pass->update);
}

static void transformer_block(const struct pass *pass, const struct block *block)
{
    begin_step(pass, SONDE_STEP_TRANSFORMER_BLOCK, pass->residual);
    layer_norm(pass, pass->normed, block->attention_norm, pass->residual);
    attention(pass, block);
    add(&pass->at, pass->residual, pass->update);
    layer_norm(pass, pass->normed, block->ffn_norm, pass->residual);
    feed_forward(pass, block);
    add(&pass->at, pass->residual, pass->update);
    end_step(pass, pass->residual);
}

/* Only the last token's logits are needed. Sonde keeps the largest of them when the step ends. */
static void lm_head(const struct pass *pass)
{
    const struct model *model = pass->at.model;
    struct matrix normed = last_rows(pass->normed, 1);
    struct matrix logits = {"logits", pass->sequence->logits, 1, model->vocabulary.count};
    layer_norm(pass, normed, model->output_norm, last_rows(pass->residual, 1));
    begin_step(pass, SONDE_STEP_LM_HEAD, normed);
    multiply(&pass->at, logits, model->output, normed);
    end_step(pass, logits);
}

static struct matrix matrix_new(const char *name, size_t rows, size_t columns)
{
    return (struct matrix){name, allocate(rows, columns * sizeof(float)), rows, columns};
}

static struct pass pass_new(struct sequence *sequence, size_t count)
{
    const struct model *model = sequence->model;
    float *scratch = allocate(model->hidden + model->ffn + sequence->length + count, sizeof(float));
    return (struct pass){
        .sequence = sequence,
        .at = {model, SONDE_NO_LAYER, sequence->length, scratch},
        .residual = matrix_new("residual", count, model->hidden),
        .normed = matrix_new("normed", count, model->hidden),
        .queries = matrix_new("queries", count, model->hidden),
        .mixed = matrix_new("mixed", count, model->hidden),
        .update = matrix_new("update", count, model->hidden),
        .gate = matrix_new("gate", count, model->ffn),
        .up = matrix_new("up", count, model->ffn),
    };
}

static void pass_free(struct pass *pass)
{
    free(pass->at.scratch);
    free(pass->residual.values);
    free(pass->normed.values);
    free(pass->queries.values);
    free(pass->mixed.values);
    free(pass->update.values);
    free(pass->gate.values);
    free(pass->up.values);
}

bool forward(struct sequence *sequence, const int32_t *tokens, size_t count)
{
    const struct model *model = sequence->model;
    sonde_batch_begin(sequence->request, tokens, count);
    if (count > sequence->capacity - sequence->length) {
        sonde_execution_failed(sequence->request, "The context is full",
                               "the KV cache has no room for this batch");
        sonde_batch_end(1);
        return false;
    }

    struct pass pass = pass_new(sequence, count);
    embed(&pass, tokens);
    for (size_t layer = 0; layer < model->layers; layer++) {
        pass.at.layer = (int)layer;
        transformer_block(&pass, &model->blocks[layer]);
    }
    pass.at.layer = SONDE_NO_LAYER;
    lm_head(&pass);
    pass_free(&pass);

    sequence->length += count;
    sonde_batch_end(0);
    SONDE_COUNTER("cached tokens", (double)sequence->length);
    return true;
}

struct sequence sequence_new(const struct model *model, sonde_request *request, size_t capacity)
{
    size_t position_bytes = model->layers * model->kv_width * sizeof(float);
    return (struct sequence){
        .model = model,
        .request = request,
        .capacity = capacity,
        .keys = allocate(capacity, position_bytes),
        .values = allocate(capacity, position_bytes),
        .logits = allocate(model->vocabulary.count, sizeof(float)),
    };
}

void sequence_free(struct sequence *sequence)
{
    free(sequence->keys);
    free(sequence->values);
    free(sequence->logits);
}
