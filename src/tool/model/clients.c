/* Ties a server's clients to the requests that it runs for them.
 *
 * A client's thread tokenizes its prompt, and prompts.c finds the request that reads it. A prompt
 * that was not tokenized in one piece is tied only if no other client can have sent it. A request
 * is told once its client has been answered, since only the answer says how it ended. */
#include "tool/model/inference.h"

enum {
    MAX_CLIENTS = 1 << 12
};

/* Clients that reached a router within this time of each other are as good as one. */
static const uint64_t SAME_MOMENT_NS = 20000000;

/* A router's events may be read this much before those of its children. */
static const uint64_t ROUTER_LEAD_NS = 3000000000;

static struct client *client_numbered(const struct reader *reader, uint64_t process,
                                      uint64_t number)
{
    vector_each (client, &reader->inference->clients) {
        if ((*client)->process->id.number == process && (*client)->number == number)
            return *client;
    }
    return NULL;
}

/* A router passes a body on as it is, to a child of its own. Returns when it had it, or UNKNOWN if
 * several clients fit. */
static int64_t arrival_at_router(const struct reader *reader, const struct client *client,
                                 uint64_t now)
{
    struct client *first = NULL;
    bool is_in_doubt = false;
    vector_each (each, &reader->inference->clients) {
        struct client *other = *each;
        if (other->process->id.pid != client->process->parent || other->process->slots.count > 0 ||
            other->is_passed_on || (other->is_answered && other->answered < now) ||
            other->bytes != client->bytes || other->arrival > (int64_t)now)
            continue;
        first = first ? first : other;
        is_in_doubt |=
            other->is_in_doubt || (uint64_t)llabs(other->arrival - first->arrival) > SAME_MOMENT_NS;
        other->is_in_doubt = is_in_doubt;
    }
    if (!first)
        return client->arrival;
    first->is_passed_on = true;
    return is_in_doubt ? UNKNOWN : first->arrival;
}

static void forget(struct reader *reader, struct client *client)
{
    struct inference *inference = reader->inference;
    size_t at = 0;
    while (inference->clients.items[at] != client)
        at++;
    memmove(inference->clients.items + at, inference->clients.items + at + 1,
            (--inference->clients.count - at) * sizeof(struct client *));
    prompts_forget(reader, client);
    release(client->ended.items);
    release(client);
}

/* All that can be said of a client for which nothing has been computed. */
static struct request request_of(const struct reader *reader, const struct client *client,
                                 uint64_t now)
{
    const struct process *process = client->process;
    static const struct context none = {.limits = {UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN}};
    const struct context *context = process->serving ? context_at(reader, process->serving) : &none;
    struct request request = {
        .process = process->id,
        .sequence = UNKNOWN,
        .place = {PHASE_OTHER, false, context->model, process->serving, UNKNOWN},
        .first_work = UNKNOWN,
        .ending = client->ending,
        .start = now,
        .end = now,
        .account = account_new(),
    };
    request.place.is_left_out =
        process->is_left_out || trace_model(reader->trace, context->model)->is_left_out;
    request.account.overflow = client->overflow;
    request.account.sent_tokens = client->longest_text;
    request.account.limits = context->limits;
    account_arrive(&request, process, client->arrival);
    if (context->busy_slots == context->limits.slots)
        request.account.slot_wait_ns = request_split(&request).queue;
    return request;
}

static bool is_complete(uint64_t ending)
{
    return ending == ENDING_STOP || ending == ENDING_LIMIT;
}

static bool has_no_request(const struct client *client)
{
    return client->requests == 0 && !client->is_in_doubt && client->process->serving;
}

static void tell_unserved(struct reader *reader, const struct client *client)
{
    struct open_request open = {request_of(reader, client, client->answered)};
    open.request.number = reader->inference->request_numbers++;
    open.request.place.is_left_out |= !trace_holds_request(reader->trace, open.request.number);
    open.request.account.was_cut_off = client->was_cut_off;
    request_tell(reader, &open);
}

