/* The environment that the program is started with. */
#ifndef TOOL_COLLECT_ENVIRONMENT_H
#define TOOL_COLLECT_ENVIRONMENT_H

#include "tool/base/vector.h"

/* NAME=VALUE strings, and then NULL. */
typedef VECTOR(char *) environment;

environment environment_inherit(void);
void environment_set(environment *variables, const char *name, const char *value);

/* Adds a library after those that the user preloads, or before them. */
void environment_preload(environment *variables, const char *path, bool is_first);

#endif
