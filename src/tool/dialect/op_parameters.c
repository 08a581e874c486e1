/* Names the parameters of the ops that ports get wrong. */
#include "tool/dialect/op_parameters.h"

#include <inttypes.h>

#include "tool/base/vector.h"

/* One name for each word: "." in front marks a float, and "-" a word that says nothing. */
static const char *const layouts[][2] = {
    {"ROPE", "- n_dims mode - n_ctx_orig .freq_base .freq_scale .ext_factor .attn_factor "
             ".beta_fast .beta_slow"},
    {"RMS_NORM", ".eps"},
    {"RMS_NORM+MUL", ".eps"},
    {"NORM", ".eps"},
    {"L2_NORM", ".eps"},
    {"SCALE", ".scale .bias"},
    {"CLAMP", ".min .max"},
    {"SOFT_MAX", ".scale .max_bias"},
    {"FLASH_ATTN_EXT", ".scale .max_bias .logit_softcap precision"},
    {"MUL_MAT", "precision"},
    {"SWIGLU", "- swapped"},
    {"GEGLU", "- swapped"},
    {"SILU", "-"},
    {"GELU", "-"},
};

struct text parameters_in_words(struct text op, struct list words)
{
    const char *names = "";
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        names = text_equal(op, text_of(layouts[i][0])) ? layouts[i][1] : names;
    string_builder out = {0};
    for (size_t i = 0; i < words.count; i++) {
        int size = (int)strcspn(names, " ");
        int32_t word = (int32_t)words.items[i];
        float real = 0;
        memcpy(&real, &word, sizeof real);
        const char *space = out.count ? " " : "";
        if (names[0] == '.')
            append_format(&out, "%s%.*s=%.7g", space, size - 1, names + 1, real);
        else if (size > 0 && names[0] != '-')
            append_format(&out, "%s%.*s=%" PRId32, space, size, names, word);
        else if (size == 0 && word != 0)
            append_format(&out, "%sp%zu=%" PRId32, space, i, word);
        names += size + (names[size] == ' ');
    }
    return built(&out);
}
