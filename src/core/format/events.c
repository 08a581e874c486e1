/* The event schema as data. */
#include "core/format/events.h"

const struct event_schema event_schemas[EVENT_KIND_LIMIT] = {
/* With the NUL spelled out, the compiler objects to a name that leaves it no room. */
#define FIELD(type, name) {#name "\0", FIELD_##type},
#define CONTENT FIELD
#define EVENT(number, kind, name, role, subject, fields) \
    [number] = {#name, ROLE_##role, SUBJECT_##subject, (const struct field_schema[]){fields{""}}},
#include "core/format/events.def"
};

const char *phase_name(enum phase phase)
{
    static const char *const names[PHASE_LIMIT] = {"other", "warmup", "prefill", "decode"};
    return names[phase];
}

const char *role_name(enum model_role role)
{
    static const char *const names[MODEL_ROLE_LIMIT] = {"main", "draft", "encoder", "embedding"};
    return names[role];
}

const char *ending_name(enum request_ending ending)
{
    static const char *const names[ENDING_COUNT] = {"unknown",   "stop",  "limit",
                                                    "cancelled", "error", "unanswered"};
    return names[ending];
}
