/* The error of each row that two runs share. */
#ifndef TOOL_DIFF_ERRORS_H
#define TOOL_DIFF_ERRORS_H

#include "tool/diff/pairing.h"

struct pair {
    const struct row *a;
    const struct row *b;
    uint32_t place;  /* its request and position, or else its pass, numbered in order */
    bool is_excused; /* in its layer, it follows a choice of other experts */
    bool is_in_token_pass;
    float error; /* relative to A; infinite if only one side is finite */
    float size;  /* what the error is relative to */
    float gain;  /* the logarithm of B's size over A's */
};

/* One tensor, at all positions. */
struct shared_tensor {
    uint32_t key;
    const struct pair *pairs;
    size_t count;
    const struct graph_node *a;
    const struct graph_node *b;
    uint64_t turn;  /* of its graph, among the run's */
    bool has_gaps;  /* some rows differ, and have no sketch to say by how much */
    size_t counted; /* the pairs that are not excused; the rest is of those */
    double error;   /* the root of the mean square */
    double gain;    /* the mean */
    double gain_spread;
    const struct pair *worst;
};

/* The first row at which a router's choices differ. */
struct flip {
    const struct row *a; /* NULL for none */
    const struct row *b;
    size_t chosen; /* how many experts a token takes */
    uint64_t count;
};

/* A layer's output, of which some rows are excused. */
struct upset {
    const struct pair *pairs;
    size_t count;
    size_t tensors_before; /* with its own, if any of its rows are compared */
};

struct errors {
    VECTOR(struct pair) pairs;
    VECTOR(struct shared_tensor) tensors; /* in the order of A's graphs */
    VECTOR(struct upset) upsets;          /* in the same order */
    size_t places;
    size_t positions;       /* the places that are a token's */
    uint64_t rows_in_reach; /* of A's, those before the tokens part */
    uint64_t exact;         /* pairs with dumps on both sides */
    uint64_t sketched;      /* pairs with sketches on both sides */
    uint64_t unmeasured;    /* rows that differ, and have none */
    bool are_identical;
    struct flip flip;
};

struct errors *errors_between(const struct run *a, const struct run *b, const matches *requests);

/* The embedding, as a rule. NULL if no tensor with tokens is compared. */
const struct shared_tensor *first_with_tokens(const struct errors *errors);

/* Marks the places at which the tensor is judged. The result is for release(). */
bool *places_of(const struct errors *errors, const struct shared_tensor *tensor);

/* The root of the mean square over the rows at marked places. NaN if it has none there. */
double error_at(const struct shared_tensor *tensor, const bool *is_marked);

/* Between two sketches, or with `minus` the change from that pair's difference to this one's. */
double sketch_distance(const struct pair *pair, const struct pair *minus);

#endif
