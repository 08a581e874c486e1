/* The files of a model. */
#ifndef CORE_MODEL_PARTS_H
#define CORE_MODEL_PARTS_H

#include <limits.h>
#include <stdbool.h>

/* A large model comes in parts: NAME-00001-of-00003.gguf. False if there is no part of this
 * number, from 1. */
bool model_file_part(const char *path, int number, char part[PATH_MAX]);

#endif
