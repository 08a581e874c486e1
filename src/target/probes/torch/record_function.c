/* Finds where a RecordFunction has its inputs and outputs, by watching one known op. */
#include "target/probes/torch/record_function.h"

enum {
    SEARCHED_BYTES = 512,
    NEAR_BYTES = 4096, /* the arguments lie on the stack, beside the RecordFunction */
    ADD_ARGUMENTS = 3  /* with alpha */
};

struct torch_library torch;
size_t inputs_at, outputs_at;

static struct {
    const void *left;
    const void *right;
    uint64_t handle;
} known;

/* The caller gives room for a std::unique_ptr, whose address x86-64 passes as a first argument. */
static void *find_inputs(void **context, const void *function)
{
    for (size_t at = 0; at < SEARCHED_BYTES && !inputs_at; at += sizeof(void *)) {
        const struct argument *first = pointer_at(function, at);
        if ((uintptr_t)first - (uintptr_t)function + NEAR_BYTES < 2UL * NEAR_BYTES &&
            word_at(function, at + sizeof(void *)) == ADD_ARGUMENTS &&
            first[0].tensor == known.left && first[1].tensor == known.right && is_tensor(first) &&
            strcmp(torch.name_of(function), "aten::add_") == 0)
            inputs_at = at;
    }
    *context = NULL;
    return context;
}

/* They are a std::vector, which comes after the inputs. */
static void find_outputs(const void *function, void *context)
{
    for (size_t at = inputs_at; inputs_at && at < SEARCHED_BYTES && !outputs_at;
         at += sizeof(void *)) {
        const struct argument *first = pointer_at(function, at);
        if (first && pointer_at(function, at + sizeof(void *)) == first + 1 &&
            pointer_at(function, at + 2 * sizeof(void *)) == first + 1 &&
            first->tensor == known.left)
            outputs_at = at;
    }
}

static uint64_t add(void *(*start)(void **, const void *), void (*end)(const void *, void *))
{
#ifdef __x86_64__
    return torch.add_callback((struct op_callback){start, end, 1, {true}, true, true});
#else
    return 0;
#endif
}

void torch_measure_begin(const struct torch_library *library, const void *left, const void *right)
{
    torch = *library;
    known.left = left;
    known.right = right;
    known.handle = add(find_inputs, find_outputs);
}

bool torch_measure_end(void)
{
    if (known.handle)
        torch.remove_callback(known.handle);
    return outputs_at != 0;
}

uint64_t callbacks_add(void *(*start)(void **, const void *), void (*end)(const void *, void *))
{
    return outputs_at ? add(start, end) : 0;
}
