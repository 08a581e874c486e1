/* What comes with a graph's nodes: their shapes, and each worker's time in them. */
#include <inttypes.h>

#include "tool/dialect/backends.h"
#include "tool/dialect/pytorch.h"
#include "tool/model/reading.h"

enum {
    DIMENSIONS = 4,
    MAX_WORKERS = 4096
};

static void append_tensor(string_builder *out, struct text type, const int64_t *shape)
{
    size_t rank = DIMENSIONS;
    while (rank > 1 && shape[rank - 1] == 1)
        rank--;
    append(out, text_of(out->count ? " " : ""));
    append(out, type);
    for (size_t i = 0; i < rank; i++)
        append_format(out, "%c%" PRId64, i ? ',' : '[', shape[i]);
    append(out, text_of("]"));
}

/* Outermost first, as PyTorch prints them. */
static void append_torch_tensor(string_builder *out, struct text type, const int64_t *shape)
{
    append_format(out, "%s%.*s[", out->count ? " " : "", (int)type.size, type.bytes);
    for (size_t i = DIMENSIONS; i-- > 0;) {
        if (shape[i] >= 0)
            append_format(out, "%" PRId64 "%s", shape[i], i ? "," : "");
    }
    append(out, text_of("]"));
}

static void describe(string_builder *out, struct text types, struct list shapes, bool is_torch)
{
    out->count = 0;
    for (size_t at = 0; at + DIMENSIONS <= shapes.count; at += DIMENSIONS) {
        const char *space = memchr(types.bytes, ' ', types.size);
        size_t size = space ? (size_t)(space - types.bytes) : types.size;
        (is_torch ? append_torch_tensor : append_tensor)(out, (struct text){types.bytes, size},
                                                         shapes.items + at);
        types = text_after(types, size + (space != NULL));
    }
}

void keep_shape(struct reader *reader, struct track *track, uint32_t node,
                const struct shape_event *event)
{
    if (node == 0 || reader->trace->omits_shapes)
        return;
    struct shape *shape = vector_at(&track->shapes, node);
    shape->version = ++reader->shapes_seen;
    shape->flops = event->flops;
    shape->bytes = event->bytes;
    shape->parameters = event->parameters;
    shape->weight_bytes = event->weight_bytes;
    for (size_t i = 0; i < DIMENSIONS; i++)
        shape->dimensions[i] = event->output_shape.count >= DIMENSIONS
                                   ? imaxabs(MAX(event->output_shape.items[i], -1))
                                   : 0;
    const struct trace *trace = reader->trace;
    bool is_torch =
        is_torch_op(trace->nodes.items[node].op) || trace->file.is_import ||
        is_onnx_runtime(trace_model(trace, trace->nodes.items[node].model)->about.runtime);
    describe(&shape->output, event->output_type, event->output_shape, is_torch);
    describe(&shape->inputs, event->input_types, event->input_shapes, is_torch);
}

/* `unit` is in nanoseconds, with 32 bits of fraction. */
static int64_t item_ns(struct list list, size_t index, uint64_t unit)
{
    return index < list.count ? (int64_t)(((__int128)list.items[index] * unit + (1U << 31)) >> 32)
                              : 0;
}

void share_out_work(struct reader *reader, const struct track *track,
                    const struct work_event *event, uint64_t tick_length)
{
    if (event->workers > MAX_WORKERS || event->worker >= event->workers)
        return;
    reader->trace->workers = MAX(reader->trace->workers, event->workers);
    if (!reader->wants_work || track->process->is_left_out || !track->split_is_whole ||
        event->first > track->split_nodes.count)
        return;
    size_t count = track->split_nodes.count - event->first;
    if (event->workers > 1)
        count = MIN(count, event->wait.count);
    uint64_t unit = event->unit * tick_length;
    struct work work = {.place = track_place(track), .worker = event->worker, .track = track};
    for (size_t i = 0; i < count; i++) {
        const struct timed_node *node = &track->split_nodes.items[event->first + i];
        work.node = node->node;
        work.start = node->start;
        work.duration = node->duration;
        work.wait = (uint64_t)MAX(item_ns(event->wait, i, unit), 0);
        int64_t total = (int64_t)(node->duration + (uint64_t)item_ns(event->longer, i, unit));
        work.work = total > (int64_t)work.wait ? (uint64_t)total - work.wait : 0;
        NOTIFY(reader, on_work, &work);
    }
}

const char *op_label(const struct graph_node *node)
{
    return node->label.size ? format("%s %s", node->op.bytes, node->label.bytes) : node->op.bytes;
}
