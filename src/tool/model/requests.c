/* The life of a request: begun, added to, ended, told. */
#include "tool/model/inference.h"

enum {
    NUMBERS_KEPT = 1 << 16, /* of a process's latest requests, for rows that come late */
    MAX_UNANSWERED = 1 << 10,
    MAX_FAULTS = 16,
    MAX_POSITION = 1 << 22 /* up to which token ids are kept */
};

/* A row may be read before its request's first pass, since another thread records it. */
static struct request_number *number_kept(struct reader *reader, struct process *process,
                                          uint64_t recorded)
{
    struct request_number *kept = vector_at(&process->requests, recorded % NUMBERS_KEPT);
    if (!kept->is_set || kept->recorded != recorded)
        *kept = (struct request_number){recorded, reader->inference->request_numbers++, true};
    return kept;
}

uint64_t request_number_for(struct reader *reader, struct process *process, uint64_t recorded)
{
    return number_kept(reader, process, recorded)->number;
}

static uint64_t take_number(struct reader *reader, struct process *process, int64_t recorded)
{
    if (recorded < 0)
        return reader->inference->request_numbers++;
    struct request_number *kept = number_kept(reader, process, (uint64_t)recorded);
    if (kept->is_taken) /* an old trace may give two requests one number */
        kept->number = reader->inference->request_numbers++;
    kept->is_taken = true;
    return kept->number;
}

static void free_if_done(struct open_request *open)
{
    if (open->is_in_slot || !open->is_told || open->client || open->is_held)
        return;
    vector_each (kept, &open->request.faults)
        release_texts(EVENT_FAULT, &kept->fault);
    release(open->request.faults.items);
    release(open->request.ids.items);
    release(open->sent.items);
    release(open->request.prompt_text.items);
    release(open);
}

void request_set_place(const struct reader *reader, const struct track *track,
                       struct open_request *open, struct place place)
{
    struct request *request = &open->request;
    place.is_left_out = track->process->is_left_out ||
                        trace_model(reader->trace, place.model)->is_left_out ||
                        !trace_holds_request(reader->trace, request->number);
    request->place = place;
    request->process = track->process->id;
    request->first_work = request->phases ? request->first_work : place.token;
    if (place.phase != PHASE_OTHER)
        request->phases |= 1U << place.phase;
}

struct open_request *request_begin(struct reader *reader, const struct track *track,
                                   uint32_t slot_index, int64_t recorded_number, bool keeps_cache)
{
    struct slot *slot = slot_at(reader, slot_index);
    struct open_request *before = slot->latest;
    if (before && !before->is_over)
        request_end(reader, before, ENDING_UNKNOWN);

    const struct pass *pass = track_pass(track);
    uint64_t start = pass ? pass->start : track->now;
    struct open_request *open = NEW(struct open_request);
    *open = (struct open_request){
        .request = {.number = take_number(reader, track->process, recorded_number),
                    .sequence = slot->sequence,
                    .start = start,
                    .end = start,
                    .faults = slot->early_faults,
                    .account = account_new()},
        .process = track->process,
        .slot = slot_index,
        .recorded_number = recorded_number,
        .is_inferred = true,
        .is_in_slot = true,
        .keeps_cache = keeps_cache,
        .since = UNKNOWN,
        .began = UNKNOWN,
        .slot_ended = before ? before->request.end : 0,
        .blocker.request = UNKNOWN,
    };
    slot_set_busy(reader, slot, true, track->now);
    prompt_cache_take(reader, slot_index, track->now);
    struct place place = context_at(reader, slot->context)->place;
    request_set_place(reader, track, open,
                      (struct place){PHASE_OTHER, false, place.model, place.context, UNKNOWN});
    slot->early_faults = (request_faults){0};
    slot->latest = open;
    if (before) {
        if (keeps_cache)
            token_ids_copy(&open->request.ids, &before->request.ids);
        before->is_in_slot = false;
        free_if_done(before);
    }
    return open;
}

void request_began_unread(struct open_request *open)
{
    open->request.began_unread = open->has_sought_client = open->has_prompt_text = true;
    open->is_inferred = false;
}

struct open_request *request_begin_untold(struct reader *reader, const struct track *track,
                                          uint32_t slot, int64_t recorded_number)
{
    bool may_be_unread = recorded_number >= 0 || !slot_at(reader, slot)->latest;
    struct open_request *open = request_begin(reader, track, slot, recorded_number, false);
    if (reader->trace->file.unread_ns == 0 || !may_be_unread)
        return open;
    request_began_unread(open);
    if (!track->process->serving)
        track->process->serving = slot_at(reader, slot)->context;
    return open;
}

