/* A job on a thread of its own, which hands batches of bytes to the job that started it.
 *
 * Each job keeps to its own memory. If the producer fails, the consumer fails with its message
 * after the batches that came before. If the consumer ends first, it stops the producer and waits
 * for it. */
#ifndef TOOL_BASE_PRODUCER_H
#define TOOL_BASE_PRODUCER_H

#include "tool/base/vector.h"

struct producer;

/* For the consumer. What `work` writes to `context` may be read after the last batch. */
struct producer *producer_start(void (*work)(struct producer *producer, void *context),
                                void *context);

/* Valid until the next call; empty at the end. */
struct text producer_next(struct producer *producer);

/* For `work`: the batch to add to, until producer_may_send(). */
string_builder *producer_batch(struct producer *producer);

/* Says that the batch could end here. The last one is sent when `work` returns. */
void producer_may_send(struct producer *producer);

#endif
