/* The steps of an inference, by name. Their numbers are those of sonde/inference.h. */
#ifndef CORE_FORMAT_STEPS_H
#define CORE_FORMAT_STEPS_H

#include <sonde/inference.h>

#include "core/common.h"

#define STEPS_VARIABLE "SONDE_STEPS"

enum step {
    STEP_NONE,
    STEP_TOKENIZE = SONDE_STEP_TOKENIZE,
    STEP_EMBED = SONDE_STEP_EMBED,
    STEP_BLOCK = SONDE_STEP_TRANSFORMER_BLOCK,
    STEP_NORM = SONDE_STEP_LAYER_NORM,
    STEP_ATTENTION = SONDE_STEP_ATTENTION,
    STEP_FFN = SONDE_STEP_FFN,
    STEP_LM_HEAD = SONDE_STEP_LM_HEAD,
    STEP_SAMPLE = SONDE_STEP_SAMPLE,
    STEP_DETOKENIZE = SONDE_STEP_DETOKENIZE,
    STEP_KERNEL = SONDE_STEP_KERNEL_LAUNCH,
    STEP_BRICKS = SONDE_STEP_BRICK_PROFILE,
    STEP_LIMIT
};

/* A set of steps has a bit for each. */
typedef uint32_t step_set;

static inline bool steps_hold(step_set steps, enum step step)
{
    return steps >> step & 1;
}

/* STEP_NONE for a number that this version does not know. */
static inline enum step step_numbered(uint64_t number)
{
    return number < STEP_LIMIT ? (enum step)number : STEP_NONE;
}

/* "TRANSFORMER_BLOCK" */
const char *step_name(enum step step);

enum {
    STEPS_PROBLEM_SIZE = 256
};

/* Reads a filter such as "attn, MLP" as the steps that it leaves out. NULL or an empty one leaves
 * out none. Returns false, with a message in `problem`, for a name that is not known. */
bool steps_parse(const char *filter, step_set *left_out, char problem[STEPS_PROBLEM_SIZE]);

#endif
