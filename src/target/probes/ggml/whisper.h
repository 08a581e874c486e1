/* whisper.cpp's passes, which show only as the graphs that it computes. */
#ifndef TARGET_PROBES_GGML_WHISPER_H
#define TARGET_PROBES_GGML_WHISPER_H

#include "target/probes/ggml/ggml.h"

/* Whether this thread is transcribing. */
bool whisper_is_at_work(void);

/* Before a scheduler computes a graph; `real` is the function that will. If this returns true,
 * whisper_end_graph() must follow. */
bool whisper_begin_graph(const void *real, struct ggml_graph *graph);
void whisper_end_graph(int status);

/* Between those two. Its nodes have no names that would tell their layer. */
bool whisper_is_computing(void);
int64_t whisper_layer_of(const struct ggml_tensor *node, int64_t previous);

#endif
