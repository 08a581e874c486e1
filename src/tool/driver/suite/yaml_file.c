/* Parses with libyaml, merges keys, and names the spaces that look plain and are not. */
#include "tool/driver/suite/yaml_file.h"

#include "core/utf8.h"
#include "tool/base/files.h"
#include "tool/base/map.h"

enum {
    LARGEST_FILE = 256 << 10,
    MOST_BRACKETS = 8000 /* libyaml's time grows with the square of their depth */
};

struct yaml_file {
    const char *path;
    struct text text;
    yaml_parser_t parser;
    yaml_document_t document;
    yaml_document_t second;
};

typedef VECTOR(struct entry) entry_stack;

/* Spaces */

/* Web pages and word processors put these in text that is then pasted. To YAML they are letters. */
static const char *odd_space(int32_t character)
{
    bool is_no_break = character == 0xA0 || character == 0x2007 || character == 0x202F;
    if (!is_no_break && character != 0x3000 && (character < 0x2000 || character > 0x200B))
        return NULL;
    return format("%s space (U+%04X)", is_no_break ? "a no-break" : "a special",
                  (unsigned)character);
}

/* The first in `text` that follows one of the characters in `after`, or comes first or last. With
 * NULL for `after`, any will do. */
static const char *odd_space_in(struct text text, const char *after)
{
    for (bool is_suspect = true; text.size > 0;) {
        char first = text.bytes[0];
        int32_t character = utf8_take(&text);
        if ((is_suspect || text.size == 0) && odd_space(character))
            return odd_space(character);
        is_suspect = !after || strchr(after, first);
    }
    return NULL;
}

static struct text scalar_of(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE
               ? (struct text){(const char *)node->data.scalar.value, node->data.scalar.length}
               : text_of("");
}

static bool is_plain(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

/* One that was meant to indent or to separate may leave valid YAML, of another meaning. */
static void refuse_odd_spaces(const struct yaml_file *file)
{
    for (const yaml_node_t *node = file->document.nodes.start; node < file->document.nodes.top;
         node++) {
        struct text text = scalar_of(node);
        const char *space = odd_space_in(text_after(text, text.bytes[0] == '-'), "");
        if (space && is_plain(node))
            fail("%s, line %zu: there is %s beside a key or a value; use a plain space, or quotes "
                 "if it is meant",
                 file->path, node->start_mark.line + 1, space);
    }
}

/* What may be behind a syntax error in line `last`. A tab stops libyaml at once, but it reads on
 * after an odd space. */
static const char *pasting_fault(const struct yaml_file *file, size_t last)
{
    const char *fault = "";
    const char *at = file->text.bytes;
    for (size_t number = 1; number <= last && *at; number++) {
        struct text line = {at, strcspn(at, "\r\n")};
        const char *space = odd_space_in(line, " :-");
        if (space && at[strspn(at, " ")] != '#')
            fault = format(". Line %zu has %s, where YAML needs a plain one", number, space);
        if (number == last && memchr(at, '\t', strspn(at, " \t-")))
            fault = ". This line is indented with a tab, where YAML needs spaces";
        if (number == last && starts_with(at, "```"))
            fault = ". This line is Markdown's, and no part of the YAML";
        at += line.size + starts_with(at + line.size, "\r\n");
        at += *at != '\0';
    }
    return fault;
}

/* Nodes */

const char *entry_line(struct entry entry)
{
    const char *space = odd_space_in(scalar_of(entry.node), NULL);
    return format("%s, line %zu%s%s", entry.file->path, entry.node->start_mark.line + 1,
                  space ? ", which has " : "", space ? space : "");
}

const char *entry_where(struct entry entry)
{
    return format("%s: %s", entry_line(entry), entry.key);
}

struct entry entry_child(struct entry parent, int index)
{
    parent.node = yaml_document_get_node(&parent.file->document, index);
    return parent;
}

void entry_expect(struct entry entry, yaml_node_type_t type, const char *wanted)
{
    static const char *const kinds[] = {[YAML_SCALAR_NODE] = "a single value",
                                        [YAML_SEQUENCE_NODE] = "a list",
                                        [YAML_MAPPING_NODE] = "keys with values"};
    if (entry.node->type != type)
        fail("%s takes %s, not %s", entry_where(entry), wanted, kinds[entry.node->type]);
}

const char *entry_text(struct entry entry, const char *wanted)
{
    entry_expect(entry, YAML_SCALAR_NODE, wanted);
    const char *text = (const char *)entry.node->data.scalar.value;
    if (strlen(text) != entry.node->data.scalar.length)
        fail("%s holds a NUL", entry_where(entry));
    return text;
}

bool entry_is_null(struct entry entry)
{
    if (!is_plain(entry.node))
        return false;
    const char *text = entry_text(entry, "");
    return !text[0] || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
}

/* Pushes the mappings that `<<` names, so that the first of a list comes off first. */
static void push_merged(entry_stack *stack, struct entry value)
{
    static const char wanted[] = "keys with values, or a list of such";
    if (value.node->type != YAML_SEQUENCE_NODE) {
        entry_expect(value, YAML_MAPPING_NODE, wanted);
        *vector_push(stack) = value;
        return;
    }
    for (const yaml_node_item_t *item = value.node->data.sequence.items.top;
         item > value.node->data.sequence.items.start; item--) {
        entry_expect(entry_child(value, item[-1]), YAML_MAPPING_NODE, wanted);
        *vector_push(stack) = entry_child(value, item[-1]);
    }
}

/* Mappings are visited in order of precedence, so a key's first value holds, and a mapping that is
 * met again has nothing to add. That also ends a cycle. */
entry_pairs entry_members(struct entry mapping)
{
    entry_expect(mapping, YAML_MAPPING_NODE, "keys with values");
    entry_pairs pairs = {0};
    struct map names = {0};
    VECTOR(const yaml_node_t *) last_in = {0}; /* by name: the mapping that had it last */
    VECTOR(bool) visited = {0};                /* by node */
    entry_stack stack = {0};
    *vector_push(&stack) = mapping;
    while (stack.count > 0) {
        const yaml_node_t *node = stack.items[--stack.count].node;
        bool *is_visited = vector_at(&visited, (size_t)(node - mapping.file->document.nodes.start));
        bool has_merged = false;
        for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
             !*is_visited && pair < node->data.mapping.pairs.top; pair++) {
            struct entry name = entry_child(mapping, pair->key);
            struct entry value = entry_child(mapping, pair->value);
            value.key = entry_text(name, "words for keys");
            if (is_plain(name.node) && strcmp(value.key, "<<") == 0) {
                if (has_merged)
                    fail("%s: << is given twice; give it a list, as in <<: [*a, *b]",
                         entry_line(name));
                has_merged = true;
                push_merged(&stack, value);
                continue;
            }
            const yaml_node_t **last = vector_at(&last_in, map_number(&names, text_of(value.key)));
            if (*last == node)
                fail("%s: %s is given twice", entry_line(name), value.key);
            if (!*last)
                *vector_push(&pairs) = (struct entry_pair){name, value};
            *last = node;
        }
        *is_visited = true;
    }
    release(visited.items);
    release(stack.items);
    return pairs;
}

