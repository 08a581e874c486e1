/* Names the weights of a mapped file that came in from the disk during a batch. */
#ifndef TARGET_PROBES_GGML_PAGING_H
#define TARGET_PROBES_GGML_PAGING_H

#include "target/probes/ggml/ggml.h"

/* A buffer over the program's own memory, which for llama.cpp is the model's mapping. */
void paging_add_buffer(const struct ggml_buffer *buffer);
void paging_remove_buffer(const struct ggml_buffer *buffer);

/* Any tensor, as it is given its place. Those in such a buffer are kept. */
void paging_add_weight(const struct ggml_buffer *buffer, const struct ggml_tensor *tensor);

/* Around a batch, and outside its time. */
void paging_before_batch(void);
void paging_after_batch(void);

#endif
