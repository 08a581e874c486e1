/* The environment variables that make a backend compute in another way. */
#ifndef TOOL_REPLAY_SWITCHES_H
#define TOOL_REPLAY_SWITCHES_H

#include "tool/base/vector.h"

typedef VECTOR(const char *) switches;

/* Those that a backend's library has and that are not set already, as NAME=VALUE, sorted. */
switches switches_in(const char *library);

#endif
