/* Reads a case file, which may come from anyone. */
#include <inttypes.h>

#include "tool/base/document.h"
#include "tool/base/files.h"
#include "tool/base/units.h"
#include "tool/verify/case_file.h"

enum {
    MAX_FILE_BYTES = 256 << 20, /* attention over a long context needs far more than 8 MB */
    MAX_HEADER_BYTES = 1 << 20,
    MAX_PARTS = 1024,
    MAX_BLOCK = 1024 /* in values, and in bytes */
};

/* Of all tensors together. Two matrices of experts of the largest models fit. */
static const int64_t MAX_TENSOR_BYTES = (int64_t)8 << 30;

struct reading {
    const char *path;
    const json_t *header;
    struct text arrays;
    struct op_case *read;
    const json_t *described; /* the tensor that is being read */
    size_t number;
    uint64_t stored_bytes;
};

#define refuse(reading, problem, ...) \
    fail("%s is damaged: " problem, (reading)->path, ##__VA_ARGS__)

static int64_t whole_number(const struct reading *reading, const json_t *number, const char *key,
                            int64_t least, int64_t most)
{
    int64_t value = json_integer_value(number);
    if (!json_is_integer(number) || value < least || value > most)
        refuse(reading, "tensor %zu's %s must lie from %" PRId64 " to %" PRId64, reading->number,
               key, least, most);
    return value;
}

static int64_t number_in(const struct reading *reading, const char *key, int64_t least,
                         int64_t most)
{
    return whole_number(reading, json_object_get(reading->described, key), key, least, most);
}

static int64_t item_in(const struct reading *reading, const char *key, size_t index, int64_t least,
                       int64_t most)
{
    return whole_number(reading, json_array_get(json_object_get(reading->described, key), index),
                        key, least, most);
}

static void read_name(const struct reading *reading, const char *key, char *out, size_t capacity)
{
    const char *name = member_text(reading->described, key);
    if (!name)
        refuse(reading, "tensor %zu has no %s", reading->number, key);
    struct text fitting = text_prefix(text_of(name), capacity - 1);
    memcpy(out, fitting.bytes, fitting.size);
}

static void read_layout(const struct reading *reading, struct tensor *tensor)
{
    read_name(reading, "name", tensor->name, sizeof tensor->name);
    read_name(reading, "type", tensor->type, sizeof tensor->type);
    read_name(reading, "backend", tensor->backend, sizeof tensor->backend);
    tensor->block_length = (uint32_t)number_in(reading, "block_length", 1, MAX_BLOCK);
    tensor->block_size = (uint32_t)number_in(reading, "block_size", 1, MAX_BLOCK);
    double values = 1, size = 0;
    for (size_t axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        tensor->shape[axis] = item_in(reading, "shape", axis, 1, INT32_MAX);
        tensor->strides[axis] = (uint64_t)item_in(reading, "strides", axis, 0, MAX_TENSOR_BYTES);
        values *= (double)tensor->shape[axis];
        size += (double)(tensor->shape[axis] - 1) * (double)tensor->strides[axis] /
                (axis == 0 ? tensor->block_length : 1);
    }
    if (tensor->shape[0] % tensor->block_length != 0)
        refuse(reading, "tensor %zu's rows do not hold whole blocks", reading->number);
    if (MAX(size, values / tensor->block_length * tensor->block_size) > (double)MAX_TENSOR_BYTES)
        refuse(reading, "tensor %zu is larger than %s", reading->number,
               show_scaled((double)MAX_TENSOR_BYTES, "B"));
}

static void read_node(const struct reading *reading, struct tensor *node)
{
    const struct graph *graph = &reading->read->graph;
    read_name(reading, "op", node->op, sizeof node->op);
    for (size_t i = 0; i < VERIFY_PARAMETERS; i++)
        node->parameters[i] = (int32_t)item_in(reading, "parameters", i, INT32_MIN, INT32_MAX);
    for (size_t place = 0; place < VERIFY_SOURCES; place++) {
        int64_t source =
            item_in(reading, "sources", place, NO_TENSOR, (int64_t)graph->tensor_count - 1);
        if (source >= (int64_t)reading->number && source < (int64_t)graph->node_count)
            refuse(reading, "node %zu reads a node that does not come before it", reading->number);
        node->sources[place] = (int32_t)source;
    }
    bool is_view = json_object_get(reading->described, "view_offset");
    int place = is_view ? 0 : (int)number_in(reading, "overwrites", -1, VERIFY_SOURCES - 1);
    const struct tensor *host = place < 0 ? NULL : source_of(graph, node, place);
    if (place >= 0 && !host)
        refuse(reading, "node %zu lacks the source in whose memory it lies", reading->number);
    case_place(graph, node, host,
               is_view ? (uint64_t)number_in(reading, "view_offset", 0, MAX_TENSOR_BYTES) : 0);
    if (node->view_offset + tensor_size(node) > tensor_size(owner_of(graph, node)))
        refuse(reading, "node %zu reaches beyond the tensor in whose memory it lies",
               reading->number);
    if (!is_view && host && overwritten_source(graph, node) < 0)
        refuse(reading, "node %zu differs in shape from the source that it overwrites",
               reading->number);
    node->flags |= is_view ? TENSOR_VIEW : TENSOR_COMPUTED;
    if (!is_view && json_is_true(json_object_get(reading->described, "result")))
        node->flags |= TENSOR_OUTPUT;
}

/* Its bytes, which are a whole number of rows. */
static struct text array_named(const struct reading *reading, const char *name, size_t row_size)
{
    const json_t *ends = json_object_get(json_object_get(reading->header, name), "data_offsets");
    const json_t *first = json_array_get(ends, 0), *last = json_array_get(ends, 1);
    if (!json_is_integer(first) || !json_is_integer(last))
        refuse(reading, "it lacks the array %s", name);
    uint64_t start = (uint64_t)json_integer_value(first), end = (uint64_t)json_integer_value(last);
    if (start > end || end > reading->arrays.size || (end - start) % row_size != 0)
        refuse(reading, "the array %s is cut off, or of a wrong size", name);
    return (struct text){reading->arrays.bytes + start, end - start};
}

static void read_input(struct reading *reading, struct tensor *input)
{
    strcpy(input->op, "NONE");
    if (json_is_true(json_object_get(reading->described, "weight")))
        input->flags |= TENSOR_WEIGHT;
    uint64_t range[2], end = 0;
    struct text bytes = array_named(reading, format("input%zu", reading->number), 1);
    struct text ranges =
        array_named(reading, format("input%zu.ranges", reading->number), sizeof range);
    if ((reading->stored_bytes += bytes.size) > reading->arrays.size)
        refuse(reading, "its arrays overlap");
    for (; ranges.size > 0; ranges = text_after(ranges, sizeof range)) {
        memcpy(range, ranges.bytes, sizeof range);
        uint64_t offset = range[0], size = range[1];
        if (offset < end || offset > tensor_size(input) || size > tensor_size(input) - offset ||
            size == 0 || size > bytes.size)
            refuse(reading, "a range of input%zu is out of order or out of bounds",
                   reading->number);
        memcpy(stored_add(&reading->read->stored[reading->number], offset, size), bytes.bytes,
               size);
        bytes = text_after(bytes, size);
        end = offset + size;
    }
    if (bytes.size > 0)
        refuse(reading, "input%zu has more bytes than its ranges", reading->number);
}

static void read_tensors(struct reading *reading, const json_t *list)
{
    struct graph *graph = &reading->read->graph;
    graph->tensor_count = json_array_size(list);
    if (graph->tensor_count > CASE_MAX_TENSORS)
        refuse(reading, "it has more than %d tensors", CASE_MAX_TENSORS);
    while (json_object_get(json_array_get(list, graph->node_count), "op"))
        graph->node_count++;
    uint64_t size = 0;
    bool has_result = false;
    for (reading->number = 0; reading->number < graph->tensor_count; reading->number++) {
        struct tensor *tensor = &graph->tensors[reading->number];
        reading->described = json_array_get(list, reading->number);
        read_layout(reading, tensor);
        for (int place = 0; place < VERIFY_SOURCES; place++)
            tensor->sources[place] = NO_TENSOR;
        tensor->flags = TENSOR_READABLE;
        case_place(graph, tensor, NULL, 0);
    }
    for (reading->number = 0; reading->number < graph->tensor_count; reading->number++) {
        struct tensor *tensor = &graph->tensors[reading->number];
        reading->described = json_array_get(list, reading->number);
        if (reading->number < graph->node_count)
            read_node(reading, tensor);
        else
            read_input(reading, tensor);
        size += tensor->viewed == NO_TENSOR ? tensor_size(tensor) : 0;
        has_result |= tensor->flags & TENSOR_OUTPUT;
    }
    if (size > (uint64_t)MAX_TENSOR_BYTES)
        refuse(reading, "its tensors are larger than %s",
               show_scaled((double)MAX_TENSOR_BYTES, "B"));
    if (!has_result || !(graph->tensors[0].flags & TENSOR_COMPUTED))
        refuse(reading, "it must begin with an op, and have a result");
    graph_prepare(graph);
}

static void read_parts(const struct reading *reading)
{
    const struct graph *graph = &reading->read->graph;
    int64_t part[4];
    struct text rest = array_named(reading, "parts", sizeof part);
    if (rest.size > MAX_PARTS * sizeof part)
        refuse(reading, "it has more than %d parts", MAX_PARTS);
    for (; rest.size > 0; rest = text_after(rest, sizeof part)) {
        memcpy(part, rest.bytes, sizeof part);
        bool is_in_bounds = (uint64_t)part[0] < graph->node_count &&
                            graph->tensors[part[0]].flags & TENSOR_OUTPUT && part[1] >= 0 &&
                            (uint64_t)part[2] <= INT32_MAX && (uint64_t)part[3] <= INT32_MAX;
        if (!is_in_bounds)
            refuse(reading, "one of its parts lies in no result");
        *vector_push(&reading->read->parts) =
            (struct row_part){(size_t)part[0], part[1], part[2], part[3]};
    }
}

/* Bytes that were inserted would shift the values, and so give another case. */
static void check_length(const struct reading *reading)
{
    json_int_t end = 0;
    document_members (name, array, (json_t *)reading->header)
        end =
            MAX(end, json_integer_value(json_array_get(json_object_get(array, "data_offsets"), 1)));
    if ((uint64_t)end != reading->arrays.size)
        refuse(reading, "it is %s",
               (uint64_t)end > reading->arrays.size
                   ? "cut off"
                   : "longer than its arrays, as if it had been copied as text");
}

struct op_case *case_read(const char *path)
{
    int64_t file_bytes = file_size(path);
    if (file_bytes > MAX_FILE_BYTES)
        fail("%s is not a case file: it is larger than %s", path, show_scaled(MAX_FILE_BYTES, "B"));
    struct text file = file_read(path, (size_t)MAX(file_bytes, 0));
    uint64_t size = UINT64_MAX;
    if (file.size >= sizeof size) {
        memcpy(&size, file.bytes, sizeof size);
        file = text_after(file, sizeof size);
    }
    const json_t *header =
        size <= MIN(file.size, MAX_HEADER_BYTES) ? json_loadb(file.bytes, size, 0, NULL) : NULL;
    const json_t *metadata = json_object_get(header, "__metadata__");
    if (strcmp(member_text(metadata, "format") ?: "", CASE_FORMAT) != 0)
        fail("%s is not a case file, or its start is damaged; `sonde record --verify` writes one "
             "for each wrong op",
             path);
    if (strcmp(member_text(metadata, "version") ?: "", CASE_VERSION) != 0)
        fail("%s is a case file of another version than " CASE_VERSION "; use a newer Sonde", path);

    struct reading reading = {path, header, text_after(file, size), case_new()};
    check_length(&reading);
    read_tensors(&reading, json_loads(member_text(metadata, "tensors") ?: "", 0, NULL));
    read_parts(&reading);
    return reading.read;
}
