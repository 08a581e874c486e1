/* What the categories of PyTorch's profiler and of ONNX Runtime mean. */
#include "tool/trace/import/event.h"
#include "tool/trace/import/operands.h"

/* Each stays in memory, and makes a node for each op that has it. */
enum {
    MOST_OPERANDS = 1 << 16
};

static const char PYTORCH[] = "PyTorch profiler";
static const char ONNX_RUNTIME[] = "ONNX Runtime";

/* The capitalised ones are of PyTorch before 1.13, and of ONNX Runtime. One that begins with an
 * underscore follows the name of any accelerator: cuda, xpu, mtia, privateuse1 and so on. */
static const struct category {
    const char *name;
    enum item_type type;
    enum event_kind kind;
} categories[] = {
    {"cpu_op", ITEM_OP},
    {"Operator", ITEM_OP},
    {"_runtime", ITEM_LAUNCH},
    {"_driver", ITEM_LAUNCH},
    {"Runtime", ITEM_LAUNCH},
    {"kernel", ITEM_DEVICE, EVENT_KERNEL_EXECUTION},
    {"Kernel", ITEM_DEVICE, EVENT_KERNEL_EXECUTION},
    {"_kernel", ITEM_DEVICE, EVENT_KERNEL_EXECUTION},
    {"gpu_memcpy", ITEM_DEVICE, EVENT_COPY},
    {"gpu_memset", ITEM_DEVICE, EVENT_COPY},
    {"Memcpy", ITEM_DEVICE, EVENT_COPY},
    {"Memset", ITEM_DEVICE, EVENT_COPY},
    {"_memcpy", ITEM_DEVICE, EVENT_COPY},
    {"_memset", ITEM_DEVICE, EVENT_COPY},
    {"cuda_sync", ITEM_DEVICE, EVENT_SYNCHRONISATION},
    {"_sync", ITEM_DEVICE, EVENT_SYNCHRONISATION},
    {"user_annotation", ITEM_SPAN},
    {"_user_annotation", ITEM_SPAN},
    {"python_function", ITEM_SPAN},
    {"overhead", ITEM_SPAN},
    {"cuda_event", ITEM_SPAN},
    {"Trace", ITEM_SPAN},
    {"Session", ITEM_SPAN},
    {"Node", ITEM_SPAN},
    {"Api", ITEM_SPAN},
};

static bool is_named(const struct category *known, struct text name)
{
    size_t size = strlen(known->name);
    if (known->name[0] != '_')
        return text_equal(name, text_of(known->name));
    return name.size > size &&
           strcasecmp(text_after(name, name.size - size).bytes, known->name) == 0;
}

_Static_assert(COUNT_OF(categories) <= 32, "a bit for each");

/* A bit for each of the categories that the name fits. */
static uint32_t fitting(struct items *items, struct text name)
{
    uint32_t number = map_number_again(&items->category_names, name);
    if (number == items->category_fits.count) {
        uint32_t *bits = vector_push(&items->category_fits);
        for (size_t i = 0; i < COUNT_OF(categories); i++)
            *bits |= (uint32_t)is_named(&categories[i], name) << i;
    }
    return items->category_fits.items[number];
}

/* Any program may name a category so, but not with these arguments. */
static const struct category *category_of(struct items *items, const struct chrome_event *event,
                                          bool has_ended)
{
    for (uint32_t bits = fitting(items, event->category); bits; bits &= bits - 1) {
        const struct category *known = &categories[__builtin_ctz(bits)];
        bool is_theirs = known->type < ITEM_LAUNCH || chrome_arg(event, "correlation")->type ||
                         (known->name[0] != '_' && chrome_arg(event, "stream")->type);
        if (is_theirs && (has_ended || known->type != ITEM_DEVICE))
            return known;
    }
    return NULL;
}

