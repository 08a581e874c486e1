/* What the categories of PyTorch's profiler and of ONNX Runtime mean. */
#include <stdio.h>

#include "tool/trace/import/event.h"

static const char PYTORCH[] = "PyTorch profiler";
static const char ONNX_RUNTIME[] = "ONNX Runtime";

/* The capitalised ones are of PyTorch before 1.13, and of ONNX Runtime. */
static const struct category {
    const char *name;
    enum item_type type;
    enum event_kind kind;
} categories[] = {
    {"cpu_op", ITEM_OP},
    {"Operator", ITEM_OP},
    {"cuda_runtime", ITEM_LAUNCH},
    {"cuda_driver", ITEM_LAUNCH},
    {"Runtime", ITEM_LAUNCH},
    {"kernel", ITEM_DEVICE, EVENT_KERNEL_EXECUTION},
    {"Kernel", ITEM_DEVICE, EVENT_KERNEL_EXECUTION},
    {"gpu_memcpy", ITEM_DEVICE, EVENT_COPY},
    {"gpu_memset", ITEM_DEVICE, EVENT_COPY},
    {"Memcpy", ITEM_DEVICE, EVENT_COPY},
    {"Memset", ITEM_DEVICE, EVENT_COPY},
    {"cuda_sync", ITEM_DEVICE, EVENT_SYNCHRONISATION},
};

/* From the list under `key`, or from KEY_x, KEY_y and KEY_z. */
static void read_axes(const struct chrome_event *event, const char *key, int64_t axes[3])
{
    for (int i = 0; i < 3; i++) {
        char single[16];
        snprintf(single, sizeof single, "%s_%c", key, 'x' + i);
        axes[i] = MAX(chrome_arg(event, key)->axes[i], chrome_count(event, single) % INT32_MAX);
    }
}

/* The three kinds have their first fields in common. */
static void describe_work(struct items *items, const struct chrome_event *event, struct item *item)
{
    int64_t grid[3];
    int64_t block[3];
    read_axes(event, "grid", grid);
    read_axes(event, "block", block);
    for (int i = 0; i < 3; i++)
        grid[i] *= block[i]; /* they count blocks, and Sonde counts work-items */
    int64_t duration = item->end - item->start;
    union event_fields fields = {
        .kernel_execution = {text_of(items->producer),
                             item->number,
                             (uint64_t)MAX(chrome_count(event, "device"), 0),
                             (uint64_t)MAX(chrome_count(event, "stream"), 0),
                             duration,
                             duration,
                             {grid, grid[0] > 0 ? 3 : 0},
                             {block, block[0] > 0 ? 3 : 0}}};
    if (item->kind == EVENT_COPY)
        fields.copy.bytes = chrome_count(event, "bytes");
    item->payload = items_encode(&items->payloads, item->kind, &fields);
    item->backend = (uint32_t)fields.copy.agent;
    item->start = item->end;
}

static void classify_node(struct items *items, const struct chrome_event *event, struct item *item)
{
    struct text name = built(&event->name);
    struct text provider = built(&chrome_arg(event, "provider")->text);
    name.size -= strlen("_kernel_time");
    provider.size -= ends_with(provider, "ExecutionProvider") ? strlen("ExecutionProvider") : 0;
    items->producer = items->producer ? items->producer : ONNX_RUNTIME;
    item->type = ITEM_OP;
    item->name = map_number(&items->texts, name);
    item->op = map_number(&items->texts, built(&chrome_arg(event, "op_name")->text));
    item->backend = map_number(&items->texts, provider);
}

void classify_slice(struct items *items, const struct chrome_event *event, struct item *item)
{
    if (is_word(&event->category, "Node") && ends_with(built(&event->name), "_kernel_time")) {
        classify_node(items, event, item);
        return;
    }
    if (is_word(&event->category, "gpu_user_annotation")) {
        char *name = format("%s, on the device", built(&event->name).bytes);
        item->name = map_number(&items->texts, text_of(name));
        release(name);
    }
    for (const struct category *known = categories; known < categories + COUNT_OF(categories);
         known++) {
        /* Any program may name a category so, but not with these arguments. */
        bool is_theirs = known->type == ITEM_OP || chrome_arg(event, "correlation")->type ||
                         chrome_arg(event, "stream")->type;
        if (!is_word(&event->category, known->name) || !is_theirs || item->end == NEVER)
            continue;
        if (!items->producer)
            items->producer = chrome_arg(event, "op_name")->type ? ONNX_RUNTIME : PYTORCH;
        item->type = (uint8_t)known->type;
        item->kind = (uint8_t)known->kind;
        item->op = item->name;
        item->number = (uint64_t)MAX(chrome_count(event, "correlation"), 0);
        if (known->type == ITEM_DEVICE)
            describe_work(items, event, item);
    }
}
