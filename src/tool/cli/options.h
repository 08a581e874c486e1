/* Command lines: parsed from a table, which also makes the help and the suggestions. */
#ifndef TOOL_CLI_OPTIONS_H
#define TOOL_CLI_OPTIONS_H

#include "tool/base/choice.h"
#include "tool/base/vector.h"

enum {
    STATUS_FINE = 0,
    STATUS_FINDINGS = 1,
    STATUS_BAD_INPUT = 2,
    STATUS_INCOMPARABLE = 3
};

struct named_value {
    const char *name;
    const char *about; /* or NULL */
};

typedef VECTOR(struct named_value) named_values;

struct option {
    const char *name;  /* NULL ends the list */
    char letter;       /* or 0 */
    const char *value; /* what to call its value, or its two; NULL if it takes none */
    const char *help;
    named_values (*values)(void); /* if it takes one of some words */
};

static inline named_values values_of(const struct option *option)
{
    return option->values ? option->values() : (named_values){0};
}

/* NULL ends the names. */
named_values values_named(const char *const *names);

typedef VECTOR(const char *) option_list;

struct arguments {
    const struct command *command;
    option_list *values;     /* by option: all that it was given, with "" for a flag */
    VECTOR(char *) operands; /* followed by NULL */
    int failure_status;      /* to exit with if the job fails; a command may change it */
};

struct command {
    const char *name;
    const char *about;   /* one line, without a full stop */
    const char *details; /* a paragraph on its operands, exit status and manual page */
    const char *usage;
    const struct option *options;
    bool takes_command; /* options then end at the first operand */
    const char *examples;
    int (*run)(struct arguments *arguments);
};

/* Returns false after printing the help, if that was asked for. */
bool parse_arguments(struct arguments *arguments, char **words);

/* By long name. The first gives the last value, or NULL. */
const char *option_value(const struct arguments *arguments, const char *name);
const option_list *option_values(const struct arguments *arguments, const char *name);

/* The same, split at commas. */
option_list option_items(const struct arguments *arguments, const char *name);

/* Fails if one of these, which NULL ends, was given: it does not apply to `what`. */
void refuse_options(const struct arguments *arguments, const char *const *names, const char *what);

/* The one operand, or `usual` if there is none. */
const char *single_operand(const struct arguments *arguments, const char *usual);

#endif
