/* What can be seen to be wrong with an inference, while it runs. Each records what it finds. */
#ifndef TARGET_RECORDER_ENGINE_CHECKS_H
#define TARGET_RECORDER_ENGINE_CHECKS_H

#include "core/format/faults.h"
#include "target/recorder/engine/engine.h"

/* `detail` and `cause` may be NULL. */
void fault_raise(const struct whereabouts *at, enum fault fault, const char *message,
                 const char *detail, const char *cause);

/* Returns what checks_resume_pass() needs, if it lies inside another. */
uint8_t checks_begin_pass(void);
void checks_resume_pass(uint8_t outer);

/* At the token that is sampled from it. */
void checks_end_pass(sonde_request *request);

void check_values(const struct whereabouts *at, enum tensor_of of, const sonde_tensor_stats *stats,
                  bool input_is_finite);
void check_shape(const struct whereabouts *at, enum tensor_of of, struct list shape);
void check_layer(const struct whereabouts *at);
void check_flatness(const struct whereabouts *at, const sonde_tensor_stats *logits);

void check_tokens(const struct whereabouts *at, const int32_t *tokens, size_t count);

/* Of tokens that may begin a prompt, and of those that do. */
void check_single_bos(const struct whereabouts *at, const int32_t *tokens, size_t count);
void check_beginning(const struct whereabouts *at, const int32_t *tokens, size_t count);

void check_repeats(const struct whereabouts *at);
void check_text(const struct whereabouts *at, int32_t token, struct text text);

#endif
