/* One of Chrome's trace events, as the file has it. */
#ifndef TOOL_TRACE_IMPORT_EVENT_H
#define TOOL_TRACE_IMPORT_EVENT_H

#include "tool/trace/import/items.h"
#include "tool/trace/import/scanner.h"

/* What is missing is empty, or NUMBER_NONE. A NUL follows each text. */
struct chrome_event {
    struct text phase;
    struct text name;
    struct text category;
    struct text pid;
    struct text tid;
    struct text id;
    struct text scope;
    struct text bind_id;
    bool has_local_id;
    struct number ts;
    struct number dur;
    struct number flow_in;
    struct number flow_out;
    size_t arg_count; /* of this event: `args` has as many as any has had */
    VECTOR(struct chrome_arg {
        struct text key;
        struct text text; /* also of the lists in operands.h, which have no type */
        enum scalar_type type;
        struct number number;
        int64_t axes[3]; /* of a list of numbers */
    }) args;
};

enum object_kind {
    OBJECT_EVENT,
    OBJECT_DEVICE /* which has an id and a name */
};

struct packed_object {
    bool has_phase;
    bool has_id;
};

/* Reads what follows its brace, and adds that to `out`, where chrome_event_pack_end() ends it. */
struct packed_object chrome_event_pack(struct scanner *scanner, string_builder *out);
void chrome_event_pack_id(string_builder *out, struct text id);
void chrome_event_pack_end(string_builder *out, enum object_kind kind);

/* Takes one from the start of `packed`, into which its texts point. */
enum object_kind chrome_event_unpack(struct text *packed, struct chrome_event *event);

/* Never NULL: one that is missing has no type. */
const struct chrome_arg *chrome_arg(const struct chrome_event *event, const char *key);

/* A whole number from 0, even if it is in quotes; or UNKNOWN. */
int64_t chrome_count(const struct chrome_event *event, const char *key);

INLINED bool is_word(struct text text, const char *word)
{
    return text.size == strlen(word) && memcmp(text.bytes, word, strlen(word)) == 0;
}

/* Fills in the type of a slice, and what goes with that, by its category. */
void classify_slice(struct items *items, const struct chrome_event *event, struct item *item);

/* That of the launch that a flow leads from, or 0. */
uint64_t flow_correlation(const struct chrome_event *event);

#endif
