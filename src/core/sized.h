/* Structs that begin with their size, from a program that may know more or fewer members. */
#ifndef CORE_SIZED_H
#define CORE_SIZED_H

#include <sonde/base.h>

#include "core/common.h"

/* A larger size is taken for one that was never set, and nothing after it is read. */
enum {
    LARGEST_SIZED = 4096
};

#define SIZED_REFUSAL "A %s was refused: it sets members that Sonde " SONDE_VERSION " does not know"
#define SIZED_ADVICE "Zero the struct and set .size to its sizeof, or use a newer Sonde."

/* Members that `from` lacks become 0. If it has more than `size` bytes, the rest must be 0: else it
 * asks for something unknown, all of `to` is 0, and the result is false. So a member that is added
 * must lie past the struct's former size, and never in the padding at its end. */
__attribute__((warn_unused_result)) static inline bool copy_sized(void *to, size_t size,
                                                                  const void *from)
{
    size_t given = from ? *(const size_t *)from : 0;
    memset(to, 0, size);
    for (size_t at = size; UNLIKELY(at < given); at++) {
        if (given > LARGEST_SIZED || ((const char *)from)[at])
            return false;
    }
    if (from)
        memcpy(to, from, MIN(size, given));
    return true;
}

#endif
