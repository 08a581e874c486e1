/* The steps of one pass, in order. */
#ifndef TOOL_MODEL_STEPS_LIST_H
#define TOOL_MODEL_STEPS_LIST_H

#include "tool/dialect/bricks.h"
#include "tool/model/trace.h"

enum {
    TOP_LIMIT = 5
};

struct dimensions {
    size_t rank; /* 0 if they are not known */
    int64_t sizes[SONDE_MAX_RANK];
};

struct step_tensor {
    struct dimensions shape;
    struct tensor_event stats; /* its count is 0 if it was not captured */
};

/* What some kinds of step add. */
struct step_details {
    bool has_text; /* TOKENIZE and DECODE */
    string_builder text;
    int64_t token_count; /* TOKENIZE, SAMPLE and DECODE; UNKNOWN before the step has its result */
    VECTOR(int64_t) tokens;

    bool has_top; /* LM_HEAD and SAMPLE */
    size_t top_count;
    int64_t top_tokens[TOP_LIMIT];
    float top_values[TOP_LIMIT];
    double temperature;
    int64_t top_k;

    uint32_t kernel; /* a name; 0 for none */
    struct dimensions grid;
    struct dimensions block;
    uint64_t shared_bytes;
    string_builder strategy;
};

struct listed_step {
    enum step step; /* STEP_NONE for one that only holds faults */
    int64_t layer;
    int64_t request; /* UNKNOWN if several share it */
    int64_t iteration;
    size_t depth; /* its parent is the last before it that is less deep */
    bool is_unfinished;
    bool is_left_out; /* by a filter */
    uint64_t start;
    int64_t duration; /* or UNKNOWN */
    struct step_tensor input;
    struct step_tensor output;
    struct step_details *details; /* NULL if it has none */
    VECTOR(struct fault_event) faults;
};

struct step_list {
    struct place place;
    uint64_t start;
    VECTOR(struct batch_part) parts;
    VECTOR(struct listed_step) steps;
    struct brick_profile profile;
    step_set left_out;
    bool has_failed;

    /* The builder's own. */
    size_t holders;
    bool is_unwanted;
    VECTOR(struct fault_event) loose_faults;
};

/* The index after the step and all that it holds. */
size_t step_extent(const struct step_list *pass, size_t index);

/* The first error, else the first warning, else NULL. */
const struct fault_event *worst_fault(const struct listed_step *step);

#endif
