/* The command line. */
#ifndef ENGINE_OPTIONS_H
#define ENGINE_OPTIONS_H

#include "sampler.h"

struct options {
    const char *model;
    const char *prompt;
    const char *trace; /* or NULL */
    size_t tokens;
    struct sampler sampler;
};

struct options options_parse(int count, char **words);

#endif
