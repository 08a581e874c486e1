/* Reads a model's constants from the parameters of its ops. docs/ports.md lists them. */
#include "tool/dialect/hyperparameters.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "tool/base/job.h"

static bool matches(const char *pattern, const char *op)
{
    return fnmatch(pattern, op, FNM_EXTMATCH) == 0;
}

/* A trace leaves out the zeros that an op's parameters end with. */
static double parameter(const struct op_call *call, const char *name)
{
    const char *wanted = format(" %s=", name);
    const char *at = strstr(format(" %s", call->parameters), wanted);
    return at ? strtod(at + strlen(wanted), NULL) : 0;
}

static const char *parameter_of(const char *ops, const struct op_call *call, const char *name)
{
    return matches(ops, call->op) ? format("%.7g", parameter(call, name)) : NULL;
}

static const char *rope_base(const struct op_call *call)
{
    return parameter_of("ROPE", call, "freq_base");
}

/* A weight has a factor for each frequency, which can stand for any scaling and any width. */
static bool is_plain_rope(const struct op_call *call)
{
    return matches("ROPE", call->op) && !call->has_weight;
}

static const char *rope_width(const struct op_call *call)
{
    return is_plain_rope(call) ? parameter_of("ROPE", call, "n_dims") : NULL;
}

static const char *rope_scaling(const struct op_call *call)
{
    return !is_plain_rope(call)                 ? NULL
           : parameter(call, "ext_factor") != 0 ? "yarn"
           : parameter(call, "freq_scale") != 1 ? "linear"
                                                : "none";
}

static const char *rope_factor(const struct op_call *call)
{
    return is_plain_rope(call) ? format("%.7g", 1 / parameter(call, "freq_scale")) : NULL;
}

static const char *yarn_context(const struct op_call *call)
{
    return is_plain_rope(call) && parameter(call, "ext_factor") != 0
               ? parameter_of("ROPE", call, "n_ctx_orig")
               : NULL;
}

static const char *rms_epsilon(const struct op_call *call)
{
    return parameter_of("RMS_NORM?(+MUL)", call, "eps");
}

static const char *epsilon(const struct op_call *call)
{
    return parameter_of("NORM", call, "eps");
}

/* Attention gets a scale of 1 where the graph has scaled Q before it, and so does a router. */
static const char *attention_scale(const struct op_call *call)
{
    return parameter(call, "scale") != 1 ? parameter_of("@(FLASH_ATTN_EXT|SOFT_MAX)", call, "scale")
                                         : NULL;
}

static const char *soft_cap(const struct op_call *call)
{
    return parameter_of("FLASH_ATTN_EXT", call, "logit_softcap");
}

/* An engine's step of attention has RoPE inside it. */
static const char IN_ROPE[] = "@(*ROPE*|ATTENTION)";
static const char IN_ATTENTION[] = "@(FLASH_ATTN_EXT|SOFT_MAX|SDPA|ATTENTION)";
static const char IN_HEADS[] = "@(*ROPE*|FLASH_ATTN_EXT|SOFT_MAX|SDPA|ATTENTION)";

const struct hyperparameter hyperparameters[] = {
    {"rope.freq_base", IN_ROPE, rope_base},
    {"rope.dimension_count", IN_ROPE, rope_width},
    {"rope.scaling.type", IN_ROPE, rope_scaling},
    {"rope.scaling.factor", IN_ROPE, rope_factor},
    {"rope.scaling.original_context_length", IN_ROPE, yarn_context},
    {"attention.layer_norm_rms_epsilon", "*NORM*", rms_epsilon},
    {"attention.layer_norm_epsilon", "*NORM*", epsilon},
    {KEY_OF_ATTENTION_SCALE, IN_ATTENTION, attention_scale},
    {"attn_logit_softcapping", IN_ATTENTION, soft_cap},
    {KEY_OF_WINDOW, IN_ATTENTION},
    {"attention.head_count", IN_HEADS},
    {"attention.head_count_kv", IN_HEADS},
    {KEY_OF_EXPERTS_USED, "@(MUL_MAT_ID|FFN)"},
    {"embedding_scale", "SCALE"},
    {"residual_scale", "SCALE"},
    {"logit_scale", "SCALE"},
    {0},
};

bool hyperparameter_shows_in(const struct hyperparameter *which, const char *op)
{
    return matches(which->shows_in, op);
}
