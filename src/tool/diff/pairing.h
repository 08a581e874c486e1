/* Which of two runs' models and requests are compared with each other. */
#ifndef TOOL_DIFF_PAIRING_H
#define TOOL_DIFF_PAIRING_H

#include "tool/diff/run.h"

/* One is NULL for a model that has no partner. Both are, if the runs are compared as wholes. */
struct model_pair {
    const struct model *a;
    const struct model *b;
};

typedef VECTOR(struct model_pair) model_pairs;

/* Those of one name, and then the rest of one role in order. Models that feed others come first. */
model_pairs pair_models(const struct run *a, const struct run *b);

/* Two requests that are compared, up to where their tokens part. */
struct match {
    size_t a;
    size_t b;
    uint64_t end; /* the first position whose token differs; UINT64_MAX for none */
    bool prompts_differ;
};

typedef VECTOR(struct match) matches;

/* Within a model and a rank: those with equal prompts, and then the rest in order. */
matches match_requests(const struct run *a, const struct run *b);

/* UNKNOWN if the trace does not say. */
int64_t token_fed_at(const struct request_tokens *request, uint64_t position);

/* Where the prompts that their encoders read first differ, or UNKNOWN. An encoder reads both ways,
 * so nothing of two such requests is compared. */
int64_t encoded_difference(const struct request_tokens *a, const struct request_tokens *b);

#endif
