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
    bool is_watched;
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

static void warn_of_unseen(const char *message, const char *hint)
{
    recorder_notice("kernels-missing", true, message, hint);
}

/* Vendor packets are not judged. Returns the kernel's name for one that Sonde can time. */
static const char *extended_kernel(const struct packet *packet)
{
    static bool has_warned;
    LOCKED();
    const struct kernel *kernel = kernel_of(packet->kernel_object);
    if (!kernel || (packet->setup & UINT8_MAX) == FORMAT_EXTENDED_DISPATCH)
        return kernel ? kernel->name : NULL;
    if (!has_warned)
        warn_of_unseen("HSA was sent kernels in a kind of vendor packet that Sonde does not know, "
                       "so they were not recorded.",
                       "This ROCm is newer than Sonde. For ggml, `--ops callback` times each op.");
    has_warned = true;
    return NULL;
}

static void measure_grid(const struct packet *packet, sonde_device_work *work)
{
    struct extended_dispatch extended;
    memcpy(&extended, packet, sizeof extended);
    const uint64_t clusters[] = {extended.clusters_x, extended.clusters_y, extended.clusters_z};
    for (size_t i = 0; i < PACKET_AXES; i++) {
        work->workgroup[i] = packet->workgroup[i];
        work->grid[i] = packet_type(packet) == PACKET_VENDOR
                            ? clusters[i] * extended.cluster_size[i] * packet->workgroup[i]
                            : packet->grid[i];
    }
}

static void time_dispatch(const struct queue *queue, struct packet *packet, uint64_t index,
                          const char *name)
{
    sonde_device_work work = {.size = sizeof work,
                              .kind = SONDE_WORK_KERNEL,
                              .name = name,
                              .agent = queue->agent,
                              .queue = queue->id};
    measure_grid(packet, &work);
    /* Such a signal may lie in the device's memory, where the host cannot safely decrement it. */
    if (packet->completion_signal && !is_signal(packet->completion_signal, NULL)) {
        sonde_device_executed(hsa_runtime, &work);
        return;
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
        if (packet_type(&packet) == PACKET_VENDOR)
            name = extended_kernel(&packet);
        if (name)
            time_dispatch(queue, &packet, index + i, name);
        write(&packet, 1);
    }
}

void notice_submission(const struct hsa_queue *real)
{
    static bool has_warned;
    LOCKED();
    const struct queue *queue = table_find(&queues, real->doorbell);
    if (has_warned || (queue && queue->is_watched) || !(real->features & QUEUE_TAKES_KERNELS))
        return;
    has_warned = true;
    warn_of_unseen("HSA was given work on a queue that Sonde cannot intercept, so those kernels "
                   "were not recorded.",
                   "docs/gpu.md lists such queues. For ggml, `--ops callback` times each op.");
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
        .size = sizeof queue->limits, .find_kernel = find_kernel, .is_signal = may_be_signal};
    agent_limits(agent, &queue->limits);
    return queue;
}

/* Under this switch HIP rings the device's own doorbell, and an intercepted queue would hang. */
static bool may_intercept(uint32_t type)
{
    const char *is_direct = getenv("DEBUG_CLR_DIRECT_DOORBELL");
    return type != QUEUE_COOPERATIVE && (!is_direct || strcmp(is_direct, "0") == 0);
}

static void watch(struct hsa_queue *made, uint64_t agent, bool intercepts, const char *api)
{
    sonde_device_queue_create(hsa_runtime, made->id, made->size, agent);
    struct queue *queue = intercepts ? adopt(made, agent) : NULL;
    if (queue && hsa.profile_queue(made, true) == 0 &&
        hsa.intercept_register(made, on_packets, queue) == 0)
        queue->is_watched = true;
    else
        sonde_device_unsupported(
            hsa_runtime, api,
            "this kind of queue cannot be intercepted, so its packets are not seen");
}

static status queue_create(uint64_t agent, uint32_t size, uint32_t type, queue_callback *callback,
                           void *data, uint32_t private_size, uint32_t group_size,
                           struct hsa_queue **made)
{
    bool intercepts =
        may_intercept(type) && hsa.intercept_create(agent, size, type, callback, data, private_size,
                                                    group_size, made) == 0;
    status error = intercepts ? 0
                              : hsa.queue_create(agent, size, type, callback, data, private_size,
                                                 group_size, made);
    if (!error)
        watch(*made, agent, intercepts, "hsa_queue_create");
    return error;
}

/* Returns whether the descriptor now has an intercepting queue, in place of its plain one. */
static bool replace_queue(uint64_t agent, struct queue_descriptor *asked)
{
    struct hsa_queue *made = NULL;
    if (!may_intercept(asked->type) ||
        hsa.intercept_create(agent, asked->made->size, asked->type, asked->callback, asked->data,
                             asked->private_size, UINT32_MAX, &made) != 0)
        return false;
    bool is_alike =
        (asked->priority == PRIORITY_NORMAL || hsa.set_priority(made, asked->priority) == 0) &&
        (asked->mask_bits == 0 || hsa.set_mask(made, asked->mask_bits, asked->mask) == 0);
    hsa.queue_destroy(is_alike ? asked->made : made);
    asked->made = is_alike ? made : asked->made;
    return is_alike;
}

/* The runtime makes them first, so that it alone judges the descriptors. Some may succeed although
 * the call fails. Those of another version may have another size. */
static status create_queues(uint64_t agent, struct queue_descriptor *descriptors, uint32_t count)
{
    for (uint32_t i = 0; descriptors && i < count && descriptors[i].version == DESCRIPTOR_VERSION;
         i++)
        descriptors[i].made = NULL; /* an early refusal would leave what the program had there */
    status error = hsa.create_queues(agent, descriptors, count);
    for (uint32_t i = 0; descriptors && i < count && descriptors[i].version == DESCRIPTOR_VERSION;
         i++) {
        struct queue_descriptor *asked = &descriptors[i];
        if (!asked->made || asked->engine != ENGINE_COMPUTE)
            continue;
        bool intercepts = replace_queue(agent, asked);
        watch(asked->made, agent, intercepts, "hsa_amd_queue_create");
    }
    return error;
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
    wrappers->create_queues = create_queues;
    wrappers->queue_destroy = queue_destroy;
    wrappers->profile_queue = profile_queue;
}
