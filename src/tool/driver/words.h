/* A command line as a user types it, and the words that a program is started with. */
#ifndef TOOL_DRIVER_WORDS_H
#define TOOL_DRIVER_WORDS_H

#include "tool/base/vector.h"

/* Followed by NULL, which is not counted. */
typedef VECTOR(const char *) words;

/* Adds those of a list that NULL ends. */
void words_extend(words *list, const char *const *more);
#define words_add(list, ...) words_extend(list, (const char *[]){__VA_ARGS__, NULL})

/* Undoes quotes and backslashes as a shell would, and expands nothing. Returns false if a quote is
 * left open or there is no word. */
bool words_split(const char *line, words *list);

/* Whether a shell would do more with the line than that. */
bool needs_shell(const char *line);

words words_for_shell(const char *line);

/* As a shell would split the line, with ~, variables and patterns. Fails if it would do more. */
words words_expand(const char *line);

/* What goes in front of a command to record it, with these flags. Removes an earlier trace. */
words words_for_recording(const char *trace, const char *const *flags);

/* The line, with its secrets masked. */
const char *line_to_show(const char *line);

#endif
