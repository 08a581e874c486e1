/* What a program says to its verifier. The linker puts this file in the place of the socket.
 *
 * The input is what the program sends, but for the end of each `verify_graph`, from its time on.
 * A program that has run out of answers has arrived at each node, and repeats the input's last
 * bytes as its memory. No command may ask for bytes outside a tensor.
 *
 * Parser: tool/verify/program.c tool/verify/graph.c tool/verify/verifier.c tool/verify/groups.c
 * Parser: tool/verify/schedule.c tool/verify/operands.c tool/verify/check.c */
#include "fuzz.h"
#include "tool/verify/graph.h"
#include "tool/verify/verifier.h"

/* The verifier takes as long as the program's own tensors are large. */
enum {
    MOST_VALUES = 1 << 14,
    MOST_TENSORS = 64,
    MOST_COMMANDS = 256,
    REPEATED_BYTES = 64
};

static struct {
    struct text unsent;
    struct text memory;
    const struct tensor *tensors;
    size_t tensor_count;
    struct verify_command last;
    enum {
        NEXT_IS_GRAPH,
        NEXT_IS_TENSORS,
        NEXT_IS_COMMAND,
        NEXT_IS_PAYLOAD
    } stage;
    int commands;
} program;

static bool take(void *bytes, size_t size)
{
    if (size > program.unsent.size)
        return false;
    memcpy(bytes, program.unsent.bytes, size);
    program.unsent = text_after(program.unsent, size);
    return true;
}

static bool is_small(const struct tensor *tensor)
{
    double values = 1;
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++)
        values *= (double)MAX(tensor->shape[axis], 1);
    return values <= MOST_VALUES;
}

static bool describe_graph(struct verify_graph *graph)
{
    *graph = (struct verify_graph){0};
    bool has_one = take(graph, offsetof(struct verify_graph, loaded_unix_ns));
    program.stage = graph->tensor_count ? NEXT_IS_TENSORS : NEXT_IS_COMMAND;
    return has_one &&
           (graph->tensor_count <= MOST_TENSORS || graph->tensor_count > VERIFY_MAX_TENSORS);
}

bool __wrap_socket_receive(int socket, void *bytes, size_t size);
bool __wrap_socket_receive(int socket, void *bytes, size_t size)
{
    if (program.stage == NEXT_IS_GRAPH)
        return describe_graph(bytes);
    if (program.stage == NEXT_IS_TENSORS) {
        program.stage = NEXT_IS_COMMAND;
        program.tensors = bytes;
        program.tensor_count = size / sizeof(struct tensor);
        return take(bytes, size);
    }
    if (take(bytes, size))
        return true;
    bool asks_for_arrival = program.last.request <= VERIFY_RUN_THROUGH;
    for (size_t i = 0; i < size; i++)
        ((char *)bytes)[i] =
            (char)(asks_for_arrival ? 1 : program.memory.bytes[i % program.memory.size]);
    return true;
}

bool __wrap_socket_send(int socket, const void *bytes, size_t size);
bool __wrap_socket_send(int socket, const void *bytes, size_t size)
{
    if (program.stage == NEXT_IS_PAYLOAD) {
        program.stage = NEXT_IS_COMMAND;
        return true;
    }
    struct verify_command command = program.last = *(const struct verify_command *)bytes;
    if (command.request == VERIFY_READ &&
        (command.tensor >= program.tensor_count || command.size > VERIFY_MAX_BYTES ||
         command.offset + command.size > tensor_size(&program.tensors[command.tensor])))
        abort();
    if (command.request == VERIFY_DECODE || command.request == VERIFY_RECORD)
        program.stage = NEXT_IS_PAYLOAD;
    if (command.request == VERIFY_FINISH)
        program.stage = NEXT_IS_GRAPH;
    for (size_t i = 0; command.request == VERIFY_RUN_BEFORE && i < program.tensor_count; i++) {
        if (!is_small(&program.tensors[i]))
            return false;
    }
    return ++program.commands <= MOST_COMMANDS;
}

void fuzz(struct text input)
{
    memset(&program, 0, sizeof program);
    program.unsent = input;
    program.memory = text_after(input, input.size - MIN(input.size, REPEATED_BYTES));
    verifier_serve(&(struct verifier_settings){&(struct session){0}, .socket = -1});
}
