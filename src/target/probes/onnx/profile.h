/* Reads the profile that ONNX Runtime writes of one run.
 *
 * It looks like JSON, but older versions do not escape names. So it is read by the exact words
 * that onnxruntime/core/common/profiler.cc puts around each field. */
#ifndef TARGET_PROBES_ONNX_PROFILE_H
#define TARGET_PROBES_ONNX_PROFILE_H

#include "core/format/events.h"

enum {
    MOST_RANK = 8,
    MOST_OPERANDS = 16 /* of a node's inputs, and of its outputs */
};

/* One node's run. Texts point into the profile. */
struct timed_node {
    int64_t start_us; /* since the run began */
    int64_t end_us;
    int64_t thread;
    struct text name;
    const char *arguments; /* up to the end of their line */
    size_t size;
};

struct profile {
    char *text;
    struct timed_node *nodes; /* by their starts, and one that holds others before those */
    size_t count;
    int64_t end_us; /* of the run */
};

/* False if the file holds no whole profile, or memory is short. Free it in either case. */
bool profile_read(struct profile *profile, int file);
void profile_free(struct profile *profile);

struct operand {
    const char *type; /* "f32", or "" if it is not known */
    int64_t bits;     /* of a value, or UNKNOWN */
    bool is_integer;
    size_t rank;
    int64_t sizes[MOST_RANK]; /* outermost first; the last holds any further ones too */
    int64_t elements;
};

struct operands {
    struct operand items[MOST_OPERANDS];
    size_t count;
};

/* A weight that the node has packed for itself is in neither `inputs` nor their bytes. */
struct node_facts {
    struct text op;
    struct text provider; /* without "ExecutionProvider" */
    struct operands inputs;
    struct operands outputs;
    int64_t activation_bytes; /* these three may be UNKNOWN */
    int64_t constant_bytes;
    int64_t output_bytes;
};

void node_facts_read(struct node_facts *facts, const struct timed_node *node);

#endif
