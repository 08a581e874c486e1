/* What there is to say about one step. */
#ifndef TOOL_ANALYSIS_STEPS_WORDS_H
#define TOOL_ANALYSIS_STEPS_WORDS_H

#include "tool/model/steps/steps.h"

/* "[4,576]", or NULL if it is not known. */
const char *shape_words(struct dimensions shape);

/* Its text, tokens, logits or kernel; NULL if it has none. Unless `in_full`, long ones are cut. */
const char *details_words(const struct trace *trace, const struct listed_step *step, bool in_full);

/* That, with its shapes and statistics. */
const char *step_words(const struct trace *trace, const struct listed_step *step, bool in_full);

/* "ok", "error", "warning", "unfinished", "not finite" (after an earlier error) or "not captured".
 * A step fails with what it holds, and
 * `*failed` is then the one with the fault. */
const char *step_status(const struct step_list *pass, size_t index,
                        const struct listed_step **failed);

/* "norm 1.20 ms (61) · …" */
const char *times_words(const struct brick_time *times, const char *const *names, size_t count);

#endif
