/* Reads what PyTorch hands to the callbacks of a RecordFunction.
 *
 * Nothing here calls PyTorch's accessors, which throw for some kinds of tensor. Where the members
 * lie is measured in the running program, so no version is built in. */
#ifndef TARGET_PROBES_TORCH_RECORD_FUNCTION_H
#define TARGET_PROBES_TORCH_RECORD_FUNCTION_H

#include "core/torch/cost.h"
#include "target/probes/torch/torch.h"

/* c10::IValue */
struct argument {
    const char *tensor; /* its TensorImpl, if it is one */
    uint32_t tag;
};

enum {
    TAG_TENSOR = 1,
    INLINE_RANK = 5
};

extern struct torch_library torch;
extern size_t inputs_at, outputs_at; /* in a RecordFunction */

/* Adds callbacks for this thread's ops. Returns 0 if ops cannot be recorded. */
uint64_t callbacks_add(void *(*start)(void **, const void *), void (*end)(const void *, void *));

INLINED uint64_t word_at(const void *object, size_t offset)
{
    uint64_t word = 0;
    memcpy(&word, (const char *)object + offset, sizeof word);
    return word;
}

INLINED const void *pointer_at(const void *object, size_t offset)
{
    const void *pointer = NULL;
    memcpy(&pointer, (const char *)object + offset, sizeof pointer);
    return pointer;
}

/* Only in the callback at the start. */
INLINED const struct argument *inputs_of(const void *function, size_t *count)
{
    *count = word_at(function, inputs_at + sizeof(void *));
    return pointer_at(function, inputs_at);
}

/* NULL if it has none. */
INLINED const struct argument *first_output_of(const void *function)
{
    const void *first = pointer_at(function, outputs_at);
    return first != pointer_at(function, outputs_at + sizeof(void *)) ? first : NULL;
}

/* An optional tensor that was left out may be one that has no device. */
INLINED bool is_tensor(const struct argument *argument)
{
    return argument->tag == TAG_TENSOR && argument->tensor[torch.device_at + 2];
}

INLINED uint64_t storage_of(const char *tensor)
{
    return word_at(tensor, torch.storage_at);
}

INLINED struct torch_tensor shape_of(const char *tensor)
{
    size_t rank = word_at(tensor, torch.sizes_at);
    const void *sizes = tensor + torch.sizes_at + sizeof rank;
    return torch_tensor_of((uint16_t)word_at(tensor, torch.type_at),
                           rank <= INLINE_RANK ? sizes : pointer_at(sizes, 0), rank);
}

/* c10::Device: its type, and above that its index. */
INLINED uint16_t device_of(const char *tensor)
{
    return (uint16_t)word_at(tensor, torch.device_at);
}

#endif
