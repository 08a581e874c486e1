/* The names and ops that `sonde diff` and `sonde check` know. docs/ports.md states the rules. */
#include "tool/dialect/tensor_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "tool/base/job.h"

static const char NAMELESS[] = "node_";
static const char STEP_NORM[] = "step norm";

/* Names and ops that stand for the same values. NULL matches any. */
static const struct alias {
    const char *name;
    const char *op;
    const char *common;
} aliases[] = {
    {"result_output", NULL, "logits"},
    {"l_out", NULL, NAME_OF_LAYER_OUTPUT},
    {NULL, "FLASH_ATTN_EXT", NAME_OF_ATTENTION},
    {"kqv_out", "CONT", NAME_OF_ATTENTION},
    {"kqv_out", "SDPA", NAME_OF_ATTENTION},
    {"ffn_swiglu", NULL, "activation"},
    {"ffn_geglu", NULL, "activation"},
    {"ffn_gate_par", NULL, "activation"},
    {NULL, "EMBED", "token_embd"},
    {NULL, "ATTENTION", NAME_OF_ATTENTION_OUTPUT},
    {NULL, "FFN", "ffn_down"},
    {NULL, "LAYER_NORM", STEP_NORM},
};

/* By op; the first that matches holds. */
static const char *const hints[][2] = {
    {"ROPE",
     "Compare the base, the scaling and the rotated width, and whether pairs are "
     "neighbours or halves. An error that is 0 at position 0 and grows is a wrong frequency."},
    {"POSITION_EMBEDDING",
     "The tokens have other positions, or the weight differs. With padding on the left, pass "
     "position_ids that count only the real tokens, as generate() does."},
    {"*NORM*", "Compare the epsilon and the weight, and whether 1 is added to the weight or the "
               "mean subtracted."},
    {"@(*ATT*|SDPA|SOFT_MAX|CONT)",
     "Compare the scale, the mask and any sliding window or soft cap, the grouping of heads, and "
     "the cache's type. RoPE shows here too, if it was not compared."},
    {"@(GET_ROWS|EMBED)",
     "Compare the embedding's weights and any scale on them, and the token ids."},
    {"@(*GLU*|*ELU*|SILU|MUL)",
     "Compare the activation function and its approximation, and which half is the gate."},
    {"@(MUL_MAT*|FFN|LM_HEAD)",
     "If the weights are the same, suspect this backend's kernel for this type and shape. If not, "
     "check the conversion for a transposed, permuted or scaled weight."},
    {"@(ADD|TRANSFORMER_BLOCK)", "Compare what is added: a bias, or the branch that the residual "
                                 "is taken from, and any scale on either."},
    {"INPUT", "The program gave the graph other values. Compare the image or the sound, and how it "
              "is read, resized and normalised."},
    {"*", "Compare this operation's inputs and parameters, and try it on another backend."},
};

/* "Qcur" for "Qcur-3 (view)", and "node" for "node_56". */
static const char *base_name(const char *name)
{
    size_t size = strcspn(name, " ");
    size_t stem = size;
    while (stem > 0 && isdigit((unsigned char)name[stem - 1]))
        stem--;
    bool is_numbered =
        stem < size && stem > 0 && (name[stem - 1] == '-' || starts_with(name, NAMELESS));
    return format("%.*s", (int)(is_numbered ? stem - 1 : size), name);
}

const char *common_name(const char *name, const char *op, const char *role, int64_t layer)
{
    const char *base = base_name(name);
    for (const struct alias *alias = aliases; alias < aliases + COUNT_OF(aliases); alias++) {
        if ((!alias->name || strcmp(alias->name, base) == 0) &&
            (!alias->op || strcmp(alias->op, op) == 0))
            return layer < 0 && alias->common == STEP_NORM ? "output_norm" : alias->common;
    }
    return role[0] && strcmp(op, "ROPE") != 0 ? role : format("%s %s", base, op);
}

/* An engine may give a projection's output both as an operation and as its step's. */
const char *name_of_occurrence(const char *common, uint32_t occurrence, uint32_t most)
{
    if (strcmp(common, STEP_NORM) == 0 && most <= 2)
        return occurrence == 0 ? "attn_norm" : "ffn_norm";
    bool ends_step =
        strcmp(common, NAME_OF_ATTENTION_OUTPUT) == 0 || strcmp(common, "ffn_down") == 0;
    return occurrence == 0 || ends_step ? common : format("%s %" PRIu32, common, occurrence + 1);
}

uint32_t number_as_built(const char *name)
{
    return starts_with(name, NAMELESS) ? (uint32_t)strtoul(name + strlen(NAMELESS), NULL, 10) : 0;
}

bool is_layer_output(const char *name)
{
    return starts_with(name, NAME_OF_LAYER_OUTPUT);
}

bool is_logits(const char *name)
{
    return strcmp(name, "result_output") == 0;
}

bool is_attention(const char *name, const char *op, const char *weight)
{
    return strstr(op, "ATT") || starts_with(name, "kqv") || (is_product(op) && !weight[0]);
}

bool is_fused_attention(const char *op)
{
    return strcmp(op, "FLASH_ATTN_EXT") == 0;
}

bool is_gated_activation(const char *name, const char *op)
{
    return strstr(op, "GLU") || strcmp(op, "FFN") == 0 || starts_with(name, "ffn_gate_par");
}

bool is_lookup(const char *op)
{
    return starts_with(op, "GET_ROWS") || strcmp(op, "aten::embedding") == 0;
}

bool is_product(const char *op)
{
    return starts_with(op, "MUL_MAT");
}

bool is_rope(const char *op)
{
    return strcmp(op, "ROPE") == 0;
}

bool mixes_positions(const char *name, const char *op, const char *weight)
{
    return is_attention(name, op, weight) ||
           fnmatch("*@(SSM|DELTA|WKV|CONV)*", op, FNM_EXTMATCH) == 0;
}

bool passes_errors_on(const char *op, bool has_weight)
{
    return fnmatch("@(ROPE|ADD|CONT)", op, FNM_EXTMATCH) == 0 || (is_lookup(op) && !has_weight);
}

bool is_graph_input(const char *op)
{
    return strcmp(op, "INPUT") == 0;
}

/* Quantizing an input keeps each block's scale in f16. */
bool may_round_to_f16(const char *op, const char *weight_type, bool is_on_device)
{
    if (is_product(op))
        return is_on_device ||
               (strcmp(weight_type, "f32") != 0 && strcmp(weight_type, "bf16") != 0);
    return fnmatch("@(*ATT*|CPY|IM2COL*|CONV*)", op, FNM_EXTMATCH) == 0;
}

const char *hint_for_op(const char *op)
{
    size_t i = 0;
    while (fnmatch(hints[i][0], op, FNM_EXTMATCH) != 0)
        i++;
    return hints[i][1];
}
