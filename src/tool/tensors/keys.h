/* Names for tensors that hold whatever the build, the fusions and the runtime.
 *
 * A key is a layer and a name. A node that reads a weight goes by the weight: "ffn_up". Others go
 * by their own name and op, and by their occurrence if that is not enough. */
#ifndef TOOL_TENSORS_KEYS_H
#define TOOL_TENSORS_KEYS_H

#include "tool/tensors/rows.h"

struct renaming {
    const char *name;
    bool is_used;
};

struct keys {
    struct map numbers;
    struct map renamed;
    VECTOR(struct renaming) renamings; /* by number in `renamed` */
};

enum {
    NO_KEY = UINT32_MAX
};

/* Reads lines of `NAME = NAME`. Fails with the line's number. */
void keys_read_map(struct keys *keys, const char *path);

/* Sets each row's key, or NO_KEY for one that is to be ignored. */
void keys_assign(struct keys *keys, struct rows *rows);

/* Without the layer. */
const char *key_name(const struct keys *keys, uint32_t key);

#endif
