/* The calls of sonde/device.h that log a runtime's objects and packets. */
#include "target/recorder/device/runtime.h"

#include <stdlib.h>

#include "target/recorder/device/packet.h"
#include "target/recorder/process.h"
#include "target/recorder/sized.h"

#define WORD_IN(words, number, otherwise) \
    text_of((size_t)(number) < COUNT_OF(words) ? (words)[number] : (otherwise))

static struct text agent_kind(int kind)
{
    static const char *const words[] = {"other", "cpu", "gpu"};
    return WORD_IN(words, kind, "other");
}

static struct text type_word(unsigned type)
{
    static const char *const words[PACKET_TYPE_LIMIT] = {"vendor_specific", "invalid",
                                                         "kernel_dispatch", "barrier_and",
                                                         "agent_dispatch",  "barrier_or"};
    return WORD_IN(words, type, "unknown");
}

static struct text outcome_of(const char *error)
{
    return text_of(error ? error : OUTCOME_SUCCESS);
}

static struct text keep(char **room, struct text text)
{
    struct text copy = {memcpy(*room, text.bytes, text.size), text.size};
    *room += text.size;
    return copy;
}

sonde_runtime *sonde_runtime_new(const sonde_runtime_info *given)
{
    sonde_runtime_info info;
    bool is_taken = TAKE_SIZED(sonde_runtime_info, &info, given);
    struct text name = text_of(info.name);
    struct text id = text_of(info.profile_id);
    struct text revision = text_of(info.profile_revision);
    if (!is_taken || name.size == 0 || info.fidelity == 0 || info.fidelity >= FIDELITY_LIMIT) {
        errno = EINVAL;
        return NULL;
    }
    sonde_runtime *runtime = malloc(sizeof *runtime + name.size + id.size + revision.size);
    if (!runtime)
        return NULL;
    char *room = runtime->texts;
    runtime->about.runtime = keep(&room, name);
    runtime->about.profile_id = keep(&room, id);
    runtime->about.profile_revision = keep(&room, revision);
    runtime->about.fidelity = text_of(fidelities[info.fidelity].name);
    recorder_define(EVENT_RUNTIME, &runtime->about);
    return runtime;
}

void sonde_runtime_free(sonde_runtime *runtime)
{
    free(runtime);
}

void sonde_device_agent(sonde_runtime *runtime, uint64_t agent, int kind, const char *name)
{
    if (runtime)
        recorder_define(EVENT_AGENT, &(struct agent_event){runtime->about.runtime, agent,
                                                           agent_kind(kind), text_of(name)});
}

void sonde_device_runtime_init(sonde_runtime *runtime, uint64_t reference_count)
{
    TELL(runtime, RUNTIME_INIT, runtime_init, 0, reference_count, runtime->about.profile_id,
         runtime->about.profile_revision, runtime->about.fidelity);
}

void sonde_device_runtime_shutdown(sonde_runtime *runtime, uint64_t reference_count)
{
    TELL(runtime, RUNTIME_SHUTDOWN, runtime_shutdown, 0, reference_count);
}

void sonde_device_unsupported(sonde_runtime *runtime, const char *api, const char *detail)
{
    TELL(runtime, UNSUPPORTED, unsupported, 0, text_of(api), text_of(detail));
}

void sonde_device_agent_iterate_begin(sonde_runtime *runtime, uint64_t agent_count)
{
    TELL(runtime, AGENT_ITERATE_BEGIN, agent_iterate_begin, 0, agent_count);
}

void sonde_device_agent_iterate_visit(sonde_runtime *runtime, uint64_t agent, int kind)
{
    TELL(runtime, AGENT_ITERATE_VISIT, agent_iterate_visit, 0, agent, agent_kind(kind));
}

void sonde_device_agent_get_info(sonde_runtime *runtime, uint64_t agent, const char *attribute,
                                 const char *error)
{
    TELL(runtime, AGENT_GET_INFO, agent_get_info, 0, agent, text_of(attribute), outcome_of(error));
}

void sonde_device_memory_allocate(sonde_runtime *runtime, const char *space, uint64_t size,
                                  uint64_t pointer, const char *error)
{
    TELL(runtime, MEMORY_ALLOCATE, memory_allocate, 0, text_of(space), size, pointer,
         outcome_of(error));
}

