/* Decides which nodes have values worth reading, and cuts them into rows. */
#include "target/probes/ggml/values.h"

#include <errno.h>
#include <stdlib.h>

#include "target/probes/ggml/node.h"

/* Beside those of a wish. */
enum {
    TRAIT_HEADS_OUTSIDE = 1 << 16, /* tokens are its second dimension, and heads its third */
    TRAIT_RANKS_EXPERTS = 1 << 17,
    TRAIT_TYPE_SHIFT = 20
};

enum {
    EXPERTS_KEPT = 24
};

static bool is_op(const struct ggml_tensor *node, const char *op)
{
    return strcmp(ggml.op_desc(node), op) == 0;
}

static bool name_has(const struct ggml_tensor *tensor, const char *part)
{
    return tensor &&
           memmem(tensor->name, strnlen(tensor->name, sizeof tensor->name), part, strlen(part));
}

/* Attention takes a mask in, and gives finite values. */
static bool may_mask(const struct ggml_tensor *node)
{
    if (is_op(node, "SOFT_MAX") || is_op(node, "FLASH_ATTN_EXT"))
        return false;
    bool has_mask = name_has(node, "mask") || name_has(node, "result_output") ||
                    is_op(node, "DIAG_MASK_INF") || is_op(node, "FILL");
    for (int i = 0; i < GGML_SOURCES; i++)
        has_mask |= name_has(node->sources[i], "mask") || name_has(node->sources[i], "logit_bias");
    return has_mask;
}

/* SONDE_F32 and so on, or -1. */
static int type_of(const struct ggml_tensor *tensor)
{
    static const char *const names[] = {
        [SONDE_F32] = "f32", [SONDE_F16] = "f16", [SONDE_BF16] = "bf16"};
    for (int type = 0; type < (int)COUNT_OF(names); type++) {
        if (strcmp(ggml.type_name(tensor->type), names[type]) == 0)
            return type;
    }
    return -1;
}

unsigned traits_of(const struct ggml_tensor *node, int64_t layer)
{
    /* These write to the cache, or convert a mask. Their sources are recorded. */
    if (is_op(node, "SET_ROWS") || is_op(node, "CPY"))
        return 0;
    char name[sizeof node->name + 1] = "";
    char weight_name[sizeof name] = "";
    const struct ggml_tensor *weight = weight_of(node);
    memcpy(name, node->name, sizeof node->name);
    if (weight)
        memcpy(weight_name, weight->name, sizeof weight->name);
    unsigned wish = recorder_wish(name, weight_name, layer);
    if (wish && name_has(node, "ffn_moe") && (is_op(node, "ARGSORT") || is_op(node, "TOP_K")))
        return type_of(node->sources[0]) == SONDE_F32 ? wish | TRAIT_RANKS_EXPERTS : 0;
    if (!wish || type_of(node) < 0)
        return 0;

    /* The scores of attention are as wide as the cache is full, so they compare with nothing. */
    bool is_softmax = is_op(node, "SOFT_MAX") && node->sources[1];
    bool is_product = is_op(node, "MUL_MAT") && !weight;
    if (is_softmax || (is_product && !name_has(node->sources[0], "cache_v")))
        wish &= ~(unsigned)(WISH_SKETCH | WISH_DUMP);
    return wish | (may_mask(node) ? VALUES_MAY_MASK : 0) |
           (is_softmax || is_product ? TRAIT_HEADS_OUTSIDE : 0) |
           (unsigned)type_of(node) << TRAIT_TYPE_SHIFT;
}

/* A tensor's rows. With several caches, the last dimension continues that of the tokens. */
struct cut {
    int axis; /* 0 if the whole is one row */
    size_t count;
    const struct token_row *tokens;
    bool is_guess;
};

static int axis_with(const struct ggml_tensor *tensor, size_t count, bool heads_outside)
{
    for (int axis = heads_outside ? 1 : 2; count > 1 && axis >= 1; axis--) {
        if (tensor->shape[axis] * tensor->shape[3] == (int64_t)count)
            return axis;
    }
    return 0;
}

static struct cut cut_of(struct output output, const struct graph_rows *rows)
{
    bool heads_outside = output.traits & TRAIT_HEADS_OUTSIDE;
    int axis = axis_with(output.tensor, rows->count, heads_outside);
    if (axis || rows->count == 1)
        return (struct cut){axis, rows->count, rows->tokens};
    axis = axis_with(output.tensor, rows->output_count, heads_outside);
    if (axis || rows->output_count == 1)
        return (struct cut){axis, rows->output_count, rows->outputs};
    return (struct cut){0, 1, &rows->tokens[rows->count - 1], true};
}

