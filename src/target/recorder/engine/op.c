/* The calls of sonde/op.h. */
#include "core/hash.h"
#include "target/recorder/engine/engine.h"
#include "target/recorder/sized.h"

enum {
    DIMENSIONS = 4
};

/* As a shape event has it: innermost first, with any further dimensions in the last. */
struct operand {
    int64_t shape[DIMENSIONS];
    const char *type;
};

static struct operand operand_of(const sonde_tensor *tensor)
{
    static const char *const types[] = {"f32", "f16", "bf16"};
    struct operand operand = {{1, 1, 1, 1}, ""};
    if (tensor && tensor->type < COUNT_OF(types))
        operand.type = types[tensor->type];
    uint32_t rank = tensor ? MIN(tensor->rank, SONDE_MAX_RANK) : 0;
    for (uint32_t i = 0; i < rank; i++)
        operand.shape[MIN(i, DIMENSIONS - 1)] *= tensor->shape[rank - 1 - i];
    return operand;
}

static void tell_shape(uint32_t id, const sonde_op_info *info)
{
    struct {
        struct operand output;
        struct operand input;
        int64_t flops;
        int64_t bytes;
        int64_t parameters;
        int64_t weight_bytes;
    } told = {operand_of(info->output), operand_of(info->input),    count_of(info->flops),
              count_of(info->bytes),    count_of(info->parameters), count_of(info->weight_bytes)};
    if (recorder_shape_is_news(id, hash_bytes(&told, sizeof told)))
        EMIT(SHAPE, shape, id, text_of(told.output.type),
             {told.output.shape, info->output ? DIMENSIONS : 0}, text_of(told.input.type),
             {told.input.shape, info->input ? DIMENSIONS : 0}, told.flops, told.bytes,
             told.parameters, told.weight_bytes);
}

static uint32_t define(const sonde_op_info *info)
{
    struct node_event node = {
        .name = text_of(info->name     ? info->name
                        : info->weight ? info->weight
                                       : info->op),
        .op = text_of(info->op),
        .layer = info->layer,
        .weight = text_of(info->weight),
        .weight_type = text_of(info->weight_type),
        .backend = text_of(info->backend),
        .model = recorder_model_at_work(),
    };
    return recorder_define(EVENT_NODE, &node);
}

static bool take(sonde_op_info *info, const sonde_op_info *given)
{
    return TAKE_SIZED(sonde_op_info, info, given);
}

void sonde_op_values(const sonde_op_info *given)
{
    if (!sonde_values_wanted())
        return;
    sonde_op_info info;
    if (!take(&info, given))
        return;
    const char *name = info.name ? info.name : info.weight ? info.weight : "";
    unsigned wish = recorder_wish(name, info.weight, info.layer);
    if ((wish && info.output) || info.inputs)
        values_of_tensor(define(&info), wish, info.output, name, info.inputs, info.ranking);
}

static void begin(enum event_kind kind, const sonde_op_info *given)
{
    if (!SONDE_RECORDING())
        return;
    sonde_op_info info;
    if (!take(&info, given)) /* its end will come all the same */
        info = (sonde_op_info){.op = "(refused)", .layer = UNKNOWN};
    uint32_t id = define(&info);
    recorder_emit(kind, id, NULL);
    tell_shape(id, &info);
}

void sonde_op_begin(const sonde_op_info *info)
{
    begin(EVENT_NODE_BEGIN, info);
}

void sonde_op_next(const sonde_op_info *info)
{
    begin(EVENT_NODE_NEXT, info);
}
