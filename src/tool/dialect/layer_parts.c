/* What a layer is made of, by the names of its weights or steps. */
#include "tool/dialect/layer_parts.h"

#include "tool/base/vector.h"

static const struct {
    const char *part;
    const char *clues[6];
} parts[] = {
    {"embedding", {"token_embd", "EMBED", "word_embeddings", "embed_tokens", "wte."}},
    {"attention", {"attn_", "ATTENTION", "attn.", "ttention."}},
    {"ssm", {"ssm_"}},
    {"experts", {"_exps"}},
    {"ffn", {"ffn_up.", "ffn_down.", "FFN", ".mlp.", ".intermediate.", ".fc1."}},
    {"output", {"output_norm", "LM_HEAD", "lm_head"}},
};

unsigned layer_parts_of(struct text weight, struct text op, int64_t layer)
{
    const char *name = weight.size ? weight.bytes : op.bytes;
    unsigned found = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (size_t k = 0; k < COUNT_OF(parts[i].clues) && parts[i].clues[k]; k++)
            found |= (unsigned)(strstr(name, parts[i].clues[k]) != NULL) << i;
    }
    return strstr(name, "_norm") && layer >= 0 ? 0 : found;
}

struct text layer_type_of(unsigned found)
{
    string_builder type = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (found >> i & 1)
            append_format(&type, "%s%s", type.count ? "+" : "", parts[i].part);
    }
    return built(&type);
}
