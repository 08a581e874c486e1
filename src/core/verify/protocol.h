/* What a program and its verifier say to each other under `sonde record --verify`.
 *
 * Each of ggml's schedulers connects to a stream socket, and sends the session's secret. Then, for
 * each graph that it is about to compute:
 *
 *     program                             verifier
 *     verify_graph, its tensors  ->
 *                                <-       verify_command, any number of times
 *     the answer, if it has one  ->
 *                                <-       VERIFY_FINISH
 *
 * The program stands still while it waits for a command. It decides nothing and computes nothing.
 */
#ifndef CORE_VERIFY_PROTOCOL_H
#define CORE_VERIFY_PROTOCOL_H

#include <limits.h>

#include "core/ring/local_socket.h"
#include "core/ring/session.h"

#define VERIFY_SERVICE "-verify"

enum {
    VERIFY_DIMENSIONS = 4,
    VERIFY_SOURCES = 10,
    VERIFY_PARAMETERS = 16,
    VERIFY_MAX_TENSORS = 1 << 18,
    VERIFY_MAX_BYTES = 1 << 20, /* of one command or answer */
    NO_TENSOR = -1
};

enum tensor_flag {
    TENSOR_COMPUTED = 1, /* a backend does work for it */
    TENSOR_VIEW = 2,     /* it only gives its first source another shape */
    TENSOR_WEIGHT = 4,
    TENSOR_READABLE = 8,  /* its memory has the layout of its type, and can be fetched */
    TENSOR_OUTPUT = 16,   /* the program reads it */
    TENSOR_DECODABLE = 32 /* by ggml */
};

/* A ggml tensor, with names in place of the numbers that differ between builds. */
struct tensor {
    char name[64];
    char op[32]; /* as ggml_op_desc() has it: SILU, not UNARY */
    char type[16];
    char backend[32];                 /* of a weight, the name of its buffer */
    int64_t shape[VERIFY_DIMENSIONS]; /* innermost first */
    uint64_t strides[VERIFY_DIMENSIONS];
    int32_t parameters[VERIFY_PARAMETERS];
    int32_t sources[VERIFY_SOURCES]; /* indexes, or NO_TENSOR */
    int32_t viewed;                  /* the tensor that owns its memory, or NO_TENSOR for itself */
    uint32_t flags;
    uint64_t view_offset;
    uint64_t buffer; /* these two only tell what overlaps */
    uint64_t address;
    uint64_t type_number;
    uint32_t block_length; /* in values */
    uint32_t block_size;   /* in bytes */
};

/* In bytes, from its first value to the end of its last. */
uint64_t tensor_size(const struct tensor *tensor);

struct verify_graph {
    uint32_t tensor_count; /* that follow; 0 if they are those of the graph before */
    uint32_t node_count;   /* the first of them, in the order in which they run */
    uint64_t loaded_unix_ns;
    char model_path[PATH_MAX]; /* empty if it is not known */
};

enum verify_request {
    VERIFY_RUN_BEFORE,  /* answers with a byte: 1, or 0 if the graph has ended early */
    VERIFY_RUN_THROUGH, /* the same */
    VERIFY_READ,        /* answers with `size` bytes of a tensor that owns its memory */
    VERIFY_SCAN,        /* answers with the index of its largest f32, in 64 bits. NaN is largest. */
    VERIFY_DECODE,      /* `size` bytes of its type follow. Answers with them as floats. */
    VERIFY_RECORD,      /* `size` bytes of an event follow, whose kind is `offset` */
    VERIFY_FINISH
};

struct verify_command {
    uint32_t request;
    uint32_t tensor;
    uint64_t offset;
    uint64_t size;
};

#endif
