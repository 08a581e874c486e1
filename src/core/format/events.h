/* The event schema as C: a number, a struct and a description for each row of events.def. */
#ifndef CORE_FORMAT_EVENTS_H
#define CORE_FORMAT_EVENTS_H

#include <sonde/span.h>

#include "core/common.h"

enum {
    EVENT_KIND_LIMIT = 128,
    EVENT_ID_LIMIT = 1 << 24,
    EVENT_MAX_PAYLOAD = 8000,        /* bytes: any event fits half a ring chunk */
    EVENT_MAX_TEXT = 1024,           /* bytes of one string; the rest is cut, and the cut counted */
    EVENT_MAX_LIST = 256,            /* items of one list; writers split longer ones */
    EVENT_MAX_GRAPH_NODES = 1 << 16, /* of a CUDA graph; any more have no order */
    EVENT_MAX_ARGS = 16,
};

/* The backend of a node that works out shapes on the CPU, in a graph that runs on a device. */
#define BACKEND_FOR_SHAPES "CPU (shapes)"

/* A count that was not measured. */
#define UNKNOWN (-1)

struct list {
    const int64_t *items;
    size_t count;
};

struct shorts {
    const int16_t *items;
    size_t count;
};

struct floats {
    const float *items;
    size_t count;
};

/* When encoding, `items` and `count`. When decoded, `count` and the bytes for args_next(). */
struct args {
    const sonde_arg *items;
    size_t count;
    struct text encoded;
};

enum field_type {
    FIELD_UINT,
    FIELD_INT,
    FIELD_COUNT,
    FIELD_TICKS,
    FIELD_HANDLE,
    FIELD_REAL,
    FIELD_TEXT,
    FIELD_LIST,
    FIELD_FLOATS,
    FIELD_SHORTS,
    FIELD_ARGS
};

/* All are multiples of 8 bytes, so that an event's struct has no padding and can be walked. */
#define FIELD_C_UINT uint64_t
#define FIELD_C_INT int64_t
#define FIELD_C_COUNT int64_t  /* 0 or more, or UNKNOWN */
#define FIELD_C_TICKS uint64_t /* a duration in clock ticks */
#define FIELD_C_HANDLE uint64_t
#define FIELD_C_REAL double
#define FIELD_C_TEXT struct text
#define FIELD_C_LIST struct list
#define FIELD_C_FLOATS struct floats
#define FIELD_C_SHORTS struct shorts
#define FIELD_C_ARGS struct args

/* What an event does to its thread's stack of spans. FOLLOWS is CLOSES and then OPENS. */
enum event_role {
    ROLE_POINT = 0,
    ROLE_OPENS = 1,
    ROLE_CLOSES = 2,
    ROLE_FOLLOWS = 3,
    ROLE_DEFINES = 4
};

enum event_subject {
    SUBJECT_NOTHING,
    SUBJECT_NAME,
    SUBJECT_NODE,
    SUBJECT_MODEL
};

/* The values of these enums are stored in traces. */
enum phase {
    PHASE_OTHER,
    PHASE_WARMUP,
    PHASE_PREFILL,
    PHASE_DECODE,
    PHASE_LIMIT
};

enum model_role {
    MODEL_MAIN,
    MODEL_DRAFT,
    MODEL_ENCODER,
    MODEL_EMBEDDING,
    MODEL_ROLE_LIMIT
};

enum request_ending {
    ENDING_UNKNOWN,
    ENDING_STOP,
    ENDING_LIMIT,
    ENDING_CANCELLED,
    ENDING_ERROR,
    ENDING_UNANSWERED, /* the program did not say how, and no logits or token came of it */
    ENDING_COUNT
};

/* What holds a GPU's clock down. */
enum throttling {
    THROTTLED_BY_POWER_LIMIT = 1,
    THROTTLED_BY_HEAT = 2,
    THROTTLED_BY_HARDWARE = 4 /* its own protection, or the power supply's brake */
};

/* Why a server had no room for a request. */
enum overflow {
    OVERFLOW_NONE,
    OVERFLOW_PROMPT, /* it is longer than a slot's context */
    OVERFLOW_CACHE,  /* the slots share a KV cache, which is full */
    OVERFLOW_BATCH,  /* it must be computed in one piece, and the micro-batch is smaller */
    OVERFLOW_LIMIT
};

/* What happens to a sequence between its passes. */
enum slot_change {
    SLOT_TAKEN = 1, /* by a request */
    SLOT_RELEASED,
    SLOT_CLEARED,   /* its cache is empty, and held the positions from this one on */
    SLOT_SAVED,     /* so many bytes of its cache were copied out */
    SLOT_RESTORED,  /* or in */
    SLOT_TRUNCATED, /* its request has lost so many tokens */
    SLOT_SLOW,      /* under --keep: its request has waited so many nanoseconds for a token */
    SLOT_STOPPED, /* its answer ends with the token from this position, though more were sampled */
    SLOT_STARTED, /* the server has turned to the prompt of the request that took it */

    /* These are of a scheduler whose requests share a KV cache of blocks. */
    SLOT_WAITED, /* so many nanoseconds, while all slots were busy. UNKNOWN if by its own choice. */
    SLOT_WAITED_FOR_CACHE, /* and so many, while the KV cache had no room for more requests */
    SLOT_PREEMPTED,        /* its request has lost its cache, and is to compute it again */
    SLOT_CACHE_BLOCK,      /* its prompt is reused in blocks of so many tokens, or for 0 by rules
                              that its tokens do not show */
    SLOT_CACHE_IN_USE      /* by all requests of its context, in tokens */
};