/* Whether a request that began before this answer has yet to be tied. */
static bool may_be_running(const struct reader *reader, const struct client *client)
{
    vector_each (slot, &client->process->slots) {
        const struct open_request *open = request_in(reader, *slot);
        if (open && !open->has_sought_client && open->request.start <= client->answered)
            return true;
    }
    return false;
}

static void apply_answer(const struct client *client, struct open_request *open)
{
    struct request *request = &open->request;
    request->account.overflow = client->overflow;
    request->account.was_cut_off = client->was_cut_off && !open->was_released;
    /* Of several requests, some may have finished before their client left or another failed. */
    bool was_finished = client->requests > 1 && open->was_released && request->has_tokens &&
                        request->end < client->answered &&
                        (client->ending == ENDING_CANCELLED || client->ending == ENDING_ERROR);
    bool has_stopped =
        request->ending == ENDING_STOP || (client->was_cut_off && open->was_released);
    if (client->ending != ENDING_UNKNOWN && !was_finished && !has_stopped)
        request->ending = client->ending;
}

static bool is_tie_in_doubt(const struct reader *reader, const struct open_request *open)
{
    const struct inference *inference = reader->inference;
    return may_have_unread_clients(reader) &&
           (!open->has_prompt_text || inference->has_twin_texts || inference->texts_taken < 2 ||
            (open->is_over && open->prompt_length != open->request.prompt_end));
}

/* Its client may be another's, so only what the server did for it is known. */
static void forget_arrival(struct request_account *account)
{
    account->arrival = UNKNOWN;
    account->load_ns = account->slot_wait_ns = 0;
    account->queued_by = (struct blocker){UNKNOWN};
}

/* Tells what has waited for the answer, and forgets the client once nothing more can be its. */
static void settle(struct reader *reader, struct client *client)
{
    if (!client->is_answered)
        return;
    vector_each (open, &client->ended) {
        if (is_tie_in_doubt(reader, *open))
            forget_arrival(&(*open)->request.account);
        else
            apply_answer(client, *open);
        (*open)->client = NULL;
        request_conclude(reader, *open);
    }
    client->running -= client->ended.count;
    client->ended.count = 0;
    bool may_be_passed_on = client->process->slots.count == 0 && !client->is_passed_on &&
                            reader->trace->duration < client->answered + ROUTER_LEAD_NS;
    if (client->running > 0 || may_be_passed_on || may_be_running(reader, client))
        return;
    if (has_no_request(client) && !client->is_waiting && !is_complete(client->ending) &&
        (!may_have_unread_clients(reader) || client->ending == ENDING_ERROR))
        tell_unserved(reader, client);
    forget(reader, client);
}

void clients_settle(struct reader *reader)
{
    const struct inference *inference = reader->inference;
    for (size_t at = 0, count = 0; at < (count = inference->clients.count);) {
        settle(reader, inference->clients.items[at]);
        at += inference->clients.count == count;
    }
}

void client_arrive(struct reader *reader, struct track *track, const struct arrival_event *event)
{
    struct inference *inference = reader->inference;
    track->client = 0;
    if (inference->clients.count == MAX_CLIENTS)
        return;
    struct client *client = NEW(struct client);
    *client = (struct client){.process = track->process,
                              .number = event->client,
                              .arrival = time_before(track->now, MAX(event->waited_ns, 0)),
                              .bytes = event->bytes,
                              .queued = track->now};
    client->wants_ranks =
        text_equal(text_prefix(event->route, strlen("rerank")), text_of("rerank"));
    client->arrival = arrival_at_router(reader, client, track->now);
    clients_settle(reader);
    track->client = event->client;
    track->process->has_clients = true;
    *vector_push(&inference->clients) = client;
}

