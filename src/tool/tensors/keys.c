/* Works out keys, and reads the user's map of names. docs/diff.md states the rules. */
#include "tool/tensors/keys.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

/* Names and ops that stand for the same values. NULL matches any. */
static const struct alias {
    const char *name;
    const char *op;
    const char *key;
} aliases[] = {
    {"result_output", NULL, "logits"},     {"l_out", NULL, "l_out"},
    {NULL, "FLASH_ATTN_EXT", "attention"}, {"kqv_out", "CONT", "attention"},
    {"ffn_swiglu", NULL, "activation"},    {"ffn_geglu", NULL, "activation"},
    {"ffn_gate_par", NULL, "activation"},  {NULL, "EMBED", "token_embd"},
    {NULL, "ATTENTION", "attn_output"},    {NULL, "FFN", "ffn_down"},
    {NULL, "LAYER_NORM", "step norm"},
};

/* "Qcur" for "Qcur-3 (view)", and "node" for "node_56". */
static const char *base_name(const struct graph_node *node)
{
    const char *name = node->name.bytes;
    size_t size = strcspn(name, " ");
    size_t stem = size;
    while (stem > 0 && isdigit((unsigned char)name[stem - 1]))
        stem--;
    bool is_numbered =
        stem < size && stem > 0 && (name[stem - 1] == '-' || starts_with(name, "node_"));
    return format("%.*s", (int)(is_numbered ? stem - 1 : size), name);
}

static const char *name_of(const struct graph_node *node)
{
    const char *base = base_name(node);
    for (const struct alias *alias = aliases; alias < aliases + COUNT_OF(aliases); alias++) {
        if ((!alias->name || strcmp(alias->name, base) == 0) &&
            (!alias->op || strcmp(alias->op, node->op.bytes) == 0))
            return node->layer < 0 && strcmp(alias->key, "step norm") == 0 ? "output_norm"
                                                                           : alias->key;
    }
    if (node->role.size > 0 && !text_equal(node->op, text_of("ROPE")))
        return node->role.bytes;
    return format("%s %s", base, node->op.bytes);
}

static struct text in_layer(int64_t layer, const char *name)
{
    return text_of(format("%" PRId64 ":%s", layer, name));
}

/* A runtime that adds the bias in the same op has only the sum. */
static const char *settle_bias(const struct map *present, int64_t layer, const char *name)
{
    if (ends_with(text_of(name), ".bias"))
        return format("%.*s", (int)(strlen(name) - strlen(".bias")), name);
    return map_holds(present, in_layer(layer, format("%s.bias", name)))
               ? format("%s before bias", name)
               : name;
}

static uint32_t key_for(struct keys *keys, int64_t layer, const char *name, uint32_t occurrence,
                        uint32_t most)
{
    if (strcmp(name, "step norm") == 0 && most <= 2)
        name = occurrence == 0 ? "attn_norm" : "ffn_norm";
    else if (occurrence > 0 && strcmp(name, "attn_output") != 0 && strcmp(name, "ffn_down") != 0)
        name = format("%s %" PRIu32, name, occurrence + 1);
    if (map_holds(&keys->renamed, text_of(name))) {
        struct renaming *to = &keys->renamings.items[map_number(&keys->renamed, text_of(name))];
        to->is_used = true;
        name = to->name;
    }
    return strcmp(name, "-") == 0 ? NO_KEY : map_number(&keys->numbers, in_layer(layer, name));
}

struct occurrences {
    uint64_t pass;
    uint32_t order;
    uint32_t count; /* in that pass */
    uint32_t most;
};

static int by_pass_and_key(const void *a, const void *b)
{
    const struct row *left = a;
    const struct row *right = b;
    int orders[] = {ORDER(left->pass, right->pass), ORDER(left->key, right->key),
                    ORDER(left->order, right->order)};
    return first_order(orders, COUNT_OF(orders));
}

/* A backend may reorder the graph, but a nameless node keeps the number that it was built with. */
static void sort_as_built(struct rows *rows)
{
    vector_each (row, &rows->all) {
        const char *name = rows->trace->nodes.items[row->node].name.bytes;
        row->key =
            starts_with(name, "node_") ? (uint32_t)strtoul(name + strlen("node_"), NULL, 10) : 0;
    }
    vector_sort(&rows->all, by_pass_and_key);
}

/* Leaves each row's occurrence in its `key`. */
static void count_occurrences(struct rows *rows, const uint32_t *name_by_node,
                              struct occurrences *by_name)
{
    sort_as_built(rows);
    vector_each (row, &rows->all) {
        struct occurrences *seen = &by_name[name_by_node[row->node]];
        if (seen->count == 0 || seen->pass != row->pass)
            *seen = (struct occurrences){row->pass, row->order, 1, MAX(seen->most, 1)};
        else if (seen->order != row->order)
            *seen = (struct occurrences){row->pass, row->order, seen->count + 1,
                                         MAX(seen->most, seen->count + 1)};
        row->key = seen->count - 1;
    }
}

