/* The rules for steps and building blocks. docs/engines.md states them. */
#include "tool/dialect/bricks.h"

#include <fnmatch.h>

#include "tool/dialect/pytorch.h"

const char *const brick_names[BRICK_LIMIT] = {
    "norm", "qkv", "rope", "attention", "projections", "activation", "ffn", "lm_head", "other"};
const char *const category_names[CATEGORY_LIMIT] = {"norm", "attention", "ffn", "other"};

/* The first that matches holds. Patterns are of an op and of a weight without its layer, in the
 * names of GGUF and of Hugging Face. For an op of PyTorch, its module stands in for a weight. */
static const struct rule {
    const char *op;
    const char *weight;
    struct node_class class;
} rules[] = {
    {"*::*", "*rotary*", {STEP_NONE, BRICK_ROPE}},
    {"aten::embedding", "*@(emb|wte|wpe|shared)*", {STEP_EMBED, BRICK_OTHER}},
    {"aten::embedding", "*", {STEP_NONE, BRICK_OTHER}},
    {"*::*", "?(*.)ln_*", {STEP_NORM, BRICK_NORM}},
    {"aten::*attention*", "*", {STEP_ATTENTION, BRICK_ATTENTION}},
    {TORCH_PRODUCT, "*@(attn|attention)*.@(query|key|value|[qkv])", {STEP_ATTENTION, BRICK_QKV}},
    {TORCH_PRODUCT, "*@(attn|attention)*.@(o|dense|out_proj)", {STEP_ATTENTION, BRICK_PROJECTIONS}},
    {TORCH_PRODUCT, "@(*dense*|fc[12])", {STEP_FFN, BRICK_PROJECTIONS}},
    {"!(" TORCH_PRODUCT "|!(*::*))", "*@(mlp|act_fn)*", {STEP_FFN, BRICK_ACTIVATION}},
    {"@(EMBED*|GET_ROWS)", "*emb*", {STEP_EMBED, BRICK_OTHER}},
    {"EMBED*", "*", {STEP_EMBED, BRICK_OTHER}},
    {"LM_HEAD", "*", {STEP_LM_HEAD, BRICK_LM_HEAD}},
    {"*", "@(output|output.bias|lm_head*|token_embd)", {STEP_LM_HEAD, BRICK_LM_HEAD}},
    {"*", "*[qk]_norm*", {STEP_ATTENTION, BRICK_NORM}},
    {"*", "*norm*", {STEP_NORM, BRICK_NORM}},
    {"*NORM*", "*", {STEP_NORM, BRICK_NORM}},
    {"ROPE", "*", {STEP_ATTENTION, BRICK_ROPE}},
    {"*", "*@(attn_out|attn.o_proj|attn.c_proj)*", {STEP_ATTENTION, BRICK_PROJECTIONS}},
    {"*", "*@(attn_[qkv]|[qkv]_proj|c_attn)*", {STEP_ATTENTION, BRICK_QKV}},
    {"*", "*@(ffn|mlp)*", {STEP_FFN, BRICK_PROJECTIONS}},
    {"*::*", "*@(attn|attention)*", {STEP_ATTENTION, BRICK_ATTENTION}},
    {TORCH_PRODUCT, "*", {STEP_NONE, BRICK_PROJECTIONS}},
    {"QKV", "*", {STEP_ATTENTION, BRICK_QKV}},
    {"@(ATTENTION|*ATTN*)", "*", {STEP_ATTENTION, BRICK_ATTENTION}},
    {"FFN", "*", {STEP_FFN, BRICK_FFN}},
    {"@(ACTIVATION|*GLU*|*GELU*|SILU|RELU)", "*", {STEP_FFN, BRICK_ACTIVATION}},
    {"PROJECTION*", "*", {STEP_NONE, BRICK_PROJECTIONS}},
    {"@(MUL_MAT*|MATMUL)", "?*", {STEP_NONE, BRICK_PROJECTIONS}},
    {"@(MUL_MAT|MATMUL|SOFT?(_)MAX|SET_ROWS|CPY|CONT)",
     "*",
     {STEP_NONE, BRICK_ATTENTION, STEP_ATTENTION}},
    {"MUL", "*", {STEP_NONE, BRICK_ACTIVATION, STEP_FFN}},
};

struct node_class classify(const char *op, const char *weight)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (fnmatch(rule->op, op, FNM_EXTMATCH | FNM_CASEFOLD) == 0 &&
            fnmatch(rule->weight, weight, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return rule->class;
    }
    return (struct node_class){STEP_NONE, BRICK_OTHER};
}

static void add_time(struct brick_time *sum, struct brick_time part)
{
    sum->count += part.count;
    sum->ns += part.ns;
}

void profile_add(struct brick_profile *profile, struct node_class class, enum step step,
                 uint64_t ns)
{
    enum brick brick = class.only_in && class.only_in != step ? BRICK_OTHER : class.brick;
    enum category category = brick == BRICK_NORM      ? CATEGORY_NORM
                             : step == STEP_ATTENTION ? CATEGORY_ATTENTION
                             : step == STEP_FFN       ? CATEGORY_FFN
                                                      : CATEGORY_OTHER;
    struct brick_time once = {1, ns};
    add_time(&profile->bricks[brick], once);
    add_time(&profile->categories[category], once);
    add_time(&profile->all, once);
}

void profile_merge(struct brick_profile *sum, const struct brick_profile *part)
{
    for (int i = 0; i < BRICK_LIMIT; i++)
        add_time(&sum->bricks[i], part->bricks[i]);
    for (int i = 0; i < CATEGORY_LIMIT; i++)
        add_time(&sum->categories[i], part->categories[i]);
    add_time(&sum->all, part->all);
}
