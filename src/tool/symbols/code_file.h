/* A program or library that is in memory: which function each address is in, and how to leave it.
 */
#ifndef TOOL_SYMBOLS_CODE_FILE_H
#define TOOL_SYMBOLS_CODE_FILE_H

#include "tool/symbols/frame_rule.h"

struct code_function {
    const char *name;    /* "libfoo.so+0x1a40" for one that has none */
    const char *library; /* without its folder */
    uint32_t number;     /* from 0, among all functions of all files */
};

struct code_site {
    const struct code_function *function;
    struct frame_rule rule;
};

/* All that have been seen. They are kept, since processes share most. */
struct code_files;
struct code_file;

struct code_files *code_files_new(void);

/* The file that has that path now, as the kernel spells it. It is read on first use. */
struct code_file *code_file_at(struct code_files *files, const char *path);

struct code_site code_site_at(struct code_file *file, uint64_t offset);

/* One that is in no file. Equal names give the same one, until there are too many. */
const struct code_function *code_function_named(struct code_files *files, const char *name,
                                                const char *library);

#endif
