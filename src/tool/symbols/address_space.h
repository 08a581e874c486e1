/* The code that a process has mapped, by which its copied stacks are unwound. */
#ifndef TOOL_SYMBOLS_ADDRESS_SPACE_H
#define TOOL_SYMBOLS_ADDRESS_SPACE_H

#include "tool/symbols/python_map.h"

enum {
    DEEPEST_CALL_STACK = 512
};

struct code_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    struct code_file *file; /* NULL for code that the program generated */
};

/* Set the first two, and zero the rest. */
struct address_space {
    struct code_files *files;
    pid_t pid;
    VECTOR(struct code_mapping) mappings; /* by address, and none overlap */
    struct python_map python;
};

struct call_stack {
    size_t depth;
    bool is_whole; /* else the callers of its last function are not known */
    const struct code_function *functions[DEEPEST_CALL_STACK]; /* the innermost first */
};

/* In place of whatever was there. */
void address_space_map(struct address_space *space, uint64_t start, uint64_t size, uint64_t offset,
                       const char *path);

/* For a forked child, into an empty one. */
void address_space_copy(struct address_space *space, const struct address_space *parent);

/* Empties it, and releases its memory. */
void address_space_clear(struct address_space *space);

/* Says of a function that its callers are of no interest. */
struct unwinding_end {
    bool (*is_at)(void *state, const struct code_function *function); /* may be NULL */
    void *state;
};

/* Gives at least one function. */
void address_space_unwind(struct address_space *space, const struct sampled_stack *sample,
                          struct unwinding_end end, struct call_stack *stack);

#endif
