/* Records each op that a model's code calls, but not the ops that those are made of.
 *
 * A pass mostly repeats the last one of its phase. So each thread remembers that one's nodes in
 * order, and an op that comes at the same place again is neither looked up nor described. */
#include <stdio.h>
#include <stdlib.h>

#include "target/probes/torch/record_function.h"

enum {
    REMEMBERED = 1 << 14,
    /* A module's ops of one kind are numbered, so that each keeps its own shapes. In a loop that
     * would never end, so the later ones are one node. */
    MOST_NUMBERED = 16,
    LOOK_BACK = 256,
    /* PyTorch packs up the arguments of inner ops too. From so many on, it costs less to turn the
     * callbacks off and on again. */
    MANY_INNER = 2,
    META_DEVICE = 14, /* its tensors have only shapes, which the CPU works out */
    NO_DEVICE = 0xFFFF
};

struct site {
    uint64_t key;     /* of the model, the module, the op and the device */
    uint64_t storage; /* of its weight; 0 if it has none */
    int64_t offset;
    uint32_t node;
    uint8_t weight;  /* the number of that input */
    uint8_t weights; /* a bit for each input that is a parameter */
    bool is_in_place;
    bool has_many_inner;
};

struct op_thread {
    const struct torch_place *place; /* NULL outside a pass */
    sonde_place_ *ring;
    enum clock_source clock;
    uint64_t handle;
    size_t count;     /* of the ops in this pass */
    const void *open; /* the RecordFunction of the op that runs */
    uint64_t storage; /* of its first input */
    unsigned inner;   /* ops seen inside it */
    struct site *site;
    struct torch_call call;
    struct site *sites; /* those of this pass's phase */
    struct site by_phase[2][REMEMBERED];
};

static THREAD_LOCAL struct op_thread *own;
static pthread_key_t key;
static bool has_key;

__attribute__((constructor)) static void make_key(void)
{
    has_key = pthread_key_create(&key, free) == 0;
}

INLINED uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    return hash ^ hash >> 29;
}

static int by_address(const void *a, const void *b)
{
    const struct torch_member *left = a;
    const struct torch_member *right = b;
    if (left->address != right->address)
        return left->address < right->address ? -1 : 1;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

static const struct torch_member *member_at(uint64_t address, int64_t offset)
{
    const struct torch_model *model = own->place->model;
    return bsearch(&(struct torch_member){address, offset}, model->members, model->member_count,
                   sizeof *model->members, by_address);
}

INLINED int64_t offset_of(const char *tensor)
{
    return (int64_t)word_at(tensor, torch.offset_at);
}

/* The largest input that is a whole parameter, in whatever shape. */
static const struct torch_member *find_weight(struct site *site, const char *const *tensors)
{
    const struct torch_member *weight = NULL;
    for (size_t i = 0; i < own->call.input_count; i++) {
        const struct torch_member *found = member_at(storage_of(tensors[i]), offset_of(tensors[i]));
        if (!found || found->count != torch_elements(&own->call.inputs[i]))
            continue;
        site->weights |= 1U << i;
        if (!weight || found->count > weight->count) {
            weight = found;
            site->weight = (uint8_t)i;
            site->storage = found->address;
            site->offset = found->offset;
        }
    }
    return weight;
}

static const char *backend_of(uint16_t device, char *room, size_t size)
{
    static const char *const types[] = {"CPU", "CUDA", [6] = "HIP", [12] = "XPU"};
    size_t type = device & 0xFF;
    if (device == NO_DEVICE)
        return own->place->model->backend;
    if (type == 0 || type == META_DEVICE)
        return types[0];
    snprintf(room, size, "%s%d", type < COUNT_OF(types) && types[type] ? types[type] : "device",
             MAX((int)(int8_t)(device >> 8), 0));
    return room;
}

/* How many like it have come just before. */
static unsigned earlier_ones(const struct site *site)
{
    unsigned count = 0;
    for (size_t back = 1; back <= MIN(own->count, (size_t)LOOK_BACK); back++) {
        const struct site *other = &own->sites[(own->count - back) % REMEMBERED];
        count += other->key == site->key && other->storage == site->storage &&
                 other->offset == site->offset;
    }
    return MIN(count, MOST_NUMBERED - 1U);
}

__attribute__((noinline)) static void describe(struct site *site, const char *op,
                                               const char *const *tensors, uint16_t device)
{
    OWN_WORK();
    const struct torch_member *module = member_at(own->place->module, 0);
    const struct torch_member *weight = find_weight(site, tensors);
    const char *module_name = module && module->name[0] ? module->name : "(model)";
    unsigned earlier = earlier_ones(site);
    char name[256];
    char backend[16];
    snprintf(name, sizeof name, earlier ? "%s #%u" : "%s", module_name, earlier + 1);
    int64_t layer = module ? module->layer : UNKNOWN;
    struct node_event node = {
        .name = text_of(name),
        .op = text_of(op),
        .layer = layer < 0 && weight ? weight->layer : layer, /* compiled code calls no modules */
        .weight = text_of(weight ? weight->name : NULL),
        .weight_type = text_of(weight ? torch_type_name(own->call.inputs[site->weight].type) : ""),
        .backend = text_of(backend_of(device, backend, sizeof backend)),
        .model = recorder_model_at_work(),
    };
    site->node = recorder_define(EVENT_NODE, &node);
    site->is_in_place = ends_with(node.op, "_");
}

INLINED bool has_same_weight(const struct site *site, const char *const *tensors)
{
    return !site->storage || (site->weight < own->call.input_count &&
                              storage_of(tensors[site->weight]) == site->storage &&
                              offset_of(tensors[site->weight]) == site->offset);
}

static void begin_op(struct op_thread *thread, const void *function)
{
    /* Other names are of ranges around ops, such as a compiled function or one of autograd's. */
    const char *op = torch.name_of(function);
    uint64_t hash = 0;
    bool is_op = false;
    for (const char *at = op; *at; at++) {
        hash = hash * 31 + (unsigned char)*at;
        is_op |= at[0] == ':' && at[1] == ':';
    }
    if (!is_op)
        return;

    size_t count = 0;
    size_t found = 0;
    const struct argument *arguments = inputs_of(function, &count);
    const char *tensors[TORCH_MOST_INPUTS];
    for (size_t i = 0; i < count && found < TORCH_MOST_INPUTS; i++) {
        if (is_tensor(&arguments[i])) {
            tensors[found] = arguments[i].tensor;
            thread->call.inputs[found++] = shape_of(arguments[i].tensor);
        }
    }
    thread->call.input_count = found;
    thread->storage = found ? storage_of(tensors[0]) : 0;
    uint16_t device = found ? device_of(tensors[0]) : NO_DEVICE;
    hash = mix(mix(mix(hash, thread->place->module), thread->place->model->serial), device);

    struct site *site = thread->site = &thread->sites[thread->count % REMEMBERED];
    if (site->key != hash || !has_same_weight(site, tensors)) {
        *site = (struct site){hash};
        describe(site, op, tensors, device);
    }
    thread->count++;
    thread->open = function;
    thread->inner = 0;
    if (site->has_many_inner)
        torch.disable_callback(thread->handle);
    if (!sonde_put_(thread->ring, tag_of(EVENT_NODE_BEGIN, site->node), 0))
        recorder_emit(EVENT_NODE_BEGIN, site->node, NULL);
}

/* PyTorch also calls these on threads that it hands work to, which are in no pass. */
static void *on_start(void **context, const void *function)
{
    struct op_thread *thread = own;
    if (thread && thread->open)
        thread->inner++;
    else if (thread && thread->place && !thread->place->pauses)
        begin_op(thread, function);
    *context = NULL;
    return context;
}

INLINED uint64_t mix_tensor(uint64_t hash, const struct torch_tensor *tensor)
{
    const uint64_t *shape = (const uint64_t *)tensor->shape;
    return mix(mix(hash + (uint64_t)tensor->type, shape[0] + (shape[1] << 32)),
               shape[2] + (shape[3] << 32));
}

__attribute__((noinline)) static void tell_shape(const char *op, uint64_t ticks)
{
    const struct torch_call *call = &own->call;
    struct torch_shape_room room;
    struct shape_event event = torch_shape_event(op, call, &room);
    event.parameters = event.weight_bytes = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        if (own->site->weights >> i & 1) {
            event.parameters += torch_elements(&call->inputs[i]);
            event.weight_bytes += MAX(torch_bytes(&call->inputs[i]), 0);
        }
    }
    recorder_emit_at(ticks, EVENT_SHAPE, own->site->node, &event);
}

