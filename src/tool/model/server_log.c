/* Ties what Ollama's server has logged to the requests that its runners computed.
 *
 * A line names no request. An answer says how long ago its request arrived, so it belongs to one
 * that began since and had its last token just before. A cut belongs to a prompt of the length that
 * it left. A request that is over waits here until its lines must have been read. */
#include "tool/dialect/remedies.h"
#include "tool/model/inference.h"

/* Threads and processes reach the file up to a second apart. */
static const uint64_t READ_BY_NS = 1500000000;

/* An answer is logged within this time of its last token. */
static const uint64_t ANSWERED_BY_NS = 2000000000;

/* A line's time is when it was read, which on a busy machine is this much after it was written.
 * Past a minute, a duration is also rounded down to seconds. */
static const uint64_t LATE_LINE_NS = 100000000;
static const uint64_t ROUNDED_FROM_NS = 60000000000;
static const uint64_t ROUNDED_BY_NS = 1000000000;

enum {
    MOST_KEPT = 1 << 10, /* of each list; the oldest go first */
};

struct logged_answer {
    uint64_t arrival;
    uint64_t time;
};

struct logged_cut {
    uint64_t time;
    uint64_t sent;
    uint64_t kept;
};

struct logged_load {
    uint64_t began;
    uint64_t time;
    struct text path;
    int64_t slot_size;
};

struct server_log {
    VECTOR(struct logged_answer) answers;
    VECTOR(struct logged_cut) cuts;
    VECTOR(struct logged_load) loads;
};

#define REMOVE_AT(vector, index)                                      \
    memmove((vector)->items + (index), (vector)->items + (index) + 1, \
            (--(vector)->count - (index)) * sizeof *(vector)->items) /* NOLINT */

static uint64_t before(uint64_t time, uint64_t ns)
{
    return time - MIN(ns, time);
}

void server_log_follow(struct reader *reader, const struct event *event, uint64_t now)
{
    const union event_fields *fields = event->fields;
    struct server_log *log = reader->inference->log ?: NEW(struct server_log);
    reader->inference->log = log;
    uint64_t time = before(now, fields->logged_answer.age_ns);
    if (event->kind == EVENT_LOGGED_ANSWER) {
        if (log->answers.count == MOST_KEPT)
            server_log_settle(reader, UINT64_MAX);
        *vector_push(&log->answers) =
            (struct logged_answer){before(time, fields->logged_answer.duration_ns), time};
    } else if (event->kind == EVENT_LOGGED_LOAD) {
        const struct logged_load_event *load = &fields->logged_load;
        if (log->loads.count == MOST_KEPT) {
            release((void *)log->loads.items->path.bytes);
            REMOVE_AT(&log->loads, 0);
        }
        *vector_push(&log->loads) = (struct logged_load){before(time, load->duration_ns), time,
                                                         text_copy(load->path), load->slot_size};
    } else if (fields->logged_cut.kept > 0 && fields->logged_cut.sent > fields->logged_cut.kept) {
        if (log->cuts.count == MOST_KEPT)
            REMOVE_AT(&log->cuts, 0);
        *vector_push(&log->cuts) = (struct logged_cut){time, (uint64_t)fields->logged_cut.sent,
                                                       (uint64_t)fields->logged_cut.kept};
    }
}

bool server_log_covers(const struct reader *reader, const struct request *request)
{
    return request->has_started &&
           is_ollama(trace_model(reader->trace, request->place.model)->about.runtime);
}

/* Of the runner that its model had at this time, or NULL. */
static const struct logged_load *load_at(const struct reader *reader, const struct request *request,
                                         uint64_t time)
{
    const struct server_log *log = reader->inference->log;
    struct text path = trace_model(reader->trace, request->place.model)->about.path;
    for (size_t i = log->loads.count; i-- > 0;) {
        const struct logged_load *load = &log->loads.items[i];
        if (load->began < time && text_equal(load->path, path))
            return load;
    }
    return NULL;
}

static uint64_t last_token_of(const struct open_request *open)
{
    return open->since >= 0 ? (uint64_t)open->since : open->request.end;
}

/* Ollama's load_duration also runs from the arrival until the runner is ready. */
static void tie_answer(const struct reader *reader, struct open_request *open,
                       struct logged_answer answer)
{
    struct request *request = &open->request;
    struct request_account *account = &request->account;
    const struct logged_load *load = load_at(reader, request, request->start);
    uint64_t arrival = MIN(answer.arrival, request_began(request));
    open->is_answered = true;
    open->slot_freed = open->slot_ended;
    request->end = MAX(last_token_of(open), request->start); /* a pass after that was in vain */
    account->arrival = (int64_t)(arrival & INT64_MAX);
    account->load_ns = load ? before(MIN(load->time, request->start), arrival) : 0;
    account->slot_wait_ns = 0;
    account->queued_by = (struct blocker){UNKNOWN};
    account_explain_wait(open, &(struct client){0});
}

