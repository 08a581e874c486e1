/* Tells which step and which building block a graph's node belongs to, by its op and weight. */
#ifndef TOOL_DIALECT_BRICKS_H
#define TOOL_DIALECT_BRICKS_H

#include "core/format/steps.h"

enum brick {
    BRICK_NORM,
    BRICK_QKV,
    BRICK_ROPE,
    BRICK_ATTENTION,
    BRICK_PROJECTIONS,
    BRICK_ACTIVATION,
    BRICK_FFN, /* one that is not divided into operations */
    BRICK_LM_HEAD,
    BRICK_OTHER,
    BRICK_LIMIT
};

enum category {
    CATEGORY_NORM,
    CATEGORY_ATTENTION,
    CATEGORY_FFN,
    CATEGORY_OTHER,
    CATEGORY_LIMIT
};

extern const char *const brick_names[BRICK_LIMIT];
extern const char *const category_names[CATEGORY_LIMIT];

struct brick_time {
    uint64_t count;
    uint64_t ns;
};

struct brick_profile {
    struct brick_time bricks[BRICK_LIMIT];
    struct brick_time categories[CATEGORY_LIMIT];
    struct brick_time all;
};

/* What a node says of itself. */
struct node_class {
    enum step step; /* STEP_NONE if it goes with the node before */
    enum brick brick;
    enum step only_in; /* if set, in any other step it is BRICK_OTHER */
};

/* `weight` is without its layer. */
struct node_class classify(const char *op, const char *weight);

/* `step` is the one that the node turned out to be in. */
void profile_add(struct brick_profile *profile, struct node_class class, enum step step,
                 uint64_t ns);
void profile_merge(struct brick_profile *sum, const struct brick_profile *part);

#endif
