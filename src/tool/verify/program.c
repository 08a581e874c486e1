/* Sends commands to a program, and reads its answers. */
#include "tool/verify/program.h"

#include "core/format/payload.h"

static void receive(const struct verified_program *program, void *bytes, size_t size)
{
    if (!socket_receive(program->socket, bytes, size))
        fail("the program has ended");
}

static void command(const struct verified_program *program, struct verify_command command,
                    const void *bytes)
{
    if (!socket_send(program->socket, &command, sizeof command) ||
        (bytes && !socket_send(program->socket, bytes, command.size)))
        fail("the program has ended");
}

static uint32_t number_of(const struct verified_program *program, const struct tensor *tensor)
{
    return (uint32_t)index_of(&program->graph, tensor);
}

static void read_memory(void *program, const struct tensor *owner, uint64_t offset, size_t size,
                        void *out)
{
    command(program, (struct verify_command){VERIFY_READ, number_of(program, owner), offset, size},
            NULL);
    receive(program, out, size);
}

static bool read_file(void *context, const struct tensor *owner, uint64_t offset, size_t size,
                      void *out)
{
    const struct verified_program *program = context;
    return weight_files_read(&program->files, owner, offset, size, out);
}

static bool decode(void *program, const struct tensor *tensor, const void *blocks, size_t count,
                   float *out)
{
    if (!(tensor->flags & TENSOR_DECODABLE))
        return false;
    command(program,
            (struct verify_command){VERIFY_DECODE, number_of(program, tensor), 0,
                                    count * tensor->block_size},
            blocks);
    receive(program, out, count * tensor->block_length * sizeof *out);
    return true;
}

static uint64_t scan(void *program, const struct tensor *owner)
{
    uint64_t index = 0;
    command(program, (struct verify_command){VERIFY_SCAN, number_of(program, owner)}, NULL);
    receive(program, &index, sizeof index);
    return index;
}

bool program_next_graph(struct verified_program *program)
{
    struct verify_graph *header = &program->header;
    struct graph *graph = &program->graph;
    receive(program, header, sizeof *header);
    if (header->tensor_count == 0)
        return false;
    /* A scheduler computes one model. */
    header->model_path[sizeof header->model_path - 1] = '\0';
    if (program->files.weights.count == 0 && header->model_path[0])
        program->files = weight_files_open(header->model_path, header->loaded_unix_ns);
    if (header->tensor_count > VERIFY_MAX_TENSORS)
        fail("the graph has too many tensors");
    release(graph->last_use);
    *graph =
        (struct graph){reallocate(graph->tensors, header->tensor_count, sizeof *graph->tensors),
                       header->tensor_count,
                       header->node_count,
                       {program, read_memory, read_file, decode, scan}};
    receive(program, graph->tensors, graph->tensor_count * sizeof *graph->tensors);
    graph_prepare(graph);
    return true;
}

bool program_run(const struct verified_program *program, enum verify_request how_far, size_t node)
{
    uint8_t has_arrived = 0;
    command(program, (struct verify_command){how_far, (uint32_t)node}, NULL);
    receive(program, &has_arrived, sizeof has_arrived);
    return has_arrived;
}

void program_record(const struct verified_program *program, size_t node, enum event_kind kind,
                    const void *fields)
{
    uint8_t payload[EVENT_MAX_PAYLOAD];
    struct encoder encoder = {payload, sizeof payload};
    payload_encode(&encoder, kind, fields);
    if (encoder.size <= sizeof payload)
        command(program, (struct verify_command){VERIFY_RECORD, (uint32_t)node, kind, encoder.size},
                payload);
}

void program_finish_graph(const struct verified_program *program)
{
    command(program, (struct verify_command){VERIFY_FINISH}, NULL);
}
