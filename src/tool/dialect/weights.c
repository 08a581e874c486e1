/* The names of weights in GGUF. */
#include "tool/dialect/weights.h"

#include <ctype.h>

#include "tool/base/job.h"

struct text weight_without_layer(struct text weight)
{
    if (ends_with(weight, ".weight"))
        weight.size -= strlen(".weight");
    if (starts_with(weight.bytes, "blk.")) {
        size_t end = strlen("blk.");
        while (end < weight.size && isdigit((unsigned char)weight.bytes[end]))
            end++;
        if (end + 1 < weight.size && weight.bytes[end] == '.')
            weight = text_after(weight, end + 1);
    }
    /* whisper.cpp leaves its weights unnamed, and ggml then numbers them. */
    return text_copy(starts_with(weight.bytes, "leaf_") ? text_of("") : weight);
}
