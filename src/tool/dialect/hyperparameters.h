/* The constants of a model that ports get wrong, under GGUF's names, and the ops that take them. */
#ifndef TOOL_DIALECT_HYPERPARAMETERS_H
#define TOOL_DIALECT_HYPERPARAMETERS_H

#include "core/common.h"

#define KEY_OF_ATTENTION_SCALE "attention.scale"
#define KEY_OF_EXPERTS_USED "expert_used_count"
#define KEYS_OF_ROPE_SCALING "rope.scaling."
#define KEY_OF_WINDOW "attention.sliding_window"

/* One of ggml's nodes. */
struct op_call {
    const char *op;
    const char *parameters; /* in words */
    bool has_weight;
};

struct hyperparameter {
    const char *key;      /* without the architecture in front; NULL ends the list */
    const char *shows_in; /* a pattern for the ops and steps whose output it changes */
    /* Its value in a node, or NULL if that does not tell. The function is NULL if none does. */
    const char *(*given_to)(const struct op_call *call);
};

extern const struct hyperparameter hyperparameters[];

bool hyperparameter_shows_in(const struct hyperparameter *which, const char *op);

#endif
