/* A YAML file as a tree. Whatever fails here names its line. */
#ifndef TOOL_DRIVER_SUITE_YAML_FILE_H
#define TOOL_DRIVER_SUITE_YAML_FILE_H

#include <yaml.h>

#include "tool/base/vector.h"

/* A node, and the key that it belongs to. */
struct entry {
    struct yaml_file *file;
    const char *key;
    const yaml_node_t *node;
};

typedef VECTOR(struct entry_pair {
    struct entry name;
    struct entry value;
}) entry_pairs;

/* Its root. */
struct entry yaml_file_open(const char *path);

/* "suite.yaml, line 5", and the same with the key. */
const char *entry_line(struct entry entry);
const char *entry_where(struct entry entry);

struct entry entry_child(struct entry parent, int index);
bool entry_is_null(struct entry entry);

/* These fail for a node of another type, and say what was `wanted`. */
void entry_expect(struct entry entry, yaml_node_type_t type, const char *wanted);
const char *entry_text(struct entry entry, const char *wanted);

/* Each key of a mapping once, with those that `<<` merges into it. */
entry_pairs entry_members(struct entry mapping);

#endif
