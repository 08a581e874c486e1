/* Writes a case file. */
#include <sys/stat.h>

#include "tool/base/document.h"
#include "tool/base/output.h"
#include "tool/verify/case_file.h"

struct contents {
    json_t *header;
    VECTOR(struct text) arrays;
    uint64_t size; /* of the arrays */
};

static json_t *list_of(const int64_t *numbers, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(numbers[i]));
    return list;
}

#define LIST(...) list_of((int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

static void add_array(struct contents *contents, const char *name, const char *type, json_t *shape,
                      const void *bytes, size_t size)
{
    member_set(contents->header, name,
               json_pack("{sssoso}", "dtype", type, "shape", shape, "data_offsets",
                         LIST((int64_t)contents->size, (int64_t)(contents->size + size))));
    *vector_push(&contents->arrays) = (struct text){bytes, size};
    contents->size += size;
}

static void add_rows(struct contents *contents, const char *name, const int64_t *numbers,
                     size_t rows, size_t width)
{
    add_array(contents, name, "I64", LIST((int64_t)rows, (int64_t)width), numbers,
              rows * width * sizeof *numbers);
}

static json_t *describe(const struct graph *graph, const struct tensor *tensor)
{
    json_t *described =
        json_pack("{sosososososisi}", "name", document_text(tensor->name), "type",
                  document_text(tensor->type), "backend", document_text(tensor->backend), "shape",
                  list_of(tensor->shape, VERIFY_DIMENSIONS), "strides",
                  list_of((const int64_t *)tensor->strides, VERIFY_DIMENSIONS), "block_length",
                  (int)tensor->block_length, "block_size", (int)tensor->block_size);
    if (index_of(graph, tensor) >= graph->node_count) {
        member_set(described, "weight", json_boolean(tensor->flags & TENSOR_WEIGHT));
        return described;
    }
    int64_t sources[VERIFY_SOURCES], parameters[VERIFY_PARAMETERS];
    for (int i = 0; i < VERIFY_SOURCES; i++)
        sources[i] = tensor->sources[i];
    for (int i = 0; i < VERIFY_PARAMETERS; i++)
        parameters[i] = tensor->parameters[i];
    member_set(described, "op", document_text(tensor->op));
    member_set(described, "sources", list_of(sources, VERIFY_SOURCES));
    member_set(described, "parameters", list_of(parameters, VERIFY_PARAMETERS));
    if (tensor->flags & TENSOR_VIEW) {
        uint64_t offset = tensor->view_offset - source_of(graph, tensor, 0)->view_offset;
        member_set(described, "view_offset", json_integer((json_int_t)offset));
    } else {
        member_set(described, "overwrites", json_integer(overwritten_source(graph, tensor)));
        member_set(described, "result", json_boolean(tensor->flags & TENSOR_OUTPUT));
    }
    return described;
}

/* safetensors allows only text here. */
static json_t *metadata_of(const struct op_case *op_case)
{
    const struct graph *graph = &op_case->graph;
    json_t *tensors = json_array();
    for (size_t i = 0; i < graph->tensor_count; i++)
        json_array_append_new(tensors, describe(graph, &graph->tensors[i]));
    const char *const texts[][2] = {
        {"format", CASE_FORMAT},
        {"version", CASE_VERSION},
        {"reveals", case_reveals(op_case)},
        {"op", group_ops(graph, case_group(op_case))},
        {"shapes", group_shapes(graph, case_group(op_case))},
        {"backend", case_backend(op_case)},
        {"pattern", op_case->pattern.name},
        {"pattern_words", op_case->pattern.words},
        {"tensors", json_dumps(tensors, JSON_COMPACT)},
    };
    json_t *metadata = json_object();
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        member_set(metadata, texts[i][0], document_text(texts[i][1] ?: ""));
    return metadata;
}

/* A whole tensor of a type that numpy knows gets that type and its shape. Others are bytes. */
static void add_input(struct contents *contents, const struct op_case *op_case, size_t input)
{
    static const char *const plain_types[][2] = {
        {"f32", "F32"}, {"f16", "F16"}, {"i32", "I32"}, {"i64", "I64"}};
    const struct tensor *tensor = &op_case->graph.tensors[input];
    const struct stored *stored = &op_case->stored[input];
    bool is_whole = stored->bytes.count == tensor_size(tensor) && is_contiguous(tensor);
    const char *type = NULL;
    for (size_t i = 0; is_whole && i < COUNT_OF(plain_types); i++)
        type = is_type(tensor, plain_types[i][0]) ? plain_types[i][1] : type;
    add_array(contents, format("input%zu", input), type ?: "U8",
              type ? LIST(tensor->shape[3], tensor->shape[2], tensor->shape[1], tensor->shape[0])
                   : LIST((int64_t)stored->bytes.count),
              stored->bytes.items, stored->bytes.count);

    int64_t *ranges = allocate(stored->pieces.count, 2 * sizeof *ranges), *next = ranges;
    vector_each (piece, &stored->pieces) {
        *next++ = (int64_t)piece->offset;
        *next++ = (int64_t)piece->size;
    }
    add_rows(contents, format("input%zu.ranges", input), ranges, stored->pieces.count, 2);
}

static void add_evidence(struct contents *contents, const struct op_case *op_case)
{
    int64_t *parts = allocate(op_case->parts.count, 4 * sizeof *parts), *next = parts;
    vector_each (part, &op_case->parts)
        next = mempcpy(next, (int64_t[]){(int64_t)part->node, part->row, part->first, part->count},
                       4 * sizeof *parts);
    add_rows(contents, "parts", parts, op_case->parts.count, 4);

    size_t count = op_case->values.count;
    int64_t *places = allocate(count, 3 * sizeof *places);
    double *numbers = allocate(count, 3 * sizeof *numbers);
    for (size_t i = 0; i < count; i++) {
        const struct compared_value *value = &op_case->values.items[i];
        memcpy(places + 3 * i, (int64_t[]){(int64_t)value->node, value->row, value->column},
               3 * sizeof *places);
        numbers[i] = value->seen;
        numbers[count + i] = value->expected;
        numbers[2 * count + i] = value->allowed;
    }
    add_rows(contents, "places", places, count, 3);
    static const char *const names[] = {"seen", "expected", "allowed"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        add_array(contents, names[i], "F64", LIST((int64_t)count), numbers + i * count,
                  count * sizeof *numbers);
}

void case_write(const char *path, const struct op_case *op_case)
{
    struct contents contents = {json_pack("{so}", "__metadata__", metadata_of(op_case))};
    add_evidence(&contents, op_case);
    for (size_t i = op_case->graph.node_count; i < op_case->graph.tensor_count; i++)
        add_input(&contents, op_case, i);
    const char *header = json_dumps(contents.header, JSON_COMPACT);
    uint64_t size = roundup(strlen(header), sizeof size); /* spaces align the arrays */

    struct output *output = output_open(path, NULL);
    if (output->replaced)
        fchmod(fileno(output->stream), S_IRUSR | S_IWUSR);
    fwrite(&size, sizeof size, 1, output->stream);
    fprintf(output->stream, "%-*s", (int)size, header);
    vector_each (array, &contents.arrays) {
        if (array->size > 0)
            fwrite(array->bytes, 1, array->size, output->stream);
    }
    output_commit(output);
}
