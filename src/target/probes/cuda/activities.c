/* Turns CUPTI's records of what the device did into events. */
#include "target/probes/cuda/cuda.h"
#include "target/probes/gpu/table.h"

enum {
    BUFFER_SIZE = 1 << 20 /* some 4,000 kernels */
};

static struct table streams;

void provide_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    OWN_WORK();
    *buffer = malloc(BUFFER_SIZE);
    *size = *buffer ? BUFFER_SIZE : 0;
    *most_records = 0;
}

static void record_work(sonde_device_work *work, uint64_t graph_node)
{
    /* A forced flush gave up on it. At the exit, its launch stays without a completion. */
    if (work->end_ns == 0 && !records_are_lent)
        return;
    work->size = sizeof *work;
    if (work->kind != SONDE_WORK_SYNCHRONISATION && !table_find(&streams, work->queue) &&
        table_get(&streams, work->queue, sizeof(struct entry)))
        sonde_device_queue_create(cuda_runtime, work->queue, 0, work->agent);
    recorder_executed(cuda_runtime, work, graph_node ? graph_node_number(graph_node) + 1ULL : 0);
}

static void take_kernel(const struct kernel_record *record)
{
    sonde_device_work work = {.kind = SONDE_WORK_KERNEL,
                              .name = record->name,
                              .correlation = record->correlation,
                              .agent = record->device,
                              .queue = record->stream,
                              .start_ns = record->start,
                              .end_ns = record->end};
    for (int i = 0; i < 3; i++) {
        work.grid[i] = (uint64_t)record->grid[i] * record->block[i];
        work.workgroup[i] = record->block[i];
    }
    record_work(&work, record->graph_node);
}

static void take_copy(const struct copy_record *record)
{
    static const char *const directions[] = {
        "copy",           "host to device",  "device to host",  "host to array",    "array to host",
        "array to array", "array to device", "device to array", "device to device", "host to host",
        "between devices"};
    size_t direction = record->direction < COUNT_OF(directions) ? record->direction : 0;
    record_work(
        &(sonde_device_work){.kind = SONDE_WORK_COPY,
                             .name = record->kind == RECORD_FILL ? "fill" : directions[direction],
                             .correlation = record->kind == RECORD_PEER_COPY
                                                ? record->peer_correlation
                                                : record->correlation,
                             .agent = record->device,
                             .queue = record->stream,
                             .bytes = record->bytes,
                             .start_ns = record->start,
                             .end_ns = record->end},
        record->kind == RECORD_PEER_COPY ? record->peer_graph_node : record->graph_node);
}

static void take_sync(const struct sync_record *record)
{
    static const char *const types[] = {"synchronize", "event", NULL, "stream", "context"};
    if (record->type != SYNC_STREAM_WAITS)
        record_work(
            &(sonde_device_work){.kind = SONDE_WORK_SYNCHRONISATION,
                                 .name = types[record->type < COUNT_OF(types) ? record->type : 0],
                                 .correlation = record->correlation,
                                 .queue = record->stream == UINT32_MAX ? 0 : record->stream,
                                 .start_ns = record->start,
                                 .end_ns = record->end},
            0);
}

static void take_record(const void *record)
{
    const struct device_record *device = record;
    switch (*(const uint32_t *)record) {
    case RECORD_KERNEL:
        take_kernel(record);
        break;
    case RECORD_COPY:
    case RECORD_FILL:
    case RECORD_PEER_COPY:
        take_copy(record);
        break;
    case RECORD_SYNC:
        take_sync(record);
        break;
    case RECORD_DEVICE:
        sonde_device_agent(cuda_runtime, device->id, SONDE_AGENT_GPU, device->name);
        break;
    default:
        break;
    }
}

void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    /* Not the probe's lock, which the program's allocations would have to wait for. */
    static pthread_mutex_t taking = PTHREAD_MUTEX_INITIALIZER;
    OWN_WORK();
    pthread_mutex_lock(&taking);
    for (const uint32_t *record = NULL; used > 0 && cupti.next_record(buffer, used, &record) == 0;)
        take_record(record);
    pthread_mutex_unlock(&taking);
    free(buffer);
    size_t dropped = 0;
    if (cupti.dropped_records(context, stream, &dropped) == 0 && dropped > 0)
        recorder_count_drops(dropped);
}
