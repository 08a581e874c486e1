/* What a function in a call stack means, by its name and its library's. */
#ifndef TOOL_DIALECT_FUNCTIONS_H
#define TOOL_DIALECT_FUNCTIONS_H

#include "core/common.h"

/* The bits of function_traits(). */
enum {
    FUNCTION_RUNS_GRAPH = 1,  /* it computes a graph, or waits for one */
    FUNCTION_OF_WORKERS = 2,  /* a thread that begins in it only ever helps with operations */
    FUNCTION_OF_SYSTEM = 4,   /* of the C or C++ library: its time is best charged to its caller */
    FUNCTION_OF_SONDE = 8,    /* of a probe */
    FUNCTION_OF_CPYTHON = 16, /* of the interpreter */
    FUNCTION_IN_PYTHON = 32,
    FUNCTION_WITHOUT_NAME = 64 /* in a stripped file */
};

unsigned function_traits(const char *name, const char *library);

#endif
