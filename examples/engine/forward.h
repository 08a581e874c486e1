/* Runs the model over the tokens of one sequence. */
#ifndef ENGINE_FORWARD_H
#define ENGINE_FORWARD_H

#include "model.h"

struct sequence {
    const struct model *model;
    sonde_request *request;
    size_t length;
    size_t capacity;
    float *keys; /* by layer, and then by position */
    float *values;
    float *logits; /* for the token that comes next */
};

struct sequence sequence_new(const struct model *model, sonde_request *request, size_t capacity);
void sequence_free(struct sequence *sequence);

/* Appends one token or more in one pass, and sets the logits. False if they do not fit. */
bool forward(struct sequence *sequence, const int32_t *tokens, size_t count);

#endif