struct open_request *request_numbered(struct reader *reader, const struct track *track,
                                      uint32_t slot, int64_t recorded_number)
{
    struct open_request *open = request_in(reader, slot);
    if (open && open->recorded_number == recorded_number)
        return open;
    return request_begin_untold(reader, track, slot, recorded_number);
}

void request_share_prompt(struct reader *reader, struct open_request *open,
                          struct open_request *source)
{
    prompt_find_client(reader, source);
    struct request *request = &open->request;
    const struct request *shared = &source->request;
    request->has_prompt = shared->has_prompt;
    request->began_unread = shared->began_unread;
    request->shares_prompt = true;
    request->cached_tokens = shared->cached_tokens + shared->prompt_tokens;
    request->position = request->prompt_end = shared->prompt_end;
    request->has_started = true;
    request->start = shared->start;
    if (source->client)
        client_tie(reader, source->client, open);
    request->account.limits = shared->account.limits;
    open->has_sought_client = true;
    request->end = request->prefill_end = shared->prefill_end;
    request->has_ids = shared->has_ids;
    token_ids_copy(&request->ids, &shared->ids);
    append(&request->prompt_text, built(&shared->prompt_text));
    open->awaits_first_token = open->has_prompt_text = true;
    open->since = open->began = source->began;
}

/* What lay past `position` is gone from the cache: a rejected draft, or an earlier request's. */
void request_add_ids(struct open_request *open, uint64_t position, struct list ids)
{
    token_ids *kept = &open->request.ids;
    open->request.has_ids |= ids.count > 0;
    kept->count = MIN(kept->count, position);
    if (ids.count == 0 || position >= MAX_POSITION)
        return;
    size_t unseen = position - kept->count;
    int32_t *added = token_ids_extend(kept, unseen + ids.count);
    for (size_t i = 0; i < unseen; i++)
        added[i] = UNKNOWN;
    for (size_t i = 0; i < ids.count; i++)
        added[unseen + i] = (int32_t)ids.items[i];
}

void request_add_fault(request_faults *faults, const struct fault_event *fault, uint64_t time)
{
    vector_each (known, faults) {
        if (text_equal(known->fault.code, fault->code))
            return;
    }
    if (faults->count == MAX_FAULTS)
        return;
    struct request_fault kept = {*fault, time};
    keep_texts(EVENT_FAULT, &kept.fault);
    *vector_push(faults) = kept;
}

void request_tell(struct reader *reader, struct open_request *open)
{
    if (open->is_told)
        return;
    tokens_send(reader, open, INT64_MAX);
    drafts_settle(open);
    server_log_complete(reader, open);
    open->is_told = true;
    if (open->request.began_unread) {
        history_leave_out(reader);
        return;
    }
    if (reader->trace->requests++ == 0 || open->request.number < reader->trace->first_request)
        reader->trace->first_request = open->request.number;
    reader->trace->selected_requests += !open->request.place.is_left_out;
    NOTIFY(reader, on_request, &open->request);
}

/* A request that ended without a result was cancelled if its model answers others. Else the
 * program may only want the prompt computed, or not say what it samples. */
void requests_decide(struct reader *reader, bool of_all)
{
    struct inference *inference = reader->inference;
    size_t kept = 0;
    vector_each (waiting, &inference->unanswered) {
        struct open_request *open = *waiting;
        bool answers = trace_model(reader->trace, open->request.place.model)->has_sampled;
        if (!answers && !of_all) {
            inference->unanswered.items[kept++] = open;
            continue;
        }
        open->request.ending = answers ? ENDING_CANCELLED : ENDING_UNKNOWN;
        request_tell(reader, open);
        free_if_done(open);
    }
    inference->unanswered.count = kept;
}

void request_conclude(struct reader *reader, struct open_request *open)
{
    if (server_log_holds(reader, open))
        return;
    if (open->request.ending != ENDING_UNANSWERED || open->is_told) {
        request_tell(reader, open);
        free_if_done(open);
        return;
    }
    *vector_push(&reader->inference->unanswered) = open;
    bool is_full = reader->inference->unanswered.count == MAX_UNANSWERED;
    if (is_full || trace_model(reader->trace, open->request.place.model)->has_sampled)
        requests_decide(reader, is_full);
}

void request_end(struct reader *reader, struct open_request *open, enum request_ending ending)
{
    struct context *context = context_of_slot(reader, open->slot);
    spares_settle(reader, context, open);
    tokens_send(reader, open, INT64_MAX);
    tokens_settle(reader, context, &open->request);
    if (ending != ENDING_UNKNOWN || open->request.ending != ENDING_STOP)
        open->request.ending = ending;
    prompt_find_client(reader, open);
    prompt_cache_end(reader, open);
    open->is_over = true;
    if (open->client)
        *vector_push(&open->client->ended) = open;
    else
        request_conclude(reader, open);
    clients_settle(reader);
}
