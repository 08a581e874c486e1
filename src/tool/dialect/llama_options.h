/* The options of a llama.cpp program, as its own --help lists them. Builds differ in their
 * spellings, and in whether an option takes a value. */
#ifndef TOOL_DIALECT_LLAMA_OPTIONS_H
#define TOOL_DIALECT_LLAMA_OPTIONS_H

#include "tool/base/vector.h"

struct llama_option {
    VECTOR(const char *) spellings; /* with those that turn it off */
    const char *value;              /* "N" or "[on|off|auto]"; NULL if it takes none */
    const char *usual;              /* its default; these two may be NULL */
    const char *variable;
    bool is_sampling;
};

typedef VECTOR(struct llama_option) llama_options;

llama_options llama_options_in(const char *help);

/* NULL if there is none. As in llama.cpp, _ stands for -. What follows a = is left out. */
const struct llama_option *llama_option_named(const llama_options *options, const char *word);

/* The first line of a failed program's log that tells of an error, or NULL. Those after it tell of
 * what followed from that. */
const char *llama_first_error(const char *log);

#endif
