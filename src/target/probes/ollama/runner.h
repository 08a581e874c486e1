/* Follows the requests of `ollama runner` through the graphs that it gives the CPU.
 *
 * That program has llama.cpp and ggml's scheduler linked in and stripped, or else computes with an
 * engine in Go. Only ggml's backends are shared libraries. */
#ifndef TARGET_PROBES_OLLAMA_RUNNER_H
#define TARGET_PROBES_OLLAMA_RUNNER_H

#include "target/probes/ggml/ggml.h"

/* `real` is the function that computes it. Returns whether a pass has begun, which the next ends.
 */
bool ollama_begin_graph(const void *real, struct ggml_graph *graph);
void ollama_end_graph(int status);

#endif