/* The file */

static void close_file(void *context)
{
    struct yaml_file *file = context;
    yaml_document_delete(&file->document);
    yaml_document_delete(&file->second);
    yaml_parser_delete(&file->parser);
}

static size_t count_of_byte(struct text text, char byte)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.bytes[i] == byte;
    return count;
}

static void load(struct yaml_file *file, yaml_document_t *document)
{
    const yaml_parser_t *parser = &file->parser;
    if (yaml_parser_load(&file->parser, document))
        return;
    size_t line = parser->error == YAML_READER_ERROR
                      ? count_of_byte(text_prefix(file->text, parser->problem_offset), '\n')
                      : parser->problem_mark.line;
    fail("%s, line %zu: %s%s%s", file->path, line + 1,
         parser->problem ? parser->problem : "out of memory",
         parser->context
             ? format(", %s from line %zu", parser->context, parser->context_mark.line + 1)
             : "",
         parser->error == YAML_READER_ERROR ? "" : pasting_fault(file, line + 1));
}

struct entry yaml_file_open(const char *path)
{
    struct yaml_file *file = NEW(struct yaml_file);
    *file = (struct yaml_file){path, file_read(path, LARGEST_FILE + 1)};
    if (file->text.size > LARGEST_FILE)
        fail("%s is larger than 256 KiB, which is the limit for a suite file", path);
    if (count_of_byte(file->text, '[') + count_of_byte(file->text, '{') > MOST_BRACKETS)
        fail("%s has more than %d brackets, which is the limit for a suite file", path,
             MOST_BRACKETS);
    if (!yaml_parser_initialize(&file->parser))
        fail("out of memory");
    defer(close_file, file);
    yaml_parser_set_input_string(&file->parser, (const unsigned char *)file->text.bytes,
                                 file->text.size);
    load(file, &file->document);
    load(file, &file->second);
    struct entry root = {file, "a suite", yaml_document_get_root_node(&file->document)};
    struct entry second = {file, "", yaml_document_get_root_node(&file->second)};
    if (!root.node)
        fail("%s is empty; a suite file has a list named workloads", path);
    if (second.node && !entry_is_null(second))
        fail("%s: a second document begins here, and a suite file has one", entry_line(second));
    refuse_odd_spaces(file);
    return root;
}
