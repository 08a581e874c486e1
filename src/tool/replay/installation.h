/* Finds the ggml to replay on. Only the user chooses it, and never a case. */
#ifndef TOOL_REPLAY_INSTALLATION_H
#define TOOL_REPLAY_INSTALLATION_H

/* For dlopen(). `wanted` is libggml, its folder, the folder above that, or a program that links it.
 * With NULL it is that of llama.cpp on the PATH, or else the system's. Sets `*problem` and returns
 * NULL if there is none. */
const char *ggml_library_of(const char *wanted, const char **problem);

#endif
