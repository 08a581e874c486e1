/* What a run is made of. This folder alone decides which of these an event belongs to.
 *
 *     process ─ model ─ context ─ pass ─ node
 *                  request ─ token ─┘
 */
#ifndef TOOL_MODEL_IDENTITY_H
#define TOOL_MODEL_IDENTITY_H

#include "core/format/events.h"
#include "tool/base/vector.h"
#include "tool/model/account.h"

/* Equal descriptions are one model, in whatever process. */
struct model {
    uint16_t id;    /* from 1; 0 for what belongs to no model */
    int64_t number; /* from 0, in the order of their first passes after warm-up; or UNKNOWN */
    uint32_t file;  /* the same for the same weights in another role */
    struct model_event about;
    /* Its name, with its number if an earlier one has that name too. NULL for id 0. */
    const char *label;
    bool has_warmed_up;
    bool leads; /* it has answered requests of its own, and is no draft or encoder */
    bool has_sampled;
    bool is_left_out; /* by the selection */
    bool is_used;     /* by what the selection holds */
};

struct process_id {
    uint64_t number;
    uint64_t pid;
    int64_t rank; /* or UNKNOWN */
};

/* Where in the inference something happened. `token` numbers the work towards one token: a decode
 * pass, or the passes of a prompt, with the sampling that follows. */
struct place {
    uint8_t phase;    /* enum phase */
    bool is_left_out; /* by the selection */
    uint16_t model;
    uint32_t context; /* from 1, across all processes; 0 outside any pass */
    int64_t token;    /* from 0, or UNKNOWN */
};

#define NOWHERE ((struct place){.token = UNKNOWN})

/* One request's part of a pass. */
struct batch_part {
    int64_t sequence;
    enum phase phase;
    uint64_t count;
    int64_t request;     /* UNKNOWN in a warm-up */
    int64_t iteration;   /* 0 for the prompt */
    bool is_left_out;    /* by the selection */
    uint16_t reads_for;  /* for an encoder that reads the prompt itself: its decoder */
    bool starts_decoder; /* after that, with a token that is not the prompt's */
    uint32_t slot;
    uint64_t end; /* the position after it */
};

/* One forward computation of one model. */
struct pass {
    struct place place;
    uint64_t start;
    size_t depth;      /* of its span */
    uint64_t context;  /* as its process numbers it */
    bool is_helper;    /* its requests are another model's, and it does not move them on */
    uint64_t inner_ns; /* of the passes inside it */
    uint64_t node_ns;
    VECTOR(struct batch_part) parts;
    bool is_untimed; /* under --keep, it has no nodes to show */
    /* Its own place, unless a draft model only repeats its target's pass: then that one's. */
    struct place served;
    uint64_t draft_ns;      /* of the drafting that it adds to the work at that place */
    struct limits limits;   /* of its context */
    uint64_t cached_tokens; /* in all of that context's sequences, with this pass's */
};

struct request_fault {
    struct fault_event fault;
    uint64_t time;
};

typedef VECTOR(struct request_fault) request_faults;
typedef VECTOR(int32_t) token_ids;

/* One caller's prompt, and what is made for it. */
struct request {
    uint64_t number; /* from 0, across all processes */
    struct process_id process;
    int64_t sequence;
    struct place place; /* of its latest pass */
    int64_t first_work; /* the `token` of its first pass */
    unsigned phases;    /* a bit for each that it has been in */
    enum request_ending ending;

    bool has_started; /* anything has been computed for it */
    uint64_t start;   /* of that; its account says when it arrived */
    uint64_t prefill_end;
    uint64_t first_token; /* 0 without one */
    uint64_t end;

    bool arrives_late;      /* its first token was told before its arrival could be known */
    bool began_unread;      /* before the tail of a file, so that its figures are not whole */
    bool has_prompt;        /* its beginning was recorded */
    bool shares_prompt;     /* another request computed it, so all of it counts as cached */
    uint64_t cached_tokens; /* of the prompt */
    uint64_t prompt_tokens; /* that were computed */
    uint64_t decoded_tokens;
    uint64_t generated_tokens;
    bool has_tokens; /* sampled, or stood for by its passes */
    int64_t decodes;
    uint64_t prompt_end;   /* the position after the prompt */
    uint64_t position;     /* the same, after its latest pass */
    request_faults faults; /* the first of each kind */
    struct request_account account;

    token_ids ids; /* by position; UNKNOWN for a cached one that was never seen */
    bool has_ids;  /* not under --no-text */
    string_builder prompt_text;
};

struct token {
    struct place place;
    uint64_t request;
    int64_t sequence;
    bool is_sampled; /* false for a pass of a program that samples by other means, or not at all */
    bool is_first;   /* of its request */
    bool is_from_draft;  /* its pass checked several positions of its request */
    bool came_with_last; /* from the same pass as its request's token before */
    bool was_preempted;  /* its request, since its token before */
    int64_t position;    /* of the logits that it came from, or UNKNOWN */
    int64_t id;          /* UNKNOWN, and no text, under --no-text */
    bool has_text;
    struct text text;
    /* Since the request's token before; for the first, since its prefill began. Or UNKNOWN. */
    int64_t latency;
    uint64_t draft_ns; /* of that: drafting and a draft model's passes, for whatever request */
    uint64_t behind_prompts; /* of that: while other requests' were computed */
    bool arrives_late; /* for the first: `waited` is not yet known, but its request will say */
    uint64_t waited;   /* for the first: how long its request did before its latency began */
    uint64_t time;
    uint64_t process; /* its number */
};

static inline enum model_role role_of(const struct model *model)
{
    return model->about.role < MODEL_ROLE_LIMIT ? (enum model_role)model->about.role : MODEL_MAIN;
}

/* When it arrived, if that is known, and else when its first pass began. */
static inline uint64_t request_began(const struct request *request)
{
    return MIN((uint64_t)request->account.arrival, request->start);
}

struct time_split request_split(const struct request *request);

/* An estimate: the share of its prefill that the tokens of its cache miss have. */
uint64_t cache_miss_ns(const struct request *request);

/* The length of its prompt as a report gives it: what was computed for it, by whomever. */
static inline uint64_t request_prompt_tokens(const struct request *request)
{
    return request->shares_prompt ? request->cached_tokens : request->prompt_tokens;
}

#endif
