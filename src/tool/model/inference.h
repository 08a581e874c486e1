/* What the parts that follow an inference share. Their functions are listed below, by file.
 *
 * An event names its request by a context and a sequence in it. Those are used again, so here they
 * make a slot, which holds one request after another. The recorder sees to it that the events of a
 * slot come in order, whichever threads raise them. */
#ifndef TOOL_MODEL_INFERENCE_H
#define TOOL_MODEL_INFERENCE_H

#include "tool/model/reading.h"

/* A request's latest decode pass. The times are those in which its thread ran. */
struct round {
    uint64_t members; /* the pass's requests; 0 if it held a prompt, and so compares with nothing */
    uint64_t width;   /* all of its tokens */
    uint64_t pass_ns;
    uint64_t draft_ns;
    uint64_t tokens; /* that the request got from it */
};

/* Rounds that compare with each other. Those of the least width are the references. */
struct like_rounds {
    uint64_t members;
    uint64_t first_token;
    uint64_t least_width;
    uint64_t pass_ns; /* of the references */
    uint64_t draft_ns;
    struct draft_costs costs;
};

/* For a context, since its last pass. */
struct drafting {
    uint64_t ns;
    uint64_t running_ns;
    unsigned drafters;
};

typedef VECTOR(struct token) tokens;

/* A request, with what it takes to follow it. */
struct open_request {
    struct request request;
    const struct process *process; /* until it is over */
    uint32_t slot;
    int64_t recorded_number; /* as its process has it, or UNKNOWN */
    bool is_inferred;        /* the program does not say when it ends */
    bool is_over;
    bool is_told;
    bool is_in_slot;
    bool keeps_cache; /* that the slot's request before left */

    bool awaits_first_token;
    bool has_token;         /* since its last pass */
    uint64_t pass_position; /* where its part of its latest pass began */
    uint64_t pass_count;    /* and how long that was */
    uint64_t pass_tokens;   /* sampled since */
    int64_t first_id;       /* of those */
    int64_t since;          /* what the next token's latency counts from, or UNKNOWN */
    int64_t began;          /* the same, for its first token */
    bool has_unmarked_pass; /* its first, which has yet to be given its prompt */
    bool has_prompt_text;
    uint64_t prompt_length; /* by those texts */
    token_ids sent;         /* the ids or hashes of the only one, for prompt_cache.c */
    bool is_sent_hashed;

    /* For its drafts. */
    uint64_t sampled_end; /* the position after its latest token's logits, if a draft's */
    bool is_replay;       /* its latest pass repeats a draft that was accepted in part */
    tokens unsent;        /* of an accepted draft: a server may yet end the answer before them */
    uint64_t drafted_ns;  /* its context's, at its latest token */
    struct round round;
    struct like_rounds like_rounds[8]; /* by their members */

    struct client *client; /* until that has been answered and this is over */
    bool has_sought_client;
    bool was_released; /* its end was recorded */

    /* By what a scheduler tells. */
    bool has_told_wait;   /* what it waited for */
    bool awaits_resuming; /* it was preempted, and no pass has held it since */
    bool has_lost_pace;   /* it was preempted since its latest token */

    /* For server_log.c. */
    bool is_held;
    bool was_held;
    bool is_answered;
    uint64_t slot_ended; /* the `end` of its slot's request before */

    uint64_t end_before_part; /* under --keep: its `end` when this part began, or 0 */

    /* For its account. */
    uint64_t thread;    /* the serial + 1 of the one that ran its last pass; 0 during a pass */
    uint64_t busy_ns;   /* that thread's, then */
    uint64_t idle_from; /* and the time */
    uint64_t stall_since_token;
    struct blocker blocker;       /* the latest */
    uint64_t slot_freed;          /* before it began, if all slots were busy until then */
    struct blocker prompt_before; /* the last that was computed before it began */
    uint64_t prompt_before_ended;
    uint64_t pass_before_ended;
    uint64_t preempted_at; /* or 0 once it has caught up */
};

/* One HTTP request to a server, which may hold several prompts. */
struct client {
    struct process *process;
    uint64_t number;
    int64_t arrival; /* or UNKNOWN */
    int64_t bytes;
    uint64_t queued;       /* when its thread last tokenized, or else began to read */
    uint64_t longest_text; /* in tokens */
    uint64_t requests;     /* that are tied to it */
    uint64_t running;      /* of those, not yet told */
    bool wants_ranks;
    bool is_known_by_prompt;
    bool is_in_doubt; /* a request may be its own, or another client's */
    bool is_passed_on;

    bool is_answered;
    bool was_cut_off;
    bool is_waiting; /* still, where a running recording was read to */
    uint64_t answered;
    enum request_ending ending;
    enum overflow overflow;
    VECTOR(struct open_request *) ended; /* and waiting for the answer */
};

