/* Some pieces of a tensor's bytes. */
#ifndef TOOL_VERIFY_STORED_H
#define TOOL_VERIFY_STORED_H

#include "tool/base/vector.h"

struct piece {
    uint64_t offset; /* in the tensor */
    uint64_t size;
    size_t at; /* in `bytes` */
};

/* What it lacks reads as zeros. */
struct stored {
    VECTOR(struct piece) pieces;
    VECTOR(char) bytes;
};

/* Where to put these bytes, of which there must be some, until the next call. Pieces may come in
 * any order, and overlap. */
void *stored_add(struct stored *stored, uint64_t offset, uint64_t size);

/* Sorts and joins the pieces, and lays their bytes end to end. What follows needs this. */
void stored_finish(struct stored *stored);

bool stored_has_any(const struct stored *stored, uint64_t offset, uint64_t size);
void stored_read(const struct stored *stored, uint64_t offset, uint64_t size, void *out);

#endif