static void on_end(const void *function, void *context)
{
    struct op_thread *thread = own;
    if (!thread || thread->open != function)
        return;
    uint64_t ticks = clock_ticks(thread->clock);
    struct torch_call *call = &thread->call;
    const struct argument *output = first_output_of(function);
    call->has_output = output && is_tensor(output);
    call->is_view = call->has_output && thread->storage && !thread->site->is_in_place &&
                    storage_of(output->tensor) == thread->storage;
    uint64_t hash = call->is_view;
    if (call->has_output) {
        call->output = shape_of(output->tensor);
        hash = mix_tensor(hash, &call->output);
    }
    for (size_t i = 0; i < call->input_count; i++)
        hash = mix_tensor(hash, &call->inputs[i]);
    if (recorder_shape_is_news(thread->site->node, hash))
        tell_shape(torch.name_of(function), ticks);
    if (!sonde_put_(thread->ring, tag_of(EVENT_END, 0), ticks))
        recorder_emit_at(ticks, EVENT_END, 0, NULL);
    if (thread->site->has_many_inner)
        torch.enable_callback(thread->handle);
    thread->site->has_many_inner |= thread->inner >= MANY_INNER;
    thread->open = NULL;
}

void torch_ops_begin(const struct torch_place *place, uint64_t threads, bool is_decode)
{
    if (!has_key || !recorder_is_live())
        return;
    if (threads > 0)
        EMIT(WORK, work, 0, .workers = threads);
    if (recorder_session()->ops == OPS_OFF || !recorder_wants_detail())
        return;
    if (!own) {
        OWN_WORK();
        own = calloc(1, sizeof *own);
        pthread_setspecific(key, own);
    }
    if (!own)
        return;
    own->place = place;
    own->ring = recorder_place();
    own->clock = (enum clock_source)recorder_session()->clock;
    own->sites = own->by_phase[is_decode];
    own->count = 0;
    own->handle = callbacks_add(on_start, on_end);
}

void torch_ops_end(void)
{
    if (!own || !own->place)
        return;
    if (own->handle)
        torch.remove_callback(own->handle);
    own->place = NULL;
}
