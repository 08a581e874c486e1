/* Where a request's time went, and what befell it in a server. accounts.c keeps this up. */
#ifndef TOOL_MODEL_ACCOUNT_H
#define TOOL_MODEL_ACCOUNT_H

#include "core/format/events.h"
#include "tool/model/draft_account.h"

/* Parts of the time before a request's first token, or after it. */
struct costs {
    uint64_t encoder;
    uint64_t sampling;
    uint64_t stalled; /* while the model worked for other requests */
};

/* Another request, which held this one up. */
struct blocker {
    int64_t request; /* or UNKNOWN */
    uint64_t prompt_tokens;
    uint64_t ns;
};

/* Of a context. Each is UNKNOWN unless a probe has told it. */
struct limits {
    int64_t size; /* in tokens, of its KV cache */
    int64_t slot_size;
    int64_t batch_size;
    int64_t slots;
    int64_t window; /* of sliding-window attention; 0 without */
    bool is_recurrent;
};

#define NO_LIMITS ((struct limits){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN})

enum miss_cause {
    MISS_NONE,
    MISS_CHANGED,
    MISS_EVICTED,             /* by a server that saves no slot in its memory */
    MISS_EVICTED_BY_ALIKE,    /* so alike that the slot did not seem worth saving */
    MISS_EVICTED_FROM_MEMORY, /* where the server does save slots */
    MISS_OTHER_SLOT,
    MISS_NO_ROLLBACK,
    MISS_UNUSED,
    MISS_RELOADED,
    MISS_LIMIT
};

/* A little of a prompt. It is empty under --no-text. */
struct snippet {
    char bytes[45];
    uint8_t size;
    bool is_at_start;
    bool is_at_end;
};

static inline struct text snippet_text(const struct snippet *snippet)
{
    return (struct text){snippet->bytes, snippet->size};
}

/* To as much of the text as fits. */
void snippet_set(struct snippet *snippet, struct text text);

/* Tokens of a prompt that had been computed before. */
struct cache_miss {
    enum miss_cause cause;
    bool is_served; /* by llama-server */
    bool shows_ids; /* in place of text */
    uint64_t tokens;
    uint64_t position;  /* of the token that changed, or else of the first that was computed */
    uint64_t earlier;   /* the request that had them */
    int64_t evicted_by; /* or UNKNOWN */
    struct snippet now; /* around a change */
    struct snippet before;
};

/* NULL for none. */
const char *miss_cause_name(enum miss_cause cause);

struct request_account {
    int64_t arrival;           /* or UNKNOWN */
    uint64_t load_ns;          /* of its wait for its first pass */
    uint64_t slot_wait_ns;     /* of that wait too: all slots were busy */
    uint64_t cache_wait_ns;    /* of that wait too: the KV cache had no room */
    struct blocker queued_by;  /* during the rest: a prompt, or with no request other passes */
    struct costs before;       /* its first token */
    struct costs after;        /* it */
    struct blocker stalled_by; /* the most, after its first token */
    uint64_t longest_stall;    /* between two tokens */
    uint64_t longest_gap;      /* between two tokens, for whatever reason */

    struct draft_account drafts;

    uint64_t preemptions;
    uint64_t preempted_ns;      /* from each until it had caught up, or ended */
    uint64_t recomputed_tokens; /* after those */

    uint64_t lost_tokens; /* cut from its prompt, or shifted out of its context */
    uint64_t sent_tokens; /* of a prompt that was never computed; 0 if that is not known */
    enum overflow overflow;
    bool was_cut_off; /* its process or the trace ended while its client waited */
    bool is_running;  /* the recording runs, and this had not ended when that was read */
    struct limits limits;
    uint64_t slow_ns; /* under --keep: its longest wait for a token that counted as slow, or 0 */
    struct cache_miss cache_miss;
};

/* The first seven add up to the total. `queue` and `load` are 0 without an arrival. */
struct time_split {
    uint64_t queue;
    uint64_t load;
    uint64_t encoder;
    uint64_t prefill;
    uint64_t decode;
    uint64_t sampling;
    uint64_t stalled;
    uint64_t total;
    int64_t first_token; /* or UNKNOWN */
    int64_t per_token;   /* as its client saw the later ones come, or UNKNOWN */
};

#endif
