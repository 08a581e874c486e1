/* Under --tensors: which token each row of a batch is, and the values of an engine's tensors. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/tensor/layout.h"
#include "target/recorder/engine/engine.h"

/* A tensor that is not laid out by token is cut along its first dimension, unless that is longer.
 */
enum {
    MOST_PLAIN_ROWS = 1 << 10
};

/* An open batch. */
struct batch_rows {
    struct batch_rows *outer;
    uint32_t unkept; /* batches inside it for which there was no memory */
    uint64_t pass;
    uint64_t order;
    bool is_warmup;
    bool has_token_rows;
    const sonde_request *request; /* if it has just one */
    size_t parts;
    size_t count;
    struct token_row *rows;
};

/* The thread's innermost. */
static pthread_key_t key;
static bool has_key;

static void free_batches(void *innermost)
{
    for (struct batch_rows *batch = innermost, *outer = NULL; batch; batch = outer) {
        outer = batch->outer;
        free(batch->rows);
        free(batch);
    }
}

__attribute__((constructor)) static void make_key(void)
{
    has_key = pthread_key_create(&key, free_batches) == 0;
}

static struct batch_rows *open_batch(void)
{
    return has_key && recorder_session()->tensors ? pthread_getspecific(key) : NULL;
}

void values_begin_batch(enum phase phase, bool has_token_rows, const sonde_request *request)
{
    if (!has_key || !recorder_session()->tensors)
        return;
    OWN_WORK();
    struct batch_rows *outer = open_batch();
    struct batch_rows *batch = outer && outer->unkept ? NULL : malloc(sizeof *batch);
    if (batch) {
        *batch = (struct batch_rows){outer, .pass = recorder_next_pass(),
                                     .is_warmup = phase == PHASE_WARMUP,
                                     .has_token_rows = has_token_rows, .request = request};
        pthread_setspecific(key, batch);
    } else if (outer) {
        outer->unkept++;
    }
}

static uint32_t number_in_rows(const sonde_request *request)
{
    return request_number(request) < 0 ? NO_REQUEST : (uint32_t)request_number(request);
}

void values_add_part(const sonde_batch_part *part, int64_t position)
{
    struct batch_rows *batch = open_batch();
    if (!batch || batch->unkept || !batch->has_token_rows || part->count == 0)
        return;
    OWN_WORK();
    size_t count = batch->count + part->count;
    struct token_row *rows = part->request && part->count < UINT32_MAX
                                 ? realloc(batch->rows, count * sizeof *rows)
                                 : NULL;
    batch->has_token_rows = rows != NULL;
    batch->rows = rows ? rows : batch->rows;
    for (size_t i = 0; rows && i < part->count; i++)
        rows[batch->count++] = (struct token_row){number_in_rows(part->request),
                                                  (uint32_t)((uint64_t)MAX(position, 0) + i),
                                                  part->tokens ? part->tokens[i] : -1};
    batch->parts++;
}

void values_end_batch(void)
{
    /* The recording may have ended since the batch began. */
    struct batch_rows *batch = has_key ? pthread_getspecific(key) : NULL;
    if (!batch || (batch->unkept > 0 && batch->unkept--))
        return;
    OWN_WORK();
    pthread_setspecific(key, batch->outer);
    batch->outer = NULL;
    free_batches(batch);
}

const struct token_row *recorder_batch_rows(size_t *count)
{
    const struct batch_rows *batch = open_batch();
    *count = batch && batch->has_token_rows && !batch->unkept ? batch->count : 0;
    return batch ? batch->rows : NULL;
}

bool sonde_values_wanted(void)
{
    return SONDE_RECORDING() && recorder_session()->tensors && recorder_is_live();
}

sonde_tensor row_at(const sonde_tensor *tensor, size_t index)
{
    uint32_t last = tensor->rank - 1;
    bool has_strides = false;
    for (uint32_t axis = 0; axis <= last; axis++)
        has_strides |= tensor->strides[axis] != 0;
    int64_t offset =
        has_strides ? 0
                    : (int64_t)index * tensor->shape[last] * (tensor->type == SONDE_F32 ? 4 : 2);
    for (uint32_t axis = last; has_strides && axis-- > 0; index /= (size_t)tensor->shape[axis])
        offset += (int64_t)index % tensor->shape[axis] * tensor->strides[axis];
    return (sonde_tensor){(const char *)tensor->data + offset,
                          tensor->type,
                          1,
                          {tensor->shape[last]},
                          {tensor->strides[last]}};
}

sonde_tensor last_row_of(const sonde_tensor *tensor)
{
    sonde_tensor row = {NULL, tensor->type, 1, {tensor->shape[tensor->rank - 1]}};
    return tensor->data ? row_at(tensor, rows_in(tensor) - 1) : row;
}

