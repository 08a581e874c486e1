/* Under --tensors: which token each row of a batch is, the values of an engine's tensors, and the
 * tokens to follow. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/quantity.h"
#include "core/tensor/layout.h"
#include "target/recorder/engine/engine.h"

/* A thread's open batch. */
struct batch_rows {
    uint64_t pass;
    uint64_t order;
    size_t parts;
    size_t count;
    size_t capacity;
    bool is_whole;
    struct token_row rows[];
};

static pthread_key_t key;
static bool has_key;

__attribute__((constructor)) static void make_key(void)
{
    has_key = pthread_key_create(&key, free) == 0;
}

static struct batch_rows *open_batch(void)
{
    return has_key && recorder_session()->tensors ? pthread_getspecific(key) : NULL;
}

/* NULL when out of memory, which leaves the batch as it was. */
static struct batch_rows *with_room(struct batch_rows *batch, size_t count)
{
    if (batch && count <= batch->capacity)
        return batch;
    int saved_errno = errno;
    struct batch_rows *grown =
        count < UINT32_MAX ? realloc(batch, sizeof *batch + count * sizeof *batch->rows) : NULL;
    errno = saved_errno;
    if (grown) {
        grown->capacity = count;
        pthread_setspecific(key, grown);
    }
    return grown;
}

void values_begin_batch(void)
{
    struct batch_rows *batch =
        has_key && recorder_session()->tensors ? with_room(open_batch(), 1) : NULL;
    if (batch)
        *batch = (struct batch_rows){recorder_next_pass(), .capacity = batch->capacity,
                                     .is_whole = true};
}

void values_add_part(const sonde_batch_part *part, int64_t position)
{
    struct batch_rows *before = open_batch();
    struct batch_rows *batch = before ? with_room(before, before->count + part->count) : NULL;
    if (before && !batch)
        before->is_whole = false;
    for (size_t i = 0; batch && i < part->count; i++)
        batch->rows[batch->count++] = (struct token_row){
            part->request ? part->request->turn.number - 1 : 0,
            (uint32_t)((uint64_t)MAX(position, 0) + i), part->tokens ? part->tokens[i] : -1};
    if (batch)
        batch->parts++;
}

void values_end_batch(void)
{
    struct batch_rows *batch = open_batch();
    if (batch)
        batch->count = 0;
}

const struct token_row *recorder_batch_rows(size_t *count)
{
    const struct batch_rows *batch = open_batch();
    *count = batch && batch->is_whole ? batch->count : 0;
    return batch ? batch->rows : NULL;
}

bool sonde_values_wanted(void)
{
    return SONDE_RECORDING() && recorder_session()->tensors && recorder_is_live();
}

/* Of a tensor whose last dimension is the row's. */
static sonde_tensor row_at(const sonde_tensor *tensor, size_t index)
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

/* With padding in a batch of several requests, nothing says which row is whose. */
void values_of_tensor(uint32_t node, unsigned wish, const sonde_tensor *tensor, const char *name,
                      const char *const *inputs)
{
    struct batch_rows *batch = open_batch();
    struct layout layout;
    if (!batch || !batch->is_whole)
        return;
    /* Between two of an engine's tensors there may be any number of others. */
    struct row_place place = {node, wish & ~(unsigned)VALUES_FOLLOW_ALL, batch->pass,
                              batch->order++};
    inputs_of_tensor(&place, name, inputs);
    if (!wish || !tensor || tensor->rank == 0 || !layout_of(tensor, &layout))
        return;
    size_t rows = rows_in(tensor);
    if (rows > batch->count || (rows < batch->count && batch->parts > 1))
        return;
    for (size_t i = 0; i < rows; i++) {
        sonde_tensor row = row_at(tensor, i);
        place.row = batch->rows[batch->count - rows + i];
        recorder_values(&place, &row);
    }
}

/* Under llama.cpp's names, so that the two can be compared. */
void values_of_step(const struct whereabouts *at, const sonde_tensor *output)
{
    static const char *const names[STEP_LIMIT] = {
        [STEP_EMBED] = "embd",         [STEP_BLOCK] = "l_out", [STEP_NORM] = "norm",
        [STEP_ATTENTION] = "attn_out", [STEP_FFN] = "ffn_out", [STEP_LM_HEAD] = "result_output",
    };
    if (!recorder_session()->tensors || !names[at->step])
        return;
    char name[48];
    snprintf(name, sizeof name, at->layer < 0 ? "%s" : "%s-%d", names[at->step], (int)at->layer);
    unsigned wish = recorder_wish(name, NULL, at->layer);
    struct node_event node = {text_of(name), text_of(step_name(at->step)), at->layer};
    if (wish)
        values_of_tensor(recorder_define(EVENT_NODE, &node),
                         wish | (at->step == STEP_LM_HEAD ? VALUES_MAY_MASK : 0), output, name,
                         NULL);
}

int32_t sonde_token_to_follow(const sonde_request *request)
{
    const char *at = request && SONDE_RECORDING() ? getenv(FOLLOW_VARIABLE) : NULL;
    if (!at || request->turn.number == 0)
        return -1;
    for (uint32_t skipped = 1; at && skipped < request->turn.number; skipped++)
        at = (at = strchr(at, ';')) ? at + 1 : NULL;
    for (uint32_t index = 0; at; index++) {
        int64_t token = take_number(&at);
        int64_t limit = request->model->info.vocabulary;
        if (index == request->turn.tokens_sampled)
            return token < (limit > 0 ? limit : INT32_MAX) ? (int32_t)token : -1;
        at = *at == ',' ? at + 1 : NULL;
    }
    return -1;
}