void sonde_device_memory_free(sonde_runtime *runtime, const char *space, uint64_t size,
                              uint64_t pointer, const char *error)
{
    TELL(runtime, MEMORY_FREE, memory_free, 0, text_of(space), size ? (int64_t)size : UNKNOWN,
         pointer, outcome_of(error));
}

void sonde_device_signal_create(sonde_runtime *runtime, uint64_t handle, int64_t initial_value)
{
    TELL(runtime, SIGNAL_CREATE, signal_create, 0, handle, initial_value);
}

void sonde_device_signal_destroy(sonde_runtime *runtime, uint64_t handle)
{
    TELL(runtime, SIGNAL_DESTROY, signal_destroy, 0, handle);
}

void sonde_device_queue_create(sonde_runtime *runtime, uint64_t queue, uint64_t size,
                               uint64_t agent)
{
    TELL(runtime, QUEUE_CREATE, queue_create, 0, queue, size ? (int64_t)size : UNKNOWN, agent);
}

void sonde_device_queue_destroy(sonde_runtime *runtime, uint64_t queue)
{
    TELL(runtime, QUEUE_DESTROY, queue_destroy, 0, queue);
}

void sonde_device_queue_doorbell(sonde_runtime *runtime, uint64_t queue, int64_t value)
{
    TELL(runtime, QUEUE_DOORBELL, queue_doorbell, 0, queue, value);
}

void sonde_device_queue_index_store(sonde_runtime *runtime, uint64_t queue, int which,
                                    uint64_t value)
{
    static const char *const words[] = {"unknown", "read", "write"};
    TELL(runtime, QUEUE_INDEX_STORE, queue_index_store, 0, queue, WORD_IN(words, which, "unknown"),
         value);
}

void sonde_device_packet_observed(sonde_runtime *runtime, uint64_t queue, uint64_t index,
                                  unsigned type, const char *warnings)
{
    TELL(runtime, PACKET_OBSERVED, packet_observed, 0, queue, index, type_word(type),
         text_of(warnings));
}

void sonde_device_packet_validate_failed(sonde_runtime *runtime, uint64_t queue, uint64_t index,
                                         unsigned type, const char *detail)
{
    TELL(runtime, PACKET_VALIDATE_FAILED, packet_validate_failed, 0, queue, index, type_word(type),
         text_of(detail));
}

void sonde_device_dispatch_validated(sonde_runtime *runtime, uint64_t queue, uint64_t index,
                                     const void *packet, int kernarg_class)
{
    static const char *const classes[] = {"null", "runtime-owned", "foreign"};
    if (!packet)
        return;
    struct packet copy;
    memcpy(&copy, packet, sizeof copy);
    int64_t workgroup[] = {copy.workgroup[0], copy.workgroup[1], copy.workgroup[2]};
    int64_t grid[] = {copy.grid[0], copy.grid[1], copy.grid[2]};
    TELL(runtime, DISPATCH_VALIDATED, dispatch_validated, 0, queue, index,
         type_word(packet_type(&copy)), copy.setup & PACKET_DIMENSION_BITS,
         {workgroup, PACKET_AXES}, {grid, PACKET_AXES}, copy.private_segment_size,
         copy.group_segment_size, copy.kernel_object, WORD_IN(classes, kernarg_class, "unknown"),
         copy.completion_signal);
}

void sonde_device_dispatch_rejected(sonde_runtime *runtime, uint64_t queue, uint64_t index,
                                    unsigned type, const char *detail, const char *contract)
{
    TELL(runtime, DISPATCH_REJECTED, dispatch_rejected, 0, queue, index, type_word(type),
         text_of(detail), text_of(contract));
    if (runtime && recorder_is_live())
        process_trigger(TRIGGER_ERROR);
}

void sonde_device_diagnostic_complete(sonde_runtime *runtime, uint64_t queue, uint64_t index,
                                      uint64_t completion_signal, const char *contract,
                                      const char *note)
{
    TELL(runtime, DIAGNOSTIC_COMPLETE, diagnostic_complete, 0, queue, index, completion_signal,
         text_of(contract), text_of(note));
}
