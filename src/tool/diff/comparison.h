/* What the stages of a comparison share. Each adds its tables and findings to the result. */
#ifndef TOOL_DIFF_COMPARISON_H
#define TOOL_DIFF_COMPARISON_H

#include "tool/diff/jump.h"
#include "tool/diff/options.h"

struct comparison {
    const struct diff_options *options;
    const struct run *a;
    const struct run *b;
    matches matches;
    struct result *result;

    enum verdict verdict; /* so far */
    bool has_evidence;    /* some value or token has been compared */
    bool has_tensors;
    bool are_unrelated;            /* the models */
    bool tensors_pair_nowhere;     /* though both traces have some */
    bool has_divergence;           /* there is such a finding: what follows from it needs none */
    VECTOR(const char *) compared; /* in words */
    struct mismatches mismatches;
    const struct mismatch *named_mismatch; /* by the finding of a jump, or NULL */
};

static inline void worsen(struct comparison *comparison, enum verdict verdict)
{
    comparison->verdict = MAX(comparison->verdict, verdict);
}

static inline size_t rows_to_show(const struct comparison *comparison, size_t usual)
{
    return comparison->options->top ? comparison->options->top : usual;
}

/* The finding `divergence`, for the first; NULL for later ones. */
struct finding *add_divergence(struct comparison *comparison, const char *message,
                               const char *hint);

extern const char HINT_FOR_MISMATCH[];

/* "0.19", or "infinite". */
const char *error_words(double error);
/* Says which model, process and request a finding is of. `request` is A's, or NO_REQUEST. */
void add_request_evidence(const struct comparison *comparison, struct finding *finding,
                          size_t request);

/* Returns why the runs cannot be compared, or NULL. */
const char *models_differ(const struct comparison *comparison);

void compare_settings(struct comparison *comparison, const model_pairs *pairs);
void compare_weights(struct comparison *comparison);
void compare_configurations(struct comparison *comparison);
void report_other_mismatches(struct comparison *comparison);
void compare_prompts(struct comparison *comparison);
void compare_tensors(struct comparison *comparison, const struct run *baseline);
void report_jump(struct comparison *comparison, const struct errors *errors,
                 const struct jump *jump);
void add_error_tables(struct comparison *comparison, const struct errors *errors,
                      const struct shared_tensor *faulty);
/* Returns whether any weight or cache differs in type. */
bool rank_tensors(struct comparison *comparison, const struct errors *errors);
void compare_outputs(struct comparison *comparison);
/* Of the requests that are the model's own. Returns whether both runs have samples of logits. */
bool compare_quality(struct comparison *comparison, const matches *own);
void compare_times(struct comparison *comparison);

#endif