/* Of two clients that sent the same prompt at the same moment, the server may have taken the other
 * first. That shows when one gets a whole answer without a request, and then they change places. */
static struct client *twin_with_request(const struct reader *reader, struct client *client)
{
    struct client *twin = NULL;
    vector_each (each, &reader->inference->clients) {
        struct client *other = *each;
        if (other->process == client->process && !other->is_answered && other->requests == 1 &&
            other->is_known_by_prompt && other->longest_text == client->longest_text &&
            (!twin || other->ended.count > twin->ended.count))
            twin = other;
    }
    if (!twin)
        return client;
    uint64_t number = client->number;
    client->number = twin->number;
    twin->number = number;
    return twin;
}

void client_answer(struct reader *reader, struct track *track, const struct answer_event *event)
{
    struct client *client = client_numbered(reader, track->process->id.number, event->client);
    track->client = 0;
    if (!client || client->is_answered)
        return;
    if (is_complete(event->ending) && has_no_request(client) && !may_have_unread_clients(reader))
        client = twin_with_request(reader, client);
    client->is_answered = true;
    client->answered = track->now;
    client->ending =
        event->ending < ENDING_UNANSWERED ? (enum request_ending)event->ending : ENDING_UNKNOWN;
    client->overflow = event->overflow < OVERFLOW_LIMIT ? (enum overflow)event->overflow : 0;
    settle(reader, client);
}

struct client *client_of_track(const struct reader *reader, const struct track *track)
{
    return track->client ? client_numbered(reader, track->process->id.number, track->client) : NULL;
}

bool client_may_own(const struct client *client, const struct request *request)
{
    return client->process->id.number == request->process.number &&
           client->arrival <= (int64_t)request->start &&
           (!client->is_answered || client->answered >= request->start);
}

size_t client_place_in_queue(const struct reader *reader, const struct client *client)
{
    size_t before = 0;
    vector_each (other, &reader->inference->clients)
        before += (*other)->process == client->process && has_no_request(*other) &&
                  !(*other)->is_answered && (*other)->queued < client->queued;
    return before;
}

void client_tie(struct reader *reader, struct client *client, struct open_request *open)
{
    if (open->has_sought_client)
        return;
    open->has_sought_client = true;
    open->client = client;
    client->requests++;
    client->running++;
    account_arrive(&open->request, client->process, client->arrival);
    account_explain_wait(open, client);
    if (is_tie_in_doubt(reader, open))
        forget_arrival(&open->request.account);
}

void client_seek(struct reader *reader, struct open_request *open)
{
    if (open->has_sought_client)
        return;
    struct client *only = NULL;
    size_t count = 0;
    vector_each (client, &reader->inference->clients) {
        if (client_may_own(*client, &open->request) && !(*client)->is_known_by_prompt) {
            only = *client;
            count++;
        }
    }
    vector_each (client, &reader->inference->clients) {
        if (count > 1 && client_may_own(*client, &open->request))
            (*client)->is_in_doubt = true;
    }
    if (count == 1)
        client_tie(reader, only, open);
    open->has_sought_client = true;
}

void clients_end_process(struct reader *reader, const struct process *process)
{
    vector_each (client, &reader->inference->clients) {
        (*client)->is_passed_on |= (*client)->process == process;
        if ((*client)->process == process && !(*client)->is_answered) {
            (*client)->is_answered = true;
            (*client)->is_waiting = reader->is_at_present;
            (*client)->was_cut_off = !reader->is_at_present;
            (*client)->ending = process->has_exited ? ENDING_ERROR : ENDING_UNKNOWN;
            (*client)->answered = MAX(process->now, (uint64_t)MAX((*client)->arrival, 0));
        }
    }
    clients_settle(reader);
}

struct request client_as_request(const struct reader *reader, const struct client *client)
{
    struct request request = request_of(reader, client, reader->trace->duration);
    request.number = NO_NUMBER_YET;
    return request;
}