/* Around a quantized cache llama.cpp rotates Q, K and V. Attention's result is then the product
 * that rotates it back. */
static void name_rotations(struct rows *rows, const char **names)
{
    static const char product[] = "node MUL_MAT";
    const struct graph_node *nodes = rows->trace->nodes.items;
    bool any = false;
    rows_sort_by_time(rows);
    for (size_t i = 1; i < rows->all.count; i++) {
        uint32_t before = rows->all.items[i - 1].node;
        uint32_t node = rows->all.items[i].node;
        if (text_equal(nodes[before].op, text_of("FLASH_ATTN_EXT")) &&
            strcmp(names[node], product) == 0) {
            names[before] = "rotated attention";
            names[node] = "attention";
            any = true;
        }
    }
    for (size_t i = 0; any && i < rows->trace->nodes.count; i++)
        names[i] = strcmp(names[i], product) == 0 ? "rotation" : names[i];
}

void keys_assign(struct keys *keys, struct rows *rows)
{
    const struct graph_node *nodes = rows->trace->nodes.items;
    size_t count = rows->trace->nodes.count;
    const char **names = allocate(count, sizeof *names);
    uint32_t *numbers = allocate(count, sizeof *numbers);
    struct map present = {0}; /* names in layers */
    for (size_t i = 0; i < count; i++)
        names[i] = name_of(&nodes[i]);
    name_rotations(rows, names);
    for (size_t i = 0; i < count; i++)
        numbers[i] = map_number(&present, in_layer(nodes[i].layer, names[i]));
    struct occurrences *by_name = allocate(count, sizeof *by_name);
    count_occurrences(rows, numbers, by_name);

    struct map known = {0};
    VECTOR(uint32_t) found = {0};
    vector_each (row, &rows->all) {
        uint32_t which[] = {row->node, row->key};
        int64_t layer = nodes[row->node].layer;
        uint32_t number = map_number_of(&known, which);
        if (number == found.count) {
            uint32_t key = key_for(keys, layer, settle_bias(&present, layer, names[row->node]),
                                   row->key, by_name[numbers[row->node]].most);
            *vector_push(&found) = key;
        }
        row->key = *vector_at(&found, number);
    }
    rows_sort_by_time(rows);
}

const char *key_name(const struct keys *keys, uint32_t key)
{
    return strchr(keys->numbers.keys.items[key].bytes, ':') + 1;
}

static const char *trimmed(const char *start, const char *end)
{
    static const char padding[] = " \t\r\n\"'";
    while (start < end && strchr(padding, *start))
        start++;
    while (end > start && strchr(padding, end[-1]))
        end--;
    return format("%.*s", (int)(end - start), start);
}

static void close_file(void *file)
{
    fclose(file);
}

static void free_line(void *line)
{
    free(*(char **)line);
}

static void add_renaming(struct keys *keys, const char *line, const char *where)
{
    const char *end = line + strcspn(line, "#");
    const char *equals = memchr(line, '=', (size_t)(end - line));
    const char *from = trimmed(line, equals ? equals : end);
    const char *to = equals ? trimmed(equals + 1, end) : "";
    const char *carriage_return = strchr(line, '\r');
    if (carriage_return && carriage_return[strspn(carriage_return, "\r\n")])
        fail("%s: lines end in CR alone; save the file with LF or CRLF", where);
    if (!equals && !from[0])
        return;
    if (!from[0] || !to[0] || strchr(to, '='))
        fail("%s: expected NAME = NAME, such as `mixer.in_proj = ssm_in`", where);
    struct renaming *known = vector_at(&keys->renamings, map_number(&keys->renamed, text_of(from)));
    if (known->name && strcmp(known->name, to) != 0)
        fail("%s: %s is already mapped to %s", where, from, known->name);
    known->name = to;
}

void keys_read_map(struct keys *keys, const char *path)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    FILE *file = fopen(path, "re");
    if (!file)
        fail("cannot open %s: %s", path, strerror(errno));
    defer(close_file, file);
    char **line = NEW(char *);
    defer(free_line, line);
    size_t room = 0;
    ssize_t size = 0;
    for (unsigned number = 1; (size = getline(line, &room, file)) > 0; number++) {
        if (strlen(*line) != (size_t)size)
            fail("%s is binary, or in UTF-16; save it as UTF-8", path);
        add_renaming(keys,
                     *line + (starts_with(*line, byte_order_mark) ? strlen(byte_order_mark) : 0),
                     format("%s, line %u", path, number));
    }
    if (ferror(file))
        fail("cannot read %s: %s", path, strerror(errno));
}