/* From the list under `key`, or from KEY_x, KEY_y and KEY_z. */
static void read_axes(const struct chrome_event *event, const char *key, int64_t axes[3])
{
    const struct chrome_arg *list = chrome_arg(event, key);
    char single[16];
    char *axis = stpcpy(stpcpy(single, key), "_x") - 1;
    for (int i = 0; i < 3; i++, ++*axis) {
        int64_t size = chrome_count(event, single) % INT32_MAX;
        axes[i] = MAX(list->axes[i], size);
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
    int64_t stream = chrome_count(event, "stream");
    int64_t duration = item->end - item->start;
    union event_fields fields = {
        .kernel_execution = {text_of(items->producer),
                             item->correlation,
                             (uint64_t)MAX(chrome_count(event, "device"), 0),
                             stream < 0 ? items->threads.items[item->thread].tid : (uint64_t)stream,
                             duration,
                             duration,
                             {grid, grid[0] > 0 ? 3 : 0},
                             {block, block[0] > 0 ? 3 : 0}}};
    if (item->kind == EVENT_COPY)
        fields.copy.bytes = chrome_count(event, "bytes");
    item_encode(items, item, item->kind, &fields);
    item->backend = (uint32_t)fields.copy.agent;
    item->start = item->end;
}

/* A node with a graph inside is a span, even in a run in which no node of that is timed. Others
 * than these three, such as BeamSearch, are known by the nodes that they hold. */
static void classify_node(struct items *items, const struct chrome_event *event, struct item *item)
{
    struct text name = event->name;
    struct text provider = chrome_arg(event, "provider")->text;
    name.size -= strlen("_kernel_time");
    provider.size -= ends_with(provider, "ExecutionProvider") ? strlen("ExecutionProvider") : 0;
    items->producer = items->producer ? items->producer : ONNX_RUNTIME;
    struct text op = chrome_arg(event, "op_name")->text;
    bool has_graph = is_word(op, "If") || is_word(op, "Loop") || is_word(op, "Scan");
    item->type = has_graph ? ITEM_GRAPH : ITEM_WRAPPER;
    item->name = map_number(&items->texts, name);
    item->op = map_number(&items->texts, op);
    item->backend = map_number(&items->texts, provider);
}

/* Compiled regions and TorchScript functions are listed among the operators, and call those. An
 * autograd function has a sequence number, and may do its work itself. */
static bool may_wrap(const struct chrome_event *event)
{
    return is_word(event->name, "CompiledFunction") ||
           (!strstr(event->name.bytes, "::") && !chrome_arg(event, "Sequence number")->type);
}

static uint64_t number_operands(struct items *items, const struct chrome_event *event)
{
    const struct chrome_arg *sizes = chrome_arg(event, INPUT_DIMS);
    if (sizes->key.size == 0 || sizes->type)
        return 0;
    struct text types = chrome_arg(event, INPUT_TYPES)->text;
    char both[2 * (EVENT_MAX_TEXT + 1)];
    char *end = mempcpy(both, sizes->text.bytes, sizes->text.size);
    *end++ = '\n';
    struct text key = {both, (size_t)((char *)mempcpy(end, types.bytes, types.size) - both)};
    int64_t number = sizes->text.size == 0 ? UNKNOWN
                     : items->operands.keys.count < MOST_OPERANDS
                         ? map_number(&items->operands, key)
                         : map_find(&items->operands, key);
    items->omissions.unshaped += number < 0;
    return (uint64_t)(number + 1);
}

static void count_unknown(struct omissions *omissions, const struct chrome_event *event)
{
    struct unknown_category *category =
        vector_at(&omissions->unknown, map_number_again(&omissions->categories, event->category));
    category->count++;
    category->seems_a_device |=
        chrome_arg(event, "correlation")->type ||
        (chrome_arg(event, "stream")->type && chrome_arg(event, "device")->type);
}

void classify_slice(struct items *items, const struct chrome_event *event, struct item *item)
{
    if (is_word(event->category, "Node") && ends_with(event->name, "_kernel_time")) {
        classify_node(items, event, item);
        return;
    }
    const struct category *known = category_of(items, event, item->end != NEVER);
    if (!known) {
        count_unknown(&items->omissions, event);
        return;
    }
    if (strcmp(known->name, "_user_annotation") == 0) {
        char *name = format("%s, on the device", event->name.bytes);
        item->name = map_number(&items->texts, text_of(name));
        release(name);
    }
    if (known->type == ITEM_SPAN)
        return;
    if (!items->producer)
        items->producer = chrome_arg(event, "op_name")->type ? ONNX_RUNTIME : PYTORCH;
    item->type = known->type == ITEM_OP && may_wrap(event) ? ITEM_WRAPPER : (uint8_t)known->type;
    item->kind = (uint8_t)known->kind;
    item->op = item->name;
    if (known->type == ITEM_OP) {
        item->operands = number_operands(items, event);
        return;
    }
    item->correlation = (uint64_t)MAX(chrome_count(event, "correlation"), 0);
    /* ONNX Runtime lists its copies among the kernels. */
    if (is_word(event->category, "Kernel") && starts_with(event->name.bytes, "Memcpy"))
        item->kind = EVENT_COPY;
    if (known->type == ITEM_DEVICE)
        describe_work(items, event, item);
}

uint64_t flow_correlation(const struct chrome_event *event)
{
    bool is_launch =
        is_word(event->category, "ac2g") || is_word(event->category, "async_cpu_to_gpu");
    return is_launch ? strtoull(event->id.bytes, NULL, 10) : 0;
}
