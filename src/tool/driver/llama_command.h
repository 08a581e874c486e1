/* A command that runs one of llama.cpp's programs, and changes to it. dialect/llama_settings.h says
 * how a change is written. */
#ifndef TOOL_DRIVER_LLAMA_COMMAND_H
#define TOOL_DRIVER_LLAMA_COMMAND_H

#include "tool/base/environment.h"
#include "tool/dialect/llama_options.h"
#include "tool/driver/words.h"

struct llama_command {
    const llama_options *options;
    words variables; /* NAME=VALUE, or a NAME to unset: what `env` in front of it is told */
    words program;   /* with what starts it, such as taskset */
    words arguments;
};

/* Asks the program for its options. Fails unless they are llama.cpp's. */
struct llama_command llama_command_of(const words *given);

/* What the program prints when it is given this option alone. */
const char *llama_command_ask(const struct llama_command *command, const char *option);

static inline bool llama_command_has(const struct llama_command *command, const char *option)
{
    return llama_option_named(command->options, option);
}

/* The last that is given, or else its variable's. "" for an option that takes none, and NULL for
 * one that is not given. */
const char *llama_command_value(const struct llama_command *command, const char *option);

/* With the default, where none is given. -1 if that is no number. */
int64_t llama_command_number(const struct llama_command *command, const char *option);

/* Returns what the program could not take, or NULL. A change that does nothing leaves `command` as
 * it was. `done` gets what it did, as a user would type it, and may be NULL. */
const char *llama_command_change(struct llama_command *command, const words *change, words *done);

environment llama_command_environment(const struct llama_command *command);

/* To paste into a shell. */
words llama_command_words(const struct llama_command *command);

#endif
