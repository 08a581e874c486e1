/* Finds the rows of two runs that hold the same thing.
 *
 * A token's row goes by its tensor, request and position. Any other goes by its tensor, its index
 * and its pass: a pass with the same tokens, or for one without any, the same in order. */
#ifndef TOOL_DIFF_LINE_UP_H
#define TOOL_DIFF_LINE_UP_H

#include "tool/diff/pairing.h"

/* Where a row lies, in terms that hold for both runs. It has no padding. */
struct row_address {
    uint64_t kind; /* enum address_kind */
    uint64_t first;
    uint64_t last;
};

enum address_kind {
    AT_TOKEN,      /* `first` is the request's place among the matches, and `last` the position */
    IN_TOKEN_PASS, /* they are the first and the last token of the pass */
    IN_OTHER_PASS  /* `first` counts the earlier such passes that have this tensor */
};

struct lined_up {
    const struct row *a;
    const struct row *b; /* NULL if B has none */
    struct row_address address;
};

typedef VECTOR(struct lined_up) lined_up_rows;

/* A's rows from before the tokens part, by tensor and then by address. */
lined_up_rows line_up(const struct run *a, const struct run *b, const matches *requests);

#endif
