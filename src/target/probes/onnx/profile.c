/* Finds the nodes in a profile's text, and the facts in a node's arguments. */
#include "target/probes/onnx/profile.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    const char *theirs;
    const char *ours;
    int64_t bits;
} types[] = {
    {"float", "f32", 32},       {"int64", "i64", 64},  {"float16", "f16", 16},
    {"bfloat16", "bf16", 16},   {"double", "f64", 64}, {"int32", "i32", 32},
    {"int16", "i16", 16},       {"int8", "i8", 8},     {"uint8", "u8", 8},
    {"uint16", "u16", 16},      {"uint32", "u32", 32}, {"uint64", "u64", 64},
    {"bool", "bool", 8},        {"Int4x2", "i4", 4},   {"UInt4x2", "u4", 4},
    {"string", "str", UNKNOWN},
};

/* Where the words end, or NULL. Passes NULL on. */
static const char *after(const char *at, const char *words)
{
    const char *found = at ? strstr(at, words) : NULL;
    return found ? found + strlen(words) : NULL;
}

static int64_t count_at(const char *at)
{
    return at && *at >= '0' && *at <= '9' ? strtoll(at, NULL, 10) : UNKNOWN;
}

static int outer_first(const void *first, const void *second)
{
    const struct timed_node *a = first;
    const struct timed_node *b = second;
    if (a->start_us != b->start_us)
        return a->start_us < b->start_us ? -1 : 1;
    return (a->end_us < b->end_us) - (a->end_us > b->end_us);
}

/* In place. A backslash that begins no escape is an older version's, and stays. */
static struct text unescaped(struct text name)
{
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    char *out = (char *)name.bytes;
    for (const char *at = name.bytes, *end = at + name.size; at < end; at++) {
        const char *letter = *at == '\\' && at + 1 < end ? strchr(letters, at[1]) : NULL;
        *out++ = *(letter ? &meanings[letter - letters] : at);
        at += letter != NULL;
    }
    return (struct text){name.bytes, (size_t)(out - name.bytes)};
}

static bool add_node(struct profile *profile, struct timed_node node)
{
    enum {
        FIRST_ROOM = 256
    };
    size_t count = profile->count;
    if (count == 0 || (count >= FIRST_ROOM && (count & (count - 1)) == 0)) {
        void *grown = reallocarray(profile->nodes, MAX(2 * count, FIRST_ROOM), sizeof node);
        if (!grown)
            return false;
        profile->nodes = grown;
    }
    node.name.size -= strlen("_kernel_time");
    node.name = unescaped(node.name);
    profile->nodes[profile->count++] = node;
    return true;
}

/* `at` is where an event's category begins. Returns the end of its line, or NULL. */
static const char *read_event(struct profile *profile, const char *at)
{
    static const char ARGUMENTS[] = "\",\"args\" : {";
    const char *thread = after(at, "\"tid\" :");
    const char *duration = after(thread, "\"dur\" :");
    const char *start = after(duration, "\"ts\" :");
    const char *name = after(start, "\"name\" :\"");
    const char *arguments = after(name, ARGUMENTS);
    const char *end = arguments ? strchr(arguments, '\n') : NULL;
    if (!end)
        return NULL;
    struct timed_node node = {.start_us = count_at(start),
                              .thread = count_at(thread),
                              .name = {name, (size_t)(arguments - name) - strlen(ARGUMENTS)},
                              .arguments = arguments,
                              .size = (size_t)(end - arguments)};
    /* Times are negative only if the wall clock was set back. */
    if (node.start_us < 0 || count_at(duration) < 0 ||
        __builtin_add_overflow(node.start_us, count_at(duration), &node.end_us))
        return NULL;
    bool is_node = starts_with(at, "Node\"") && ends_with(node.name, "_kernel_time");
    if (is_node || starts_with(at, "Session\""))
        profile->end_us = MAX(profile->end_us, node.end_us);
    return !is_node || add_node(profile, node) ? end : NULL;
}

bool profile_read(struct profile *profile, int file)
{
    *profile = (struct profile){0};
    struct stat status;
    if (fstat(file, &status) != 0)
        return false;
    size_t size = (size_t)status.st_size;
    profile->text = malloc(size + 1);
    if (!profile->text || pread(file, profile->text, size, 0) != status.st_size ||
        !ends_with((struct text){profile->text, size}, "\n]\n"))
        return false;
    profile->text[size] = '\0';
    const char *at = profile->text;
    for (const char *event; (event = after(at, "\n{\"cat\" : \""));) {
        at = read_event(profile, event);
        if (!at)
            return false;
    }
    if (profile->count > 1)
        qsort(profile->nodes, profile->count, sizeof *profile->nodes, outer_first);
    return at != profile->text;
}

void profile_free(struct profile *profile)
{
    free(profile->text);
    free(profile->nodes);
}

/* `key` ends with the first byte of the value. The arguments come in any order. */
static const char *argument(const struct timed_node *node, const char *key)
{
    const char *found = memmem(node->arguments, node->size, key, strlen(key));
    return found ? found + strlen(key) : NULL;
}

static struct text word_at(const char *at)
{
    return at ? (struct text){at, strcspn(at, "\"\n")} : text_of("");
}

static struct operand operand_of_type(struct text name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (text_equal(name, text_of(types[i].theirs)))
            return (struct operand){
                types[i].ours, types[i].bits,
                strchr("iu", *types[i].ours) || text_equal(name, text_of("bool")), .elements = 1};
    }
    return (struct operand){"", UNKNOWN, .elements = 1};
}

/* From {"float":[1,384]},{"int64":[]}]. There are none if a size overflows. */
static void read_operands(struct operands *operands, const char *at)
{
    for (operands->count = 0; at && starts_with(at, "{\"") && operands->count < MOST_OPERANDS;) {
        struct text type = word_at(at + strlen("{\""));
        at = type.bytes + type.size;
        if (!starts_with(at, "\":["))
            return;
        struct operand *operand = &operands->items[operands->count++];
        *operand = operand_of_type(type);
        for (at += strlen("\":["); count_at(at) >= 0; at += *at == ',') {
            int64_t size = strtoll(at, (char **)&at, 10);
            if (operand->rank < MOST_RANK)
                operand->sizes[operand->rank++] = 1;
            int64_t *last = &operand->sizes[operand->rank - 1];
            if (__builtin_mul_overflow(*last, size, last) ||
                __builtin_mul_overflow(operand->elements, size, &operand->elements)) {
                operands->count = 0;
                return;
            }
        }
        at = starts_with(at, "]},") ? at + strlen("]},") : NULL;
    }
}

void node_facts_read(struct node_facts *facts, const struct timed_node *node)
{
    facts->op = word_at(argument(node, "\"op_name\" : \""));
    facts->provider = word_at(argument(node, "\"provider\" : \""));
    if (ends_with(facts->provider, "ExecutionProvider"))
        facts->provider.size -= strlen("ExecutionProvider");
    read_operands(&facts->inputs, argument(node, "\"input_type_shape\" : ["));
    read_operands(&facts->outputs, argument(node, "\"output_type_shape\" : ["));
    facts->activation_bytes = count_at(argument(node, "\"activation_size\" : \""));
    facts->constant_bytes = count_at(argument(node, "\"parameter_size\" : \""));
    facts->output_bytes = count_at(argument(node, "\"output_size\" : \""));
}
