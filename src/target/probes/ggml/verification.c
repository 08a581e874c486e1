/* The program's end of a connection to the verifier. */
#include "target/probes/ggml/verification.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "core/format/payload.h"
#include "target/probes/ggml/description.h"
#include "target/probes/ggml/model_file.h"
#include "target/probes/ggml/node.h"
#include "target/recorder/recorder.h"

/* The verifier asks for bytes every few milliseconds while it works. */
static const time_t PATIENCE_SECONDS = 60;

struct verification {
    int socket; /* -1 once the verifier is lost */
    pid_t pid;  /* with the inode, tells whether the descriptor is still that socket, and ours */
    ino_t inode;

    struct ggml_scheduler *scheduler;
    struct ggml_graph *graph; /* until it has been described */
    struct description description;
    ggml_callback *inner;
    void *inner_data;
    bool inner_wants_node;
    size_t asked;                 /* how many nodes the scheduler has asked about */
    struct verify_command course; /* how far to run */
    uint64_t group_began;

    _Alignas(max_align_t) char bytes[VERIFY_MAX_BYTES];
    union {
        float floats[VERIFY_MAX_BYTES / sizeof(float)];
        struct list_space lists;
    };
};

static bool is_connected(const struct verification *verification)
{
    struct stat status;
    return verification->socket >= 0 && fstat(verification->socket, &status) == 0 &&
           S_ISSOCK(status.st_mode) && status.st_ino == verification->inode;
}

static void disconnect(struct verification *verification)
{
    if (is_connected(verification))
        close(verification->socket);
    verification->socket = -1;
    verification->course.request = VERIFY_FINISH;
}

static void give_up(struct verification *verification)
{
    disconnect(verification);
    EMIT(UNCHECKED, unchecked, 0, .reason = text_of("the verifier did not answer"));
}

static bool connect_to_verifier(struct verification *verification)
{
    struct stat status;
    verification->socket = session_connect(recorder_session(), VERIFY_SERVICE, PATIENCE_SECONDS);
    verification->pid = getpid();
    verification->description.count = 0;
    if (verification->socket < 0 || fstat(verification->socket, &status) != 0)
        return false;
    verification->inode = status.st_ino;
    return true;
}

/* NULL if they cannot be read. */
static const void *fetch(struct verification *verification, size_t index, uint64_t offset,
                         uint64_t size)
{
    const struct ggml_tensor *tensor = verification->description.originals[index];
    const struct tensor *described = &verification->description.tensors[index];
    uint64_t end = tensor_size(described);
    if (!(described->flags & TENSOR_READABLE) || tensor_viewed(tensor) || offset > end ||
        size > end - offset)
        return NULL;
    if (ggml.backend_buffer_is_host(tensor->buffer))
        return (const char *)tensor_address(tensor) + offset;
    ggml.backend_tensor_get(tensor, verification->bytes, offset, size);
    return verification->bytes;
}

/* Floats without their sign are ordered as their bits are. */
INLINED int32_t largest_of(const int32_t *values, size_t count)
{
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, values[i] & INT32_MAX);
    return largest;
}

static bool scan(struct verification *verification, size_t index)
{
    enum {
        RUN = 256 /* a length that the compiler knows, and so vectorises */
    };
    uint64_t end = tensor_size(&verification->description.tensors[index]), place = 0;
    int32_t largest = 0;
    for (uint64_t offset = 0; offset < end; offset += VERIFY_MAX_BYTES) {
        size_t count = MIN(end - offset, VERIFY_MAX_BYTES) / sizeof largest;
        const int32_t *values = fetch(verification, index, offset, count * sizeof largest);
        for (size_t start = 0; values && start < count; start += RUN) {
            if (count - start >= RUN && largest_of(values + start, RUN) <= largest)
                continue;
            for (size_t i = start; i < MIN(start + RUN, count); i++) {
                place = (values[i] & INT32_MAX) > largest ? offset / sizeof largest + i : place;
                largest = MAX(largest, values[i] & INT32_MAX);
            }
        }
    }
    return socket_send(verification->socket, &place, sizeof place);
}

static bool decode(struct verification *verification, struct verify_command command)
{
    const struct tensor *tensor = &verification->description.tensors[command.tensor];
    size_t count = command.size / tensor->block_size * tensor->block_length;
    if (!(tensor->flags & TENSOR_DECODABLE) || count > COUNT_OF(verification->floats))
        return false;
    type_decoder((int)tensor->type_number)(verification->bytes, verification->floats,
                                           (int64_t)count);
    return socket_send(verification->socket, verification->floats, count * sizeof(float));
}

/* A node without a name has the layer of the one before it. */
static uint32_t define_node(const struct description *description, size_t index)
{
    int64_t layer = UNKNOWN;
    uint32_t id = 0;
    for (size_t i = 0; i <= index; i++) {
        if (description->tensors[i].flags & TENSOR_COMPUTED)
            id = node_define((struct node){description->originals[i]},
                             description->tensors[i].backend, &layer);
    }
    return id;
}

static bool record(struct verification *verification, struct verify_command command)
{
    union event_fields fields;
    enum event_kind kind = (enum event_kind)command.offset;
    bool is_wrong = kind == EVENT_WRONG_OP;
    if ((!is_wrong && kind != EVENT_VERIFIED && kind != EVENT_UNCHECKED) ||
        command.size > EVENT_MAX_PAYLOAD ||
        !payload_decode(kind, (struct text){verification->bytes, command.size}, &fields,
                        &verification->lists))
        return false;
    uint32_t id = is_wrong ? define_node(&verification->description, command.tensor) : 0;
    if (is_wrong)
        fields.wrong_op.age = recorder_now() - verification->group_began;
    recorder_emit(kind, id, &fields);
    return true;
}

