/* Works out keys, and reads the user's map of names. docs/ports.md states the rules. */
#include "tool/tensors/keys.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "tool/dialect/tensor_names.h"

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
    name = name_of_occurrence(name, occurrence, most);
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
    vector_each (row, &rows->all)
        row->key = number_as_built(rows->trace->nodes.items[row->node].name.bytes);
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

/* The node that made a row's last input. Where the trace does not say, the one just before it. */
static uint32_t node_read_by(const struct rows *rows, const struct row *row)
{
    const struct pass_graph *graph = graph_of_row(rows, row);
    const struct placed_node *own = node_at(graph, row->order);
    if (!own)
        return row > rows->all.items ? row[-1].node : 0;
    const struct placed_node *input =
        own->input_count > 0 ? node_at(graph, own->inputs[own->input_count - 1]) : NULL;
    return input ? input->node : 0;
}

/* Where attention works on rotated values, its result is the product that rotates it back. */
static void name_rotations(struct rows *rows, const char **names)
{
    bool any = false;
    rows_sort_by_time(rows);
    vector_each (row, &rows->all) {
        if (strcmp(names[row->node], NAME_OF_BARE_PRODUCT) != 0)
            continue;
        uint32_t input = node_read_by(rows, row);
        if (is_fused_attention(rows->trace->nodes.items[input].op.bytes)) {
            names[input] = "rotated attention";
            names[row->node] = NAME_OF_ATTENTION;
            any = true;
        }
    }
    for (size_t i = 0; any && i < rows->trace->nodes.count; i++)
        names[i] = strcmp(names[i], NAME_OF_BARE_PRODUCT) == 0 ? "rotation" : names[i];
}

void keys_assign(struct keys *keys, struct rows *rows)
{
    const struct graph_node *nodes = rows->trace->nodes.items;
    size_t count = rows->trace->nodes.count;
    const char **names = allocate(count, sizeof *names);
    uint32_t *numbers = allocate(count, sizeof *numbers);
    struct map present = {0}; /* names in layers */
    for (size_t i = 0; i < count; i++)
        names[i] = common_name(nodes[i].name.bytes, nodes[i].op.bytes, nodes[i].role.bytes,
                               nodes[i].layer);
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