struct slot {
    uint32_t context;
    int64_t sequence;
    struct open_request *latest; /* or NULL */
    bool has_passes;
    request_faults early_faults; /* of a prompt that was tokenized for its next request */
    uint64_t cached_tokens;
    bool is_busy;
    uint64_t started;         /* when the server turned to its next prompt, or 0 */
    uint64_t taken_as;        /* its context's `slots_taken`, when it became so */
    uint64_t freed_when_full; /* when it last was, if all others were busy; else 0 */
};

/* A further token from a prompt's logits, in an old trace. Another sequence may share that prompt,
 * and take it. */
struct spare_token {
    struct open_request *source;
    int64_t id;
    uint64_t time;
    struct place place;
    struct text text; /* its bytes are NULL without one */
};

struct context {
    struct place place; /* of the last pass */
    bool has_token;     /* since then */
    bool has_sampled;
    bool has_texts; /* its tokens are turned into text */
    bool has_inferred_requests;
    struct context *target; /* of a draft model's */
    struct drafting drafting;
    uint64_t drafted_ns; /* all so far, with a draft model's passes over prompts */
    uint64_t passes_open;
    uint64_t idle_from;
    tokens owed;     /* by the last decode pass, while no token has come of it */
    tokens textless; /* sampled, and not yet turned into text */
    VECTOR(struct spare_token) spares;
    uint16_t model;
    struct limits limits;
    uint64_t cached_tokens;
    bool tells_cache_use; /* so that it is not the sum of the slots' */
    int64_t busy_slots;
    uint64_t slots_taken;
};

/* A text that was tokenized, and waits for the request that reads it. */
struct prompt {
    uint64_t number; /* from 1 */
    uint64_t process;
    uint32_t slot;         /* 0 if the program did not say */
    struct client *client; /* or NULL */
    uint64_t count;
    token_ids ids;
    token_ids hashes;
    string_builder text;
};

struct inference {
    struct map context_keys;
    VECTOR(struct context *) contexts; /* from 1 */
    struct map slot_keys;
    VECTOR(struct slot *) slots; /* from 1 */
    int64_t token_numbers;
    uint64_t request_numbers;
    VECTOR(struct open_request *) unanswered; /* over, but it is not yet known how */
    VECTOR(struct open_request *) held;       /* over, and waiting for the server's log */
    struct server_log *log;                   /* NULL until it has a line */
    VECTOR(struct prompt) prompts;
    uint64_t prompt_numbers;
    struct prompt_cache *prompt_cache;
    VECTOR(struct client *) clients; /* in the order of their arrival */

    /* In the tail of a file, a request may be that of a client whose arrival was not read. Until
     * the server has been idle, only a prompt that no other client has tells that it is not. */
    bool has_been_idle;
    uint64_t unread_pass_ended;
    uint64_t texts_taken;
    uint64_t last_text_length;
    token_ids last_text; /* empty under --no-text */
    bool has_twin_texts;
};

static inline int64_t time_before(uint64_t time, int64_t ns)
{
    return (int64_t)((time - MIN((uint64_t)ns, time)) & INT64_MAX);
}

/* Returns the first of the new ones, or NULL for none. */
static inline int32_t *token_ids_extend(token_ids *ids, size_t count)
{
    return count ? vector_at(ids, ids->count + count - 1) - (count - 1) : NULL;
}

static inline void token_ids_copy(token_ids *to, const token_ids *from)
{
    to->count = 0;
    if (from->count > 0)
        memcpy(token_ids_extend(to, from->count), from->items, from->count * sizeof *from->items);
}

static inline struct context *context_at(const struct reader *reader, uint32_t number)
{
    return reader->inference->contexts.items[number];
}

static inline struct slot *slot_at(const struct reader *reader, uint32_t number)
{
    return reader->inference->slots.items[number];
}

static inline struct context *context_of_slot(const struct reader *reader, uint32_t slot)
{
    return context_at(reader, slot_at(reader, slot)->context);
}

/* NULL if it holds none, or one that is over. */
static inline struct open_request *request_in(const struct reader *reader, uint32_t slot)
{
    struct open_request *open = slot ? slot_at(reader, slot)->latest : NULL;
    return open && !open->is_over ? open : NULL;
}

/* Other readings of a kept recording begin a whole part before what they tell. */
static inline bool may_have_unread_clients(const struct reader *reader)
{
    const struct trace *trace = reader->trace;
    return trace->follower.tail_size > 0 && trace->file.unread_ns > 0 &&
           !reader->inference->has_been_idle;
}

/* inference.c */

