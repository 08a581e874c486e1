/* Reads the values that a group is given, and those that it stores. */
#ifndef TOOL_VERIFY_OPERANDS_H
#define TOOL_VERIFY_OPERANDS_H

#include "tool/verify/pages.h"

/* `count` values along the innermost axis, from the one `at` these indexes on. */
struct cells {
    int64_t at[VERIFY_DIMENSIONS];
    int64_t count;
};

struct byte_range {
    size_t owner; /* a tensor's index */
    uint64_t offset;
    uint64_t size;
};

typedef VECTOR(struct byte_range) byte_ranges;

struct operands {
    const struct graph *graph;
    struct group group;
    bool has_run;
    struct pages inputs;
    struct pages outputs;
    byte_ranges *read;   /* if not NULL, gets the ranges of the inputs that are read */
    const char *problem; /* why some values could not be had, for the caller to clear */
};

bool overwrites_an_input(const struct graph *graph, struct group group);

bool cells_fit(const struct tensor *tensor, struct cells cells);

/* In bytes, from the start of its owner. */
uint64_t offset_of(const struct tensor *tensor, const int64_t at[VERIFY_DIMENSIONS]);

/* An input as it was before the group ran, and a node of the group as it is after. What cannot be
 * had is 0, and a `problem`. */
void stored_values(struct operands *operands, const struct tensor *tensor, struct cells cells,
                   float *out);
int64_t stored_index(struct operands *operands, const struct tensor *tensor, int64_t column,
                     int64_t row, int64_t plane);

bool input_bytes(struct operands *operands, struct byte_range range, void *out);

/* Memory that is released when its variable goes out of scope. */
static inline void release_variable(void *variable)
{
    void *memory = NULL;
    memcpy(&memory, variable, sizeof memory);
    release(memory);
}

#define SCOPED __attribute__((cleanup(release_variable)))

#endif
