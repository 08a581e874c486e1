/* Matches a word against its choices, and guesses what a slip meant. */
#include "tool/base/choice.h"

#include <ctype.h>

#include "tool/base/vector.h"

/* Edits between two words, counting a swap of neighbours as one. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strlen(a) + 1;
    size_t columns = strlen(b) + 1;
    size_t *cost = allocate(rows, columns * sizeof *cost);
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < columns; j++) {
            size_t *here = &cost[i * columns + j];
            if (i == 0 || j == 0) {
                *here = i + j;
                continue;
            }
            const size_t *above = here - columns;
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            *here = MIN(MIN(above[0], here[-1]) + 1, above[-1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                *here = MIN(*here, (above - columns)[-2] + 1);
        }
    }
    return cost[rows * columns - 1];
}

const char *closest_choice(const char *word, const char *const *choices)
{
    const char *closest = NULL;
    size_t least = strlen(word) > 4 ? 3 : 2; /* more edits than this make another word */
    for (; *choices; choices++) {
        size_t distance = edit_distance(word, *choices);
        if (strlen(word) > 1 && (starts_with(*choices, word) || starts_with(word, *choices)))
            distance = MIN(distance, 1);
        if (distance < least) {
            least = distance;
            closest = *choices;
        }
    }
    return closest;
}

const char *choice_problem(const char *what, const char *word, const char *const *choices)
{
    string_builder all = {0};
    for (size_t i = 0; choices[i]; i++) {
        if (strcmp(choices[i], word) == 0)
            return NULL;
        append_format(&all, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    const char *closest = closest_choice(word, choices);
    return closest ? format("unknown %s '%s'; did you mean '%s'?", what, word, closest)
                   : format("unknown %s '%s'; choose %s", what, word, built(&all).bytes);
}

size_t choose(const char *what, const char *word, const char *const *choices)
{
    for (size_t i = 0; choices[i]; i++) {
        if (strcmp(choices[i], word) == 0)
            return i;
    }
    fail("%s", choice_problem(what, word, choices));
}