uint32_t context_number(struct reader *reader, struct process *process, uint64_t context);
uint32_t slot_number(struct reader *reader, struct process *process, uint64_t context,
                     int64_t sequence);

/* Follows an event of an inference, and fills in whose it is. */
void inference_follow(struct reader *reader, struct track *track, struct event *event);

/* Events are missing, so the next tokens have no latency. */
void inference_lose_track(struct reader *reader);

/* In a file that is still growing: tells what has waited long enough. */
void inference_settle(struct reader *reader);
void inference_end_process(struct reader *reader, struct process *process);
void inference_finish(struct reader *reader);

/* parts.c: for a request that is not told, since its beginning was not read. */
void history_leave_out(struct reader *reader);

/* passes.c */

void pass_begin(struct reader *reader, struct track *track, struct span *span,
                const struct batch_event *batch);

/* Returns the part's slot, or 0 if it makes no sense. */
uint32_t pass_add_part(struct reader *reader, struct track *track,
                       const struct sequence_event *event);

/* Returns whether a step begins a pass of an engine that marks none. */
bool pass_begins_unmarked(struct reader *reader, const struct track *track, uint32_t slot,
                          enum step step);

/* However its span ended. */
void pass_end(struct reader *reader, struct track *track, const struct span *span);
void pass_end_wait(struct reader *reader, const struct span *span);

/* requests.c */

/* Ends the slot's request before it. `recorded_number` may be UNKNOWN. */
struct open_request *request_begin(struct reader *reader, const struct track *track, uint32_t slot,
                                   int64_t recorded_number, bool keeps_cache);

/* Work on it began before a tail, so it gets no figures and no client. */
void request_began_unread(struct open_request *open);

/* Begins one for an event of a request whose beginning was lost, or lies before a tail. */
struct open_request *request_begin_untold(struct reader *reader, const struct track *track,
                                          uint32_t slot, int64_t recorded_number);

/* The slot's request if it has this number, which is new unless its beginning was lost. */
struct open_request *request_numbered(struct reader *reader, const struct track *track,
                                      uint32_t slot, int64_t recorded_number);
void request_share_prompt(struct reader *reader, struct open_request *open,
                          struct open_request *source);
void request_set_place(const struct reader *reader, const struct track *track,
                       struct open_request *open, struct place place);
void request_add_ids(struct open_request *open, uint64_t position, struct list ids);
void request_add_fault(request_faults *faults, const struct fault_event *fault, uint64_t time);
void request_end(struct reader *reader, struct open_request *open, enum request_ending ending);

/* For one that is over, and waits for no answer. */
void request_conclude(struct reader *reader, struct open_request *open);

/* Tells observers of it, though it may go on. */
void request_tell(struct reader *reader, struct open_request *open);

/* Tells the unanswered requests of the models that have sampled, or of all. */
void requests_decide(struct reader *reader, bool of_all);

/* The trace's number for a request that its process numbers so. */
uint64_t request_number_for(struct reader *reader, struct process *process, uint64_t recorded);

/* tokens.c */

/* `position` may be UNKNOWN. */
void token_add(struct reader *reader, struct open_request *open, int64_t id, int64_t position,
               uint64_t time);

/* Returns false for one that its client never gets. */
bool token_is_delivered(struct open_request *open, const struct token_event *event);

/* Tells the tokens of an accepted draft, as far as they came from logits up to `last_position`. */
void tokens_send(struct reader *reader, struct open_request *open, int64_t last_position);

/* Returns whether a token was waiting for this text. */
bool token_add_text(struct reader *reader, const struct slot *slot, int64_t id, struct text text);

/* Where Sonde sees no sampling, a decode pass stands for its token. */
void token_owe(struct reader *reader, struct open_request *open, const struct span *pass);

/* Tells the tokens that wait in a context: of one request, or with NULL of all. */
void tokens_settle(struct reader *reader, struct context *context, const struct request *only);

/* prompts.c */

void prompt_begin(struct reader *reader, struct track *track, uint32_t slot);
void prompt_add(struct reader *reader, const struct track *track, uint32_t slot,
                const struct tokenized_event *event);

/* After each part of a prefill: gives the request its text, once it is clear which that is. */
void prompt_claim(struct reader *reader, const struct track *track, struct open_request *open);

/* For a request whose encoder has read so many tokens, which are not among its decoder's. */
void prompt_claim_encoded(struct reader *reader, const struct track *track,
                          struct open_request *open, uint64_t count);

/* At its first token or its end: ties it to its client, if that has not been done. */
void prompt_find_client(struct reader *reader, struct open_request *open);

/* With what is cached; UNKNOWN while the texts of several clients fit. */
int64_t prompt_length(const struct reader *reader, const struct open_request *open);