/* A row for each token, or for the last ones. With padding in a batch of several requests, nothing
 * says which row is whose. */
static bool is_by_token(const struct batch_rows *batch, const sonde_tensor *tensor)
{
    enum {
        BATCH_BY_TOKEN_BY_WIDTH = 3
    };
    size_t rows = rows_in(tensor);
    return batch && batch->has_token_rows &&
           (rows == batch->count ||
            (rows < batch->count && batch->parts == 1 && tensor->rank <= BATCH_BY_TOKEN_BY_WIDTH));
}

/* As logits often are: one row for the last token of each request. */
static bool is_by_request(const struct batch_rows *batch, const sonde_tensor *tensor)
{
    return batch && batch->has_token_rows && tensor->rank == 3 && tensor->shape[1] == 1 &&
           (size_t)tensor->shape[0] == batch->parts;
}

static void record_last_rows(const struct batch_rows *batch, struct row_place place,
                             const sonde_tensor *tensor)
{
    for (size_t i = 0, done = 0; i < batch->count && done < batch->parts; i++) {
        if (i + 1 < batch->count && batch->rows[i + 1].request == batch->rows[i].request)
            continue;
        sonde_tensor row = row_at(tensor, done++);
        place.row = batch->rows[i];
        recorder_values(&place, &row);
    }
}

static void record_plain_rows(struct row_place place, const sonde_tensor *tensor)
{
    uint32_t axis = 0;
    while (axis + 1 < tensor->rank && tensor->shape[axis] == 1)
        axis++;
    bool is_cut = axis + 1 < tensor->rank && tensor->shape[axis] <= MOST_PLAIN_ROWS;
    size_t count = is_cut ? (size_t)tensor->shape[axis] : 1;
    sonde_tensor row = *tensor;
    row.shape[axis] = is_cut ? 1 : row.shape[axis];
    place.wish |= VALUES_NO_TOKEN;
    for (size_t i = 0; i < count; i++) {
        row.data = row_at(tensor, i * (rows_in(tensor) / count)).data;
        place.row.position = (uint32_t)i;
        recorder_values(&place, &row);
    }
}

void values_of_tensor(uint32_t node, unsigned wish, const sonde_tensor *tensor, const char *name,
                      const char *const *inputs, const int32_t *ranking)
{
    struct batch_rows *batch = open_batch();
    struct layout layout;
    if (batch && (batch->is_warmup || batch->unkept))
        return;
    /* Between two of an engine's tensors there may be any number of others. */
    struct row_place place = {node,
                              wish & ~(unsigned)VALUES_FOLLOW_ALL,
                              batch ? batch->pass : recorder_next_pass(),
                              batch ? batch->order++ : 0,
                              {number_in_rows(batch ? batch->request : step_request())}};
    inputs_of_tensor(&place, name, inputs);
    if (!wish || !tensor || tensor->rank == 0 || !layout_of(tensor, &layout) ||
        rows_in(tensor) == 0)
        return;
    if (!is_by_token(batch, tensor)) {
        if (!ranking && is_by_request(batch, tensor))
            record_last_rows(batch, place, tensor);
        else if (!ranking)
            record_plain_rows(place, tensor);
        return;
    }
    size_t rows = rows_in(tensor);
    for (size_t i = 0; i < rows; i++) {
        sonde_tensor row = row_at(tensor, i);
        place.row = batch->rows[batch->count - rows + i];
        if (ranking)
            recorder_experts(&place, ranking + i * (size_t)row.shape[0], (size_t)row.shape[0],
                             &row);
        else
            recorder_values(&place, &row);
    }
}

/* Under llama.cpp's names, so that the two can be compared. */
void values_of_step(const struct whereabouts *at, const sonde_tensor *output)
{
    static const char *const names[STEP_LIMIT] = {
        [STEP_EMBED] = "embd",         [STEP_BLOCK] = "l_out", [STEP_NORM] = "norm",
        [STEP_ATTENTION] = "attn_out", [STEP_FFN] = "ffn_out", [STEP_LM_HEAD] = LOGITS_TENSOR,
    };
    if (!recorder_session()->tensors || !names[at->step])
        return;
    char name[48];
    snprintf(name, sizeof name, at->layer < 0 ? "%s" : "%s-%d", names[at->step], (int)at->layer);
    unsigned wish = recorder_wish(name, NULL, at->layer);
    struct node_event node = {text_of(name), text_of(step_name(at->step)), at->layer,
                              .model = recorder_model_id(at->model)};
    if (wish)
        values_of_tensor(recorder_define(EVENT_NODE, &node),
                         wish | (at->step == STEP_LM_HEAD ? VALUES_MAY_MASK : 0), output, name,
                         NULL, NULL);
}
