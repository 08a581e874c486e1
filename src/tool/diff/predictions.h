/* The samples of logits in a trace, and the text of the tokens around them. */
#ifndef TOOL_DIFF_PREDICTIONS_H
#define TOOL_DIFF_PREDICTIONS_H

#include "core/tensor/logit_sample.h"
#include "tool/model/trace.h"

/* What the model expected after one position. */
struct prediction {
    uint32_t position;
    uint64_t vocabulary;
    const struct logit_sample *sample; /* empty if the logits were not finite */
};

typedef VECTOR(struct prediction) prediction_list;

struct predictions {
    VECTOR(prediction_list) by_request; /* each by rising position */
    uint64_t count;
    uint64_t left_out; /* past the limit on memory */
    struct map tokens; /* a request and an id */
    VECTOR(struct text) texts;
};

struct predictions *predictions_begin(struct trace *trace);

prediction_list predictions_of(const struct predictions *predictions, size_t request);

/* NULL if the trace does not have it. */
const struct text *token_text_in(const struct predictions *predictions, size_t request,
                                 int64_t token);

#endif
