/* A word that must be one of several. */
#ifndef TOOL_BASE_CHOICE_H
#define TOOL_BASE_CHOICE_H

#include <stddef.h>

/* The place of `word` in `choices`, which NULL ends. Fails with a suggestion if it has none. */
size_t choose(const char *what, const char *word, const char *const *choices);

/* What that would fail with, or NULL. */
const char *choice_problem(const char *what, const char *word, const char *const *choices);

/* The choice that `word` is most likely a slip for, or NULL. */
const char *closest_choice(const char *word, const char *const *choices);

#endif
