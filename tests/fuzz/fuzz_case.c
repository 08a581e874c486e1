/* A case file: read, held against its ops' signatures, cut, and checked. No ggml is loaded.
 *
 * An input that begins with a brace is the header, a NUL and the arrays. The header's size is put
 * in front of it here, so that the header can grow and shrink.
 *
 * Parser: tool/verify/case_reader.c tool/replay/signatures.c */
#include "fuzz.h"
#include "tool/replay/cut.h"
#include "tool/replay/signatures.h"
#include "tool/verify/case_file.h"

/* A replay has a child with a time limit for what is larger. */
enum {
    MOST_BYTES = 1 << 14,
    MOST_NODES = 4
};

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    return fuzz_mutate_json(bytes, size, capacity, seed);
}

static void read_stored(void *context, const struct tensor *owner, uint64_t offset, size_t size,
                        void *out)
{
    const struct op_case *op_case = context;
    stored_read(&op_case->stored[index_of(&op_case->graph, owner)], offset, size, out);
}

/* Its results are all zeros, and so mostly wrong. */
static void check_case(struct op_case *op_case)
{
    struct graph *graph = &op_case->graph;
    if (case_misfit(op_case) || graph->node_count > MOST_NODES)
        return;
    graph->bytes = (struct tensor_bytes){op_case, read_stored};
    struct group group = case_group(op_case);
    row_parts parts = sample_group(graph, group, EFFORT_LIGHT, 0);
    if (op_case->parts.count > 0)
        *vector_push(&parts) = op_case->parts.items[0];
    check_finish(check_begin(graph, group, parts));
}

static struct text with_header_size(struct text input)
{
    uint64_t size = strnlen(input.bytes, input.size);
    if (size == input.size || input.bytes[0] != '{')
        return input;
    string_builder file = {0};
    append(&file, (struct text){(const char *)&size, sizeof size});
    append(&file, text_prefix(input, size));
    append(&file, text_after(input, size + 1));
    return built(&file);
}

void fuzz(struct text input)
{
    struct op_case *whole = case_read(fuzz_file(with_header_size(input)));
    if (case_misfit(whole))
        return;
    case_reveals(whole);
    dimensions all = case_dimensions(whole);
    for (size_t i = 0; i < whole->graph.tensor_count; i++) {
        if (tensor_size(&whole->graph.tensors[i]) > MOST_BYTES)
            return;
    }
    struct cut cut = cut_of_all(&whole->graph);
    check_case(case_cut(whole, &cut));
    vector_each (dimension, &all) {
        int64_t length = cut_along(&cut, dimension).length;
        int64_t first = length / dimension->unit / 2 * dimension->unit;
        cut_to(&cut, dimension, (struct stretch){first, length - first});
    }
    check_case(case_cut(whole, &cut));
}
