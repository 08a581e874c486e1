/* The names of weights in GGUF. */
#include "tool/dialect/weights.h"

#include <ctype.h>

#include "tool/base/vector.h"
#include "tool/dialect/pytorch.h"
#include "tool/dialect/tensor_names.h"

static struct text one_without_layer(struct text weight)
{
    if (ends_with(weight, ".weight"))
        weight.size -= strlen(".weight");
    /* An encoder's layers are `v.blk.N`, `a.blk.N` or `enc.blk.N`, and its decoder's `dec.blk.N`.
     */
    static const char *const starts[] = {"blk.", "v.blk.", "a.blk.", "enc.blk.", "dec.blk."};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (!starts_with(weight.bytes, starts[i]))
            continue;
        size_t end = strlen(starts[i]);
        while (end < weight.size && isdigit((unsigned char)weight.bytes[end]))
            end++;
        if (end + 1 < weight.size && weight.bytes[end] == '.')
            weight = text_after(weight, end + 1);
    }
    /* whisper.cpp leaves its weights unnamed, and ggml then numbers them. */
    return text_copy(starts_with(weight.bytes, "leaf_") ? text_of("") : weight);
}

struct text weight_without_layer(struct text weight)
{
    string_builder roles = {0};
    for (const char *more; (more = strstr(weight.bytes, ".weight+"));) {
        size_t size = (size_t)(more - weight.bytes) + strlen(".weight");
        append_format(&roles, "%s+", one_without_layer((struct text){weight.bytes, size}).bytes);
        weight = text_after(weight, size + 1);
    }
    if (roles.count == 0)
        return one_without_layer(weight);
    append(&roles, one_without_layer(weight));
    return built(&roles);
}

struct text weight_label(struct text op, struct text name)
{
    bool is_tied = is_product(op.bytes) && text_equal(name, text_of("token_embd"));
    if (is_torch_product(op) && (strstr(name.bytes, "embed_tokens") || ends_with(name, "wte") ||
                                 text_equal(name, text_of("shared"))))
        return text_of("lm_head (tied)");
    return is_tied ? text_of("output (tied)") : name;
}
