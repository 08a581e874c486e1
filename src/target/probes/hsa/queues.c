/* Puts ROCr's intercepting queue in place of each of the program's, and judges every packet on its
 * way to the device. Whatever the verdict, the packet goes on. */
#include "target/probes/hsa/hsa.h"

#define CONTRACT "AQL validation; forwarded"

struct queue {
    struct entry head; /* by its doorbell */
    struct hsa_queue *real;
    uint64_t id;
    uint64_t agent;
    uint64_t next_index; /* of the first packet that has not been judged */
    uint64_t read_index; /* as the program was last told */
    sonde_aql_context limits;

    /* The intercepting queue stops at a packet of an unknown type, which the device would have
     * refused with an error. So such a packet is let through as a barrier, and then restored. */
    uint16_t hidden_headers[]; /* by slot; 0 for none */
};

static struct table queues;

static bool find_kernel(uint64_t object, sonde_aql_kernel *needs, void *unused)
{
    const struct kernel *kernel = kernel_of(object);
    if (kernel)
        *needs = kernel->needs;
    return kernel != NULL;
}

static int kernarg_class(uint64_t address)
{
    return !address             ? SONDE_KERNARG_NULL
           : gpu_holds(address) ? SONDE_KERNARG_RUNTIME_OWNED
                                : SONDE_KERNARG_FOREIGN;
}

/* Returns the kernel's name for a valid dispatch, and else NULL. */
static const char *judge(struct queue *queue, struct packet *packet, uint64_t index)
{
    LOCKED();
    uint16_t *hidden = &queue->hidden_headers[index % queue->real->size];
    packet->header = *hidden ? *hidden : packet->header;
    *hidden = 0;
    queue->next_index = index + 1;

    char detail[512];
    uint32_t broken = sonde_aql_validate(packet, &queue->limits, detail, sizeof detail);
    unsigned type = packet_type(packet);
    sonde_device_packet_observed(hsa_runtime, queue->id, index, type,
                                 broken & SONDE_AQL_ERRORS ? NULL : detail);
    if (broken & SONDE_AQL_ERRORS) {
        sonde_device_packet_validate_failed(hsa_runtime, queue->id, index, type, detail);
        sonde_device_dispatch_rejected(hsa_runtime, queue->id, index, type, detail, CONTRACT);
    }
    if (broken & SONDE_AQL_ERRORS || type != PACKET_KERNEL_DISPATCH)
        return NULL;
    sonde_device_dispatch_validated(hsa_runtime, queue->id, index, packet,
                                    kernarg_class(packet->kernarg_address));
    return kernel_of(packet->kernel_object)->name;
}

static void time_dispatch(const struct queue *queue, struct packet *packet, uint64_t index,
                          const char *name)
{
    sonde_device_work work = {.size = sizeof work,
                              .kind = SONDE_WORK_KERNEL,
                              .name = name,
                              .agent = queue->agent,
                              .queue = queue->id};
    for (size_t i = 0; i < PACKET_AXES; i++) {
        work.grid[i] = packet->grid[i];
        work.workgroup[i] = packet->workgroup[i];
    }
    uint64_t own = completion_begin(&work, index, packet->completion_signal);
    packet->completion_signal = own ? own : packet->completion_signal;
}

static void on_packets(const void *packets, uint64_t count, uint64_t index, void *data,
                       packet_writer *write)
{
    struct queue *queue = data;
    for (uint64_t i = 0; i < count; i++) {
        struct packet packet = ((const struct packet *)packets)[i];
        const char *name = judge(queue, &packet, index + i);
        if (name)
            time_dispatch(queue, &packet, index + i, name);
        write(&packet, 1);
    }
}

void notice_doorbell(uint64_t signal, int64_t value)
{
    LOCKED();
    struct queue *queue = table_find(&queues, signal);
    if (!queue)
        return;
    sonde_device_queue_doorbell(hsa_runtime, queue->id, value);
    for (uint32_t slot = 0; slot < queue->real->size; slot++) {
        uint64_t index = queue->next_index + slot;
        uint16_t *header = &queue->real->packets[index % queue->real->size].header;
        uint16_t seen = __atomic_load_n(header, __ATOMIC_ACQUIRE);
        if ((seen & PACKET_TYPE_BITS) == PACKET_INVALID)
            break;
        if ((seen & PACKET_TYPE_BITS) >= PACKET_TYPE_LIMIT) {
            queue->hidden_headers[index % queue->real->size] = seen;
            __atomic_store_n(header, PACKET_BARRIER_AND, __ATOMIC_RELEASE);
        }
    }
}

uint64_t held_back_read_index(const struct hsa_queue *real, uint64_t index)
{
    LOCKED();
    struct queue *queue = table_find(&queues, real->doorbell);
    if (!queue)
        return index;
    uint64_t first = completions_first_index(queue->id);
    uint64_t margin = real->size / 4; /* for barriers before that kernel, and for ROCr's own */
    queue->read_index = MAX(queue->read_index, MIN(index, first - MIN(margin, first)));
    return queue->read_index;
}

static struct queue *adopt(struct hsa_queue *real, uint64_t agent)
{
    LOCKED();
    table_remove(&queues, real->doorbell);
    struct queue *queue =
        table_get(&queues, real->doorbell, sizeof *queue + real->size * sizeof(uint16_t));
    if (!queue)
        return NULL;
    queue->real = real;
    queue->id = real->id;
    queue->agent = agent;
    queue->limits = (sonde_aql_context){
        .size = sizeof queue->limits, .find_kernel = find_kernel, .is_signal = is_signal};
    agent_limits(agent, &queue->limits);
    return queue;
}

static status queue_create(uint64_t agent, uint32_t size, uint32_t type, queue_callback *callback,
                           void *data, uint32_t private_size, uint32_t group_size,
                           struct hsa_queue **made)
{
    enum {
        COOPERATIVE = 2 /* the runtime shares one of those among all who ask */
    };
    bool intercepts =
        type != COOPERATIVE && hsa.intercept_create(agent, size, type, callback, data, private_size,
                                                    group_size, made) == 0;
    status error = intercepts ? 0
                              : hsa.queue_create(agent, size, type, callback, data, private_size,
                                                 group_size, made);
    if (error)
        return error;
    sonde_device_queue_create(hsa_runtime, (*made)->id, (*made)->size, agent);
    struct queue *queue = intercepts ? adopt(*made, agent) : NULL;
    if (!queue || hsa.profile_queue(*made, true) != 0 ||
        hsa.intercept_register(*made, on_packets, queue) != 0)
        sonde_device_unsupported(
            hsa_runtime, "hsa_queue_create",
            "this kind of queue cannot be intercepted, so its packets are not seen");
    return 0;
}

static status queue_destroy(struct hsa_queue *real)
{
    if (!real)
        return hsa.queue_destroy(real);
    completions_settle();
    uint64_t id = real->id;
    uint64_t doorbell = real->doorbell;
    status error = hsa.queue_destroy(real);
    if (error)
        return error;
    sonde_device_queue_destroy(hsa_runtime, id);
    LOCKED();
    const struct queue *queue = table_find(&queues, doorbell);
    if (queue && queue->id == id) /* and not a new one with the same doorbell */
        table_remove(&queues, doorbell);
    return 0;
}

/* The program may turn profiling on, but not off. */
static status profile_queue(struct hsa_queue *queue, int enable)
{
    return hsa.profile_queue(queue, true);
}

void wrap_queues(struct hsa_functions *wrappers)
{
    wrappers->queue_create = queue_create;
    wrappers->queue_destroy = queue_destroy;
    wrappers->profile_queue = profile_queue;
}
