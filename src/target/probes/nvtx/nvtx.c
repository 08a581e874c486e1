/* Makes spans of NVTX's ranges, and instants of its marks.
 *
 * NVTX is compiled into each library that uses it, and each copy calls InitializeInjectionNvtx2()
 * with its own table of functions. It needs no GPU. */
#include <wchar.h>

#include "core/utf8.h"
#include "target/probes/gpu/gpu.h"
#include "target/probes/gpu/table.h"

enum {
    CALLBACK_TABLES = 1,
    MODULE_CORE = 1,
    MODULE_DOMAINS = 5,
    MESSAGE_BYTES = 1,
    MESSAGE_WIDE = 2,
    MESSAGE_REGISTERED = 3,
    NAME_SIZE = 512,
    DEPTH_KEPT = 64
};

struct attributes {
    uint16_t version;
    uint16_t size;
    uint32_t unused[7];
    int32_t message_type;
    const void *message;
};

typedef void function(void);

struct callback_tables {
    size_t size;
    int (*get)(int module, function ****slots, unsigned *last);
};

/* A domain's handle is its name, and a registered string's is its text. Equal ones share a copy,
 * so a domain is the same wherever it is created. */
typedef const char *domain_handle;

/* Each domain has its own stack of ranges, but a thread has one of spans. A range that is popped
 * from under another domain's stays open until that one has gone. */
struct stack {
    size_t depth;
    struct pushed {
        domain_handle domain;
        bool is_popped;
    } ranges[DEPTH_KEPT];
};

struct started {
    struct entry head;
    uint32_t name;
    uint64_t ticks;
};

static _Thread_local struct stack stack; /* too large for the static block of a loaded library */
static struct table started_ranges;

static const char *narrow(const wchar_t *wide, char room[NAME_SIZE])
{
    size_t size = 0;
    for (; wide && *wide && size + 4 < NAME_SIZE; wide++)
        size += utf8_put((uint32_t)*wide, room + size);
    room[size] = '\0';
    return room;
}

static const char *message_of(const struct attributes *attributes, char room[NAME_SIZE])
{
    int type = attributes && attributes->size >= sizeof *attributes ? attributes->message_type : 0;
    return type == MESSAGE_WIDE                                  ? narrow(attributes->message, room)
           : type == MESSAGE_BYTES || type == MESSAGE_REGISTERED ? attributes->message
                                                                 : NULL;
}

static uint32_t name_of(domain_handle domain, const char *message)
{
    char whole[NAME_SIZE];
    message = message && *message ? message : "(unnamed)";
    if (domain)
        snprintf(whole, sizeof whole, "%s:%s", domain, message);
    return recorder_label(text_of(domain ? whole : message));
}

static int depth_in(domain_handle domain)
{
    size_t depth = stack.depth - MIN(stack.depth, (size_t)DEPTH_KEPT);
    for (size_t i = 0; i < MIN(stack.depth, (size_t)DEPTH_KEPT); i++)
        depth += stack.ranges[i].domain == domain && !stack.ranges[i].is_popped;
    return (int)depth;
}

static int push(domain_handle domain, const char *message)
{
    int depth = depth_in(domain);
    if (stack.depth < DEPTH_KEPT)
        stack.ranges[stack.depth] = (struct pushed){domain, false};
    stack.depth++;
    recorder_emit(EVENT_BEGIN, name_of(domain, message), NULL);
    return depth;
}

static int pop_in(domain_handle domain)
{
    if (stack.depth > DEPTH_KEPT) {
        stack.depth--;
        sonde_end();
        return depth_in(domain);
    }
    struct pushed *range = stack.ranges + stack.depth;
    do {
        if (range == stack.ranges)
            return -1;
        range--;
    } while (range->domain != domain || range->is_popped);
    range->is_popped = true;
    for (; stack.depth > 0 && stack.ranges[stack.depth - 1].is_popped; stack.depth--)
        sonde_end();
    return depth_in(domain);
}

static uint64_t start(domain_handle domain, const char *message)
{
    uint64_t id = gpu_correlations(1);
    uint32_t name = name_of(domain, message);
    LOCKED();
    struct started *range = table_get(&started_ranges, id, sizeof *range);
    if (range) {
        range->name = name;
        range->ticks = recorder_now();
    }
    return id;
}

static void end(uint64_t id)
{
    uint64_t now = recorder_now();
    LOCKED();
    const struct started *range = table_find(&started_ranges, id);
    if (range)
        recorder_emit_at(now, EVENT_RANGE, range->name,
                         &(struct range_event){now - MIN(range->ticks, now)});
    table_remove(&started_ranges, id);
}

static void mark(domain_handle domain, const char *message)
{
    recorder_emit(EVENT_INSTANT, name_of(domain, message), NULL);
}

/* NVTX takes a message in four ways. */
#define WAYS_TO(type, action)                                                          \
    static type action##_in(domain_handle domain, const struct attributes *attributes) \
    {                                                                                  \
        char room[NAME_SIZE];                                                          \
        return action(domain, message_of(attributes, room));                           \
    }                                                                                  \
    static type action##_with(const struct attributes *attributes)                     \
    {                                                                                  \
        return action##_in(NULL, attributes);                                          \
    }                                                                                  \
    static type action##_bytes(const char *message)                                    \
    {                                                                                  \
        return action(NULL, message);                                                  \
    }                                                                                  \
    static type action##_wide(const wchar_t *message)                                  \
    {                                                                                  \
        char room[NAME_SIZE];                                                          \
        return action(NULL, narrow(message, room));                                    \
    }

WAYS_TO(void, mark)
WAYS_TO(uint64_t, start)
WAYS_TO(int, push)

static int pop(void)
{
    return pop_in(NULL);
}

static void end_in(domain_handle domain, uint64_t id)
{
    end(id);
}

static void name_thread(uint32_t tid, const char *name)
{
    if (tid == (uint32_t)gettid())
        sonde_thread_name(name);
}

static const char *keep_wide(const wchar_t *text)
{
    char room[NAME_SIZE];
    return gpu_keep(narrow(text, room));
}

static const char *register_bytes(domain_handle domain, const char *text)
{
    return gpu_keep(text);
}

static const char *register_wide(domain_handle domain, const wchar_t *text)
{
    return keep_wide(text);
}

static bool fill(const struct callback_tables *tables, int module, void *const *functions,
                 size_t count)
{
    function ***slots = NULL;
    unsigned last = 0;
    if (!tables->get(module, &slots, &last))
        return false;
    for (size_t i = 0; i < count && i < last; i++) {
        if (functions[i] && slots[i])
            *slots[i] = (function *)functions[i];
    }
    return true;
}

ENTRY_POINT int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id));

int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id))
{
    /* By NVTX's numbers for them. What is left out does nothing. */
    static void *const core[] = {
        NULL, mark_with, mark_bytes, mark_wide, start_with, start_bytes,       start_wide,
        end,  push_with, push_bytes, push_wide, pop,        [14] = name_thread};
    static void *const domains[] = {
        NULL,          mark_in,  start_in, end_in, push_in, pop_in, [10] = register_bytes,
        register_wide, gpu_keep, keep_wide};
    const struct callback_tables *tables = get_table(CALLBACK_TABLES);
    if (!SONDE_RECORDING() || !tables || tables->size < sizeof *tables ||
        !fill(tables, MODULE_CORE, core, COUNT_OF(core)))
        return 0;
    fill(tables, MODULE_DOMAINS, domains, COUNT_OF(domains));
    return 1;
}
