/* The weights of a model as its GGUF files hold them. */
#ifndef TOOL_VERIFY_WEIGHT_FILES_H
#define TOOL_VERIFY_WEIGHT_FILES_H

#include "tool/base/map.h"
#include "tool/verify/graph.h"

struct stored_weight {
    int file;
    uint32_t type; /* ggml's number, which files keep */
    uint64_t values;
    uint64_t offset;
};

struct weight_files {
    struct map names;
    VECTOR(struct stored_weight) weights;
};

/* Has no weights of a file that cannot be read as GGUF, or that was written after `unix_ns`. */
struct weight_files weight_files_open(const char *path, uint64_t unix_ns);

/* False unless they hold a weight of this name, type and size. */
bool weight_files_read(const struct weight_files *files, const struct tensor *weight,
                       uint64_t offset, size_t size, void *out);

#endif
