/* One of Chrome's trace events, as the file has it. */
#ifndef TOOL_TRACE_IMPORT_EVENT_H
#define TOOL_TRACE_IMPORT_EVENT_H

#include "tool/trace/import/items.h"
#include "tool/trace/import/scanner.h"

/* What is missing is empty, or NaN. */
struct chrome_event {
    string_builder phase;
    string_builder name;
    string_builder category;
    string_builder pid;
    string_builder tid;
    string_builder id;
    string_builder scope;
    string_builder bind_id;
    bool has_local_id;
    long double ts;
    long double dur;
    long double flow_in;
    long double flow_out;
    size_t arg_count; /* those beyond it are kept for their memory */
    VECTOR(struct chrome_arg {
        string_builder key;
        string_builder text;
        enum scalar_type type;
        long double number;
        int64_t axes[3]; /* of a list of numbers */
    }) args;
};

/* Reads what follows its brace. */
void chrome_event_read(struct scanner *scanner, struct chrome_event *event);

/* Never NULL: one that is missing has no type. */
const struct chrome_arg *chrome_arg(const struct chrome_event *event, const char *key);

/* A whole number from 0, even if it is in quotes; or UNKNOWN. */
int64_t chrome_count(const struct chrome_event *event, const char *key);

static inline bool is_word(const string_builder *text, const char *word)
{
    return text_equal(built(text), text_of(word));
}

/* Fills in the type of a slice, and what goes with that, by its category. */
void classify_slice(struct items *items, const struct chrome_event *event, struct item *item);

/* That of the launch that a flow leads from, or 0. */
uint64_t flow_correlation(const struct chrome_event *event);

#endif