size_t values_rows(struct output output, const struct graph_rows *rows)
{
    return output.traits && rows ? cut_of(output, rows).count : 0;
}

static size_t extent_of(const struct ggml_tensor *tensor)
{
    size_t size = ggml.type_size(tensor->type);
    for (int axis = 0; axis < GGML_DIMENSIONS; axis++)
        size += (size_t)(tensor->shape[axis] - 1) * tensor->strides[axis];
    return size;
}

static bool overlap(const struct ggml_tensor *a, const struct ggml_tensor *b)
{
    return (uintptr_t)a->data - (uintptr_t)b->data < extent_of(b) ||
           (uintptr_t)b->data - (uintptr_t)a->data < extent_of(a);
}

bool values_are_overwritten(struct output output, const struct ggml_tensor *next)
{
    return overlap(output.tensor, next) ||
           (output.traits & TRAIT_RANKS_EXPERTS && overlap(output.tensor->sources[0], next));
}

/* Returns its data where this thread can read it, or NULL. `*copy` is for free(). */
static const char *data_of(const struct ggml_tensor *tensor, void **copy)
{
    struct ggml_buffer *buffer = tensor->viewed ? tensor->viewed->buffer : tensor->buffer;
    if (!buffer || ggml.backend_buffer_is_host(buffer))
        return tensor->data;
    int saved_errno = errno;
    *copy = malloc(extent_of(tensor));
    if (*copy)
        ggml.backend_tensor_get(tensor, *copy, 0, extent_of(tensor));
    errno = saved_errno;
    return *copy;
}

static sonde_tensor row_of(const struct ggml_tensor *tensor, const char *data, int axis,
                           size_t index)
{
    sonde_tensor row = {data};
    for (int at = GGML_DIMENSIONS; at-- > 0;) {
        size_t length = (size_t)tensor->shape[axis];
        if (axis && (at == axis || at == GGML_DIMENSIONS - 1)) {
            row.data = (const char *)row.data +
                       (at == axis ? index % length : index / length) * tensor->strides[at];
        } else {
            row.shape[row.rank] = tensor->shape[at];
            row.strides[row.rank++] = (int64_t)tensor->strides[at];
        }
    }
    return row;
}

static void record_experts(const struct row_place *place, const sonde_tensor *ranking,
                           const sonde_tensor *scores)
{
    int64_t experts[EXPERTS_KEPT];
    float values[EXPERTS_KEPT];
    size_t count = (size_t)MIN(ranking->shape[ranking->rank - 1], EXPERTS_KEPT);
    for (size_t i = 0; i < count; i++) {
        experts[i] = ((const int32_t *)ranking->data)[i];
        bool exists = experts[i] >= 0 && experts[i] < scores->shape[scores->rank - 1];
        values[i] = exists ? ((const float *)scores->data)[experts[i]] : __builtin_nanf("");
    }
    if (row_is_wanted(place))
        EMIT(EXPERTS, experts, place->node, place->pass, place->order, place->row.request,
             place->row.position, {experts, count}, {values, count});
}

void values_record(struct output output, const struct graph_rows *rows, struct share share)
{
    struct cut cut = output.traits && rows ? cut_of(output, rows) : (struct cut){0};
    if (share.index >= cut.count)
        return;
    void *copies[2] = {NULL, NULL};
    const struct ggml_tensor *scores =
        output.traits & TRAIT_RANKS_EXPERTS ? output.tensor->sources[0] : NULL;
    const char *data = data_of(output.tensor, &copies[0]);
    const char *score_data = scores ? data_of(scores, &copies[1]) : data;
    unsigned wish = output.traits & (TRAIT_HEADS_OUTSIDE - 1);
    struct row_place place = {output.id, cut.is_guess ? wish & ~(unsigned)WISH_SKETCH : wish,
                              rows->pass, output.order};

    for (size_t i = share.index; data && score_data && i < cut.count; i += share.count) {
        sonde_tensor row = row_of(output.tensor, data, cut.axis, i);
        row.type = output.traits >> TRAIT_TYPE_SHIFT;
        place.row = cut.tokens[i];
        if (scores) {
            sonde_tensor score_row = row_of(scores, score_data, cut.axis, i);
            record_experts(&place, &row, &score_row);
        } else {
            recorder_values(&place, &row);
        }
    }
    if (copies[0] || copies[1]) {
        free(copies[0]);
        free(copies[1]);
    }
}
