/* A case file holds one wrong op, to be replayed without the model. */
#ifndef TOOL_VERIFY_CASE_FILE_H
#define TOOL_VERIFY_CASE_FILE_H

#include "tool/verify/check.h"

struct wrong_op {
    const struct graph *graph;
    struct group group;
    struct check *check;
    struct verdict verdict;
    struct pattern pattern;
};

/* Fails if the file cannot be written. */
void case_write(const char *path, const struct wrong_op *wrong);

#endif
