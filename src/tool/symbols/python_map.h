/* The names of Python functions, from the /tmp/perf-PID.map that CPython 3.12 and later write under
 * PYTHONPERFSUPPORT=1. They then call each function through a trampoline of its own. */
#ifndef TOOL_SYMBOLS_PYTHON_MAP_H
#define TOOL_SYMBOLS_PYTHON_MAP_H

#include "tool/symbols/code_file.h"

struct trampoline {
    uint64_t start;
    uint64_t size;
    uint64_t line_at; /* in the file */
    const struct code_function *function;
};

/* A zeroed one has read nothing. */
struct python_map {
    uint64_t bytes_read;
    VECTOR(struct trampoline) trampolines; /* by address */
};

/* NULL if the address is in no trampoline. The function's library is the name of its .py file. */
const struct code_function *python_function_at(struct python_map *map, struct code_files *files,
                                               pid_t pid, uint64_t address);

#endif