/* Whether a pass's nodes, logits and samplers are recorded. All but the first are of --keep. */
enum pass_detail {
    DETAIL_ALL,
    DETAIL_NONE,
    DETAIL_SAMPLE,
    DETAIL_AFTER_SLOW
};

enum part_holds {
    PART_EVENTS,
    PART_ACCOUNTS,
    PART_ACCOUNTS_END,
    PART_EXCERPT
};

enum {
    /* In tokens. Less that is computed again is no miss of the prompt cache, so a shorter text is
     * not hashed. */
    LEAST_MISS = 64,
    /* A token's hash is of so many tokens, of which it is the last. */
    HASHED_WINDOW = 8
};

/* In a row of values. */
#define NO_REQUEST UINT32_MAX

enum standstill {
    STANDSTILL_OVER,      /* the work went on */
    STANDSTILL_ABANDONED, /* it did not, and nobody waits any more */
    STANDSTILL_STOPPED,   /* by a signal or a debugger */
    STANDSTILL_ASLEEP,    /* all its threads */
    STANDSTILL_WAITING,   /* the same, but a device or another process may be working for it */
    STANDSTILL_BUSY,      /* on the CPU, or with the disk */
    STANDSTILL_LIMIT
};

enum gradients {
    GRADIENTS_NONE,
    GRADIENTS_KEPT, /* by a pass of a model that is not being trained */
    GRADIENTS_USED  /* a backward pass begins, which is in no pass of Sonde's */
};

enum stage {
    STAGE_NONE,
    STAGE_LOAD, /* a model or a context */

    STAGE_SAMPLE,  /* never stored: a reader gives it to the SAMPLE step */
    STAGE_SAMPLER, /* one sampler of a chain */
    STAGE_BUILD,   /* building and allocating a graph */
    STAGE_GRAPH,   /* computing one */
    STAGE_WAIT,    /* waiting for the last batch's results */
    STAGE_COPY,    /* of a tensor, from one backend to another */
    STAGE_SYNC,    /* waiting for a backend, between two splits */
    STAGE_DRAFT,   /* guessing tokens, with a model or without */
    STAGE_LIMIT,
};

enum values_flag {
    VALUES_MAY_MASK = 1,    /* -Inf in them is by design */
    VALUES_FOLLOW_ALL = 2,  /* every node before them in the pass was recorded too */
    VALUES_NO_TOKEN = 4,    /* the row is no token's: its position is an index within the tensor */
    VALUES_MAY_MASK_ALL = 8 /* with VALUES_MAY_MASK: even a row that holds nothing but -Inf */
};

enum inputs_flag {
    INPUTS_ARE_ALL = 1,   /* but for weights and integers, the node read nothing else */
    INPUTS_ARE_STORED = 2 /* it writes them to a cache, which also holds those of earlier passes */
};

enum figure {
    FIGURE_MIN,
    FIGURE_MAX,
    FIGURE_MEAN,
    FIGURE_STD,
    FIGURE_L2,
    FIGURE_UNIT,
    FIGURE_LIMIT
};

enum tensor_of {
    TENSOR_OF_INPUT,
    TENSOR_OF_OUTPUT,
    TENSOR_OF_LOGITS
};

enum event_kind {
#define EVENT(number, kind, ...) EVENT_##kind = (number),
#include "core/format/events.def"
};

#define FIELD(type, name) FIELD_C_##type name;
#define CONTENT FIELD
#define EVENT(number, kind, name, role, subject, fields) \
    struct name##_event {                                \
        fields                                           \
    };
#include "core/format/events.def"

union event_fields {
#define EVENT(number, kind, name, ...) struct name##_event name;
#include "core/format/events.def"
};

/* It holds no pointer, which the loader would have to fill in as each process starts. */
struct field_schema {
    char name[28]; /* an empty one ends the list */
    enum field_type type;
};

struct event_schema {
    const char *name; /* NULL for a kind that this version does not know */
    enum event_role role;
    enum event_subject subject;
    const struct field_schema *fields;
};

extern const struct event_schema event_schemas[EVENT_KIND_LIMIT];

/* A tag is an event's kind (bits 0-6), whether a payload follows (bit 7) and its id (bits 8-31). */
enum {
    TAG_HAS_PAYLOAD = 0x80
};

static inline uint32_t tag_of(enum event_kind kind, uint32_t id)
{
    return (uint32_t)kind | id << SONDE_ID_SHIFT_;
}

static inline enum event_kind tag_kind(uint32_t tag)
{
    return (enum event_kind)(tag & (EVENT_KIND_LIMIT - 1));
}

static inline uint32_t tag_id(uint32_t tag)
{
    return tag >> 8;
}

/* Whether it tells what the recorder saw from outside, of the program's threads or of a GPU. */
static inline bool event_is_from_outside(enum event_kind kind)
{
    return kind == EVENT_STANDSTILL || kind == EVENT_THREAD_STATE || kind == EVENT_STACK_SAMPLING ||
           kind == EVENT_STACK_SAMPLE || kind == EVENT_CARD;
}

/* Whether the program raised it: such events are what a trace counts. */
static inline bool event_is_counted(enum event_kind kind)
{
    return kind > EVENT_NAME && event_schemas[kind].role != ROLE_DEFINES &&
           !event_is_from_outside(kind);
}

const char *phase_name(enum phase phase);
const char *role_name(enum model_role role);
const char *ending_name(enum request_ending ending);

static inline size_t field_size(enum field_type type)
{
    return type == FIELD_ARGS ? sizeof(struct args) : type >= FIELD_TEXT ? sizeof(struct text) : 8;
}

#endif