static bool obey(struct verification *verification, struct verify_command command)
{
    if (command.request == VERIFY_SCAN)
        return scan(verification, command.tensor);
    if (command.request == VERIFY_READ) {
        const void *bytes = fetch(verification, command.tensor, command.offset, command.size);
        return bytes && socket_send(verification->socket, bytes, command.size);
    }
    return socket_receive(verification->socket, verification->bytes, command.size) &&
           (command.request == VERIFY_DECODE ? decode : record)(verification, command);
}

/* Until it is told to run on. */
static void serve(struct verification *verification)
{
    struct verify_command command;
    while (socket_receive(verification->socket, &command, sizeof command) &&
           command.tensor < verification->description.count && command.size <= VERIFY_MAX_BYTES) {
        if (command.request <= VERIFY_RUN_THROUGH || command.request == VERIFY_FINISH) {
            verification->course = command;
            verification->group_began = recorder_now();
            return;
        }
        if (!obey(verification, command))
            break;
    }
    give_up(verification);
}

static void stop(struct verification *verification, uint8_t has_arrived)
{
    OWN_WORK();
    if (socket_send(verification->socket, &has_arrived, sizeof has_arrived))
        serve(verification);
    else
        give_up(verification);
}

/* A forked child, and a program that has closed the socket, connect anew. */
static bool send_graph(struct verification *verification)
{
    struct description *description = &verification->description;
    if (verification->pid != getpid() || !is_connected(verification)) {
        disconnect(verification);
        if (!connect_to_verifier(verification))
            return false;
    }
    if (!description_update(description, verification->scheduler, verification->graph))
        return false;
    struct verify_graph header = {description->has_changed ? (uint32_t)description->count : 0,
                                  (uint32_t)description->node_count};
    const char *path = recorder_model_file_at_work(&header.loaded_unix_ns);
    if (path)
        snprintf(header.model_path, sizeof header.model_path, "%s", path);
    return socket_send(verification->socket, &header, sizeof header) &&
           socket_send(verification->socket, description->tensors,
                       header.tensor_count * sizeof(struct tensor));
}

static bool runs_to(const struct verification *verification, enum verify_request how_far,
                    size_t node)
{
    return verification->course.request == how_far && verification->course.tensor == node;
}

/* Returns whether the scheduler is to stop once it has computed the node. */
static bool come_to(struct verification *verification, struct ggml_tensor *tensor)
{
    const struct description *description = &verification->description;
    size_t index = verification->asked++;
    if (verification->graph) {
        OWN_WORK();
        (send_graph(verification) ? serve : give_up)(verification);
        verification->graph = NULL;
    }
    while (verification->course.request != VERIFY_FINISH &&
           (index >= description->node_count || description->originals[index] != tensor))
        stop(verification, false);
    if (runs_to(verification, VERIFY_RUN_BEFORE, index)) {
        /* A split's inputs may still be on their way. */
        if (verification->scheduler)
            ggml.backend_synchronize(
                ggml.backend_sched_get_tensor_backend(verification->scheduler, tensor));
        stop(verification, true);
    }
    return runs_to(verification, VERIFY_RUN_BEFORE, index + 1) ||
           runs_to(verification, VERIFY_RUN_THROUGH, index);
}

/* The scheduler asks about nodes until one is wanted, computes up to it, and then shows it. */
bool verification_observe(struct ggml_tensor *tensor, bool ask, void *user_data)
{
    struct verification *verification = user_data;
    if (ask) {
        bool wants = come_to(verification, tensor);
        verification->inner_wants_node =
            verification->inner && verification->inner(tensor, true, verification->inner_data);
        return wants || verification->inner_wants_node;
    }
    bool goes_on = !verification->inner_wants_node ||
                   verification->inner(tensor, false, verification->inner_data);
    if (runs_to(verification, VERIFY_RUN_THROUGH, verification->asked - 1))
        stop(verification, true);
    return goes_on;
}

bool verification_begin(struct verification **state, struct ggml_scheduler *scheduler,
                        struct ggml_graph *graph, ggml_callback *callback, void *user_data)
{
    if (!recorder_session()->verify || recorder_is_warming_up() || !recorder_is_live())
        return false;
    OWN_WORK();
    struct verification *verification = *state ? *state : calloc(1, sizeof *verification);
    *state = verification;
    if (!verification || !ggml.backend_synchronize)
        return false;
    if (verification->socket < 0) {
        EMIT(VERIFIED, verified, 0, .nodes = (uint64_t)ggml.graph_n_nodes(graph));
        return false;
    }
    verification->scheduler = scheduler;
    verification->graph = graph;
    verification->inner = callback;
    verification->inner_data = user_data;
    verification->asked = 0;
    verification->course.request = VERIFY_FINISH;
    if (scheduler)
        ggml.backend_sched_set_eval_callback(scheduler, verification_observe, verification);
    return true;
}

void verification_end(struct verification *verification)
{
    while (verification->course.request != VERIFY_FINISH)
        stop(verification, false);
}

void verification_free(struct verification *verification)
{
    if (!verification)
        return;
    OWN_WORK();
    disconnect(verification);
    description_free(&verification->description);
    free(verification);
}