struct search {
    struct logged_answer answer;
    uint64_t began_since;
    uint64_t within_ns; /* of its last token */
    struct open_request *found;
};

static void consider(const struct reader *reader, struct search *search, struct open_request *open)
{
    if (!open || open->is_answered || open->is_told || open->request.generated_tokens == 0 ||
        !server_log_covers(reader, &open->request))
        return;
    uint64_t start = open->request.start;
    uint64_t last_token = last_token_of(open);
    if (start >= search->began_since && last_token <= search->answer.time &&
        search->answer.time - last_token <= search->within_ns &&
        last_token - start <= search->answer.time - search->answer.arrival + ROUNDED_BY_NS &&
        (!search->found || start < search->found->request.start))
        search->found = open;
}

/* The first to have begun, since a later one may also fit a later answer. The closest fit is
 * tried first, since a request that its client gave up has no answer of its own. */
static struct open_request *request_of(const struct reader *reader, struct logged_answer answer)
{
    bool is_rounded = answer.time - answer.arrival >= ROUNDED_FROM_NS;
    uint64_t earliest = before(answer.arrival, is_rounded ? ROUNDED_BY_NS : 0);
    struct search searches[] = {{answer, earliest, LATE_LINE_NS},
                                {answer, earliest, ANSWERED_BY_NS},
                                {answer, before(earliest, LATE_LINE_NS), ANSWERED_BY_NS}};
    for (struct search *search = searches; search < searches + COUNT_OF(searches); search++) {
        vector_each (held, &reader->inference->held)
            consider(reader, search, *held);
        for (uint32_t slot = 1; slot < reader->inference->slots.count; slot++)
            consider(reader, search, request_in(reader, slot));
        if (search->found)
            return search->found;
    }
    return NULL;
}

static void tie_answers(const struct reader *reader, struct server_log *log, uint64_t now)
{
    while (log->answers.count > 0) {
        struct logged_answer answer = log->answers.items[0];
        if (answer.time + READ_BY_NS > now)
            return;
        struct open_request *open = request_of(reader, answer);
        /* One that is still in a pass may yet get another token. */
        if (now != UINT64_MAX && open && !open->is_over && open->thread == 0)
            return;
        if (open)
            tie_answer(reader, open, answer);
        REMOVE_AT(&log->answers, 0);
    }
}

void server_log_settle(struct reader *reader, uint64_t now)
{
    struct inference *inference = reader->inference;
    if (inference->log)
        tie_answers(reader, inference->log, now);
    size_t kept = 0;
    vector_each (held, &inference->held) {
        struct open_request *open = *held;
        if (!open->is_answered && open->request.end + ANSWERED_BY_NS + READ_BY_NS > now) {
            inference->held.items[kept++] = open;
            continue;
        }
        open->is_held = false;
        request_conclude(reader, open);
    }
    inference->held.count = kept;
}

bool server_log_holds(struct reader *reader, struct open_request *open)
{
    if (open->was_held || open->is_told || !server_log_covers(reader, &open->request) ||
        reader->inference->held.count == MOST_KEPT)
        return false;
    open->is_held = open->was_held = true;
    *vector_push(&reader->inference->held) = open;
    return true;
}

void server_log_complete(struct reader *reader, struct open_request *open)
{
    struct server_log *log = reader->inference->log;
    struct request *request = &open->request;
    if (!log || !server_log_covers(reader, request))
        return;
    const struct logged_load *load = load_at(reader, request, request->start);
    if (load && load->slot_size > 0)
        request->account.limits.slot_size = load->slot_size;
    uint64_t since =
        open->is_answered ? before(request_began(request), LATE_LINE_NS + ROUNDED_BY_NS) : 0;
    for (size_t i = 0; i < log->cuts.count; i++) {
        struct logged_cut cut = log->cuts.items[i];
        if (cut.kept == request->prompt_end && cut.time >= since &&
            cut.time <= request->start + READ_BY_NS && load_at(reader, request, cut.time) == load) {
            request->account.sent_tokens = cut.sent;
            request->account.lost_tokens += cut.sent - cut.kept;
            REMOVE_AT(&log->cuts, i);
            return;
        }
    }
}
