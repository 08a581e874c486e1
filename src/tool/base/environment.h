/* The environment that the program is started with. */
#ifndef TOOL_BASE_ENVIRONMENT_H
#define TOOL_BASE_ENVIRONMENT_H

#include "tool/base/vector.h"

/* NAME=VALUE strings, and then NULL. */
typedef VECTOR(char *) environment;

environment environment_inherit(void);
void environment_set(environment *variables, const char *name, const char *value);

/* Empty if it is not set. */
const char *environment_get(environment *variables, const char *name);

/* Adds to a list with colons between, at its end or its start. */
void environment_append(environment *variables, const char *name, const char *item, bool is_first);

/* Adds a library after those that the user preloads, or before them. */
void environment_preload(environment *variables, const char *path, bool is_first);

#endif
