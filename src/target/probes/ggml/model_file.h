/* Under --tensors: a GGUF file's metadata, and a hash of each weight as the file holds it. */
#ifndef TARGET_PROBES_GGML_MODEL_FILE_H
#define TARGET_PROBES_GGML_MODEL_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* A large model comes in parts: NAME-00001-of-00003.gguf. False if there is no part of this
 * number, from 1. */
bool model_file_part(const char *path, int number, char part[PATH_MAX]);

/* `neighbour` is a function of a library that links ggml, whose reader is used. Only for a file
 * that has been loaded, since that reader complains aloud. */
void model_file_describe(const void *neighbour, const char *path, uint32_t model);

#endif
