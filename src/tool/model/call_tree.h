/* The functions of sampled call stacks, each under its caller. */
#ifndef TOOL_MODEL_CALL_TREE_H
#define TOOL_MODEL_CALL_TREE_H

#include "core/format/events.h"
#include "tool/base/map.h"

enum {
    MOST_STACK_FRAMES = 1 << 17 /* that a file has defined at one time */
};

/* The outermost function of a stack that could not be unwound to its end. */
#define UNKNOWN_CALLERS "(callers unknown)"

struct sampled_function {
    const char *name;
    const char *library;
};

/* Frame 0 is above the outermost ones, and has function 0, which is none. */
struct sampled_frame {
    uint32_t caller; /* before it in the list */
    uint32_t function;
};

struct call_tree {
    VECTOR(struct sampled_function) functions;
    VECTOR(struct sampled_frame) frames;

    VECTOR(uint32_t) numbered; /* the frames by their number in the file */
    struct map function_keys;
    struct map frame_keys;
    size_t name_bytes;
    string_builder key;
};

/* For a zeroed one. */
void call_tree_begin(struct call_tree *tree);

void call_tree_define(struct call_tree *tree, const struct stack_frame_event *event);

/* By its number in the file. One that was not defined is "(unknown code)". */
uint32_t call_tree_frame(struct call_tree *tree, uint64_t number);

#endif
