/* docs/pytorch.md states these rules. */
#include "tool/dialect/pytorch.h"

#include <fnmatch.h>

#include "tool/base/job.h"
#include "tool/base/vector.h"

bool is_pytorch(struct text name)
{
    return text_equal(name, text_of("PyTorch"));
}

bool is_torch_op(struct text op)
{
    return strstr(op.bytes, "::") != NULL;
}

bool is_torch_product(struct text op)
{
    return fnmatch(TORCH_PRODUCT, op.bytes, FNM_EXTMATCH) == 0;
}

bool torch_op_waits(struct text op)
{
    return fnmatch("aten::@(item|_local_scalar_dense|is_nonzero|nonzero|equal|masked_select)",
                   op.bytes, FNM_EXTMATCH) == 0;
}

/* In a layer, the first number is taken for the layer's, and later ones for those of experts. */
struct text torch_name_without_layer(struct text name, int64_t layer)
{
    name.size = strcspn(name.bytes, " ");
    if (ends_with(name, ".weight"))
        name.size -= strlen(".weight");
    string_builder rest = {0};
    bool is_in_layer = false;
    for (size_t at = 0; at < name.size;) {
        struct text part = {name.bytes + at, MIN(strcspn(name.bytes + at, "."), name.size - at)};
        bool is_number = layer >= 0 && part.size && strspn(part.bytes, "0123456789") == part.size;
        bool is_expert = is_number && ends_with((struct text){name.bytes, at}, "experts.");
        at += part.size + 1;
        /* A ResNet's blocks lie in numbered stages. */
        bool follows_list = ends_with(built(&rest), "layers");
        if (is_number && !is_expert && (!is_in_layer || follows_list)) {
            rest.count = 0;
            is_in_layer = true;
            continue;
        }
        append(&rest, text_of(rest.count ? "." : ""));
        append(&rest, is_expert ? text_of("*") : part);
    }
    return built(&rest);
}