void prompts_forget(struct reader *reader, const struct client *client);

/* prompt_cache.c */

/* When a slot is given to a request, and again when that begins. */
void prompt_cache_take(struct reader *reader, uint32_t number, uint64_t time);
void prompt_cache_follow(struct reader *reader, const struct track *track, uint32_t number,
                         const struct slot_event *event);

/* At its first token: notes in its account whether it has missed the cache. */
void prompt_cache_judge(struct reader *reader, struct open_request *open);
void prompt_cache_end(struct reader *reader, struct open_request *open);

/* clients.c */

void client_arrive(struct reader *reader, struct track *track, const struct arrival_event *event);
void client_answer(struct reader *reader, struct track *track, const struct answer_event *event);
struct client *client_of_track(const struct reader *reader, const struct track *track);

/* Whether it was waiting when the request began. */
bool client_may_own(const struct client *client, const struct request *request);

/* How many clients that have no request yet came before it. */
size_t client_place_in_queue(const struct reader *reader, const struct client *client);
void client_tie(struct reader *reader, struct client *client, struct open_request *open);

/* For a request whose prompt is no client's text. */
void client_seek(struct reader *reader, struct open_request *open);
void clients_settle(struct reader *reader);
void clients_end_process(struct reader *reader, const struct process *process);

/* For one that is still waiting. */
struct request client_as_request(const struct reader *reader, const struct client *client);

/* server_log.c */

/* Both times are the file's own. A track's and the trace's stand still while a kept part is read
 * again after its accounts. */
void server_log_follow(struct reader *reader, const struct event *event, uint64_t now);

/* Whether the log may have lines on it. */
bool server_log_covers(const struct reader *reader, const struct request *request);

/* For one that is over. Returns whether it will be concluded later. */
bool server_log_holds(struct reader *reader, struct open_request *open);

/* Concludes those whose lines must have been read by now: with UINT64_MAX, all. */
void server_log_settle(struct reader *reader, uint64_t now);

/* Just before it is told. */
void server_log_complete(struct reader *reader, struct open_request *open);

/* slots.c */

void slot_follow(struct reader *reader, const struct track *track, uint32_t number,
                 const struct slot_event *event);
void slot_hold(struct reader *reader, struct slot *slot, uint64_t count);
void slot_set_busy(struct reader *reader, struct slot *slot, bool is_busy, uint64_t time);

/* How many slots were taken before this one, for clients that are not yet known. */
size_t slot_place_in_queue(const struct reader *reader, const struct process *process,
                           uint32_t own);

/* accounts.c */

struct request_account account_new(void);

/* Once its start is known. `arrival` may be UNKNOWN. */
void account_arrive(struct request *request, const struct process *process, int64_t arrival);
void account_explain_wait(struct open_request *open, const struct client *client);
void account_start(struct reader *reader, const struct track *track, struct open_request *open,
                   uint64_t time);

/* For each part of a pass, and at the pass's end. */
void account_join(struct reader *reader, const struct track *track, struct open_request *open);
void account_pass(struct reader *reader, struct track *track, const struct span *span);
void account_stage(struct reader *reader, struct track *track, const struct span *span);

/* preemptions.c */

void preemption_begin(struct open_request *open, uint64_t time);

/* It has computed something new, or has ended. */
void preemption_end(struct open_request *open, uint64_t time);

/* In place of counting a part of a prefill as prompt, if its request has been preempted. */
void preemption_count_part(struct open_request *open, const struct batch_part *part, uint64_t time);

/* drafts.c */

/* At the end of a pass that succeeded, and of a stage. */
void drafts_pass(struct reader *reader, const struct track *track, const struct span *span);
void drafts_stage(struct reader *reader, const struct track *track, const struct span *span);

/* For each token that is sampled, before it is in `pass_tokens`. */
void drafts_sampled(struct open_request *open);

/* Completes the request's account. */
void drafts_settle(struct open_request *open);

/* old_traces.c */

/* Whether a pass in this context may be an unmarked draft model's, or its target's. */
bool guess_takes_turns(const struct reader *reader, const struct track *track,
                       const struct context *context);

struct open_request *guess_request_of_part(struct reader *reader, const struct track *track,
                                           uint32_t slot, const struct sequence_event *part);
void guess_request_of_token(struct reader *reader, const struct track *track, uint32_t slot,
                            int64_t id);
int64_t guess_position(const struct open_request *open);
void spare_add_text(struct reader *reader, uint32_t slot, int64_t id, struct text text);

/* Those that nobody took are their own sequence's after all: of one request, or with NULL of all.
 */
void spares_settle(struct reader *reader, struct context *context, const struct open_request *only);

#endif
