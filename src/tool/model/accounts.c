/* Shares the time of passes out among requests.
 *
 * A request is stalled while its thread runs passes without it, and for the share of a pass's
 * tokens that are other requests' prompts. Sharing a pass with other requests' decoding is no
 * stall. */
#include "tool/model/inference.h"

struct request_account account_new(void)
{
    return (struct request_account){.arrival = UNKNOWN,
                                    .queued_by.request = UNKNOWN,
                                    .stalled_by.request = UNKNOWN,
                                    .limits = NO_LIMITS};
}

static struct costs *costs_now(struct request *request)
{
    return request->generated_tokens ? &request->account.after : &request->account.before;
}

void account_arrive(struct request *request, const struct process *process, int64_t arrival)
{
    uint64_t from = MAX(process->load_began, (uint64_t)arrival);
    uint64_t to = MIN(process->load_ended, request->start);
    request->account.arrival = arrival;
    request->account.load_ns = to > from ? to - from : 0;
}

/* What is left of its wait, beside that for its model, for a slot and for the cache. */
static void explain_rest_of_wait(struct open_request *open)
{
    struct request_account *account = &open->request.account;
    uint64_t from = (uint64_t)account->arrival + account->load_ns + account->slot_wait_ns +
                    account->cache_wait_ns;
    if (open->prompt_before_ended > from) {
        account->queued_by = open->prompt_before;
        account->queued_by.ns = MIN(open->prompt_before.ns, open->prompt_before_ended - from);
    }
    uint64_t busy = MIN(open->pass_before_ended, open->request.start);
    if (busy > from && account->queued_by.ns < (busy - from) / 2)
        account->queued_by = (struct blocker){UNKNOWN, 0, busy - from};
}

void account_explain_wait(struct open_request *open, const struct client *client)
{
    struct request_account *account = &open->request.account;
    uint64_t from = (uint64_t)account->arrival + account->load_ns;
    /* The prompts of one call wait for each other by the caller's choice. */
    if (account->arrival < 0 || client->requests > 1)
        return;
    if (open->slot_freed > from)
        account->slot_wait_ns = MIN(open->slot_freed, open->request.start) - from;
    explain_rest_of_wait(open);
}

static void account_load(struct process *process, const struct span *span)
{
    if (!process->is_loading)
        process->load_began = span->start;
    process->is_loading = true;
    process->load_ended = span->start + span->duration;
}

void account_start(struct reader *reader, const struct track *track, struct open_request *open,
                   uint64_t time)
{
    struct request *request = &open->request;
    if (request->has_started)
        return;
    struct slot *slot = slot_at(reader, open->slot);
    time = slot->started ? MIN(slot->started, time) : time;
    slot->started = 0;
    request->has_started = true;
    request->start = request->end = time;
    request->account.limits = context_at(reader, slot->context)->limits;
    track->process->is_loading = false;
    open->slot_freed = slot->freed_when_full;
    open->prompt_before = track->last_prompt;
    open->prompt_before_ended = track->last_prompt_ended;
    open->pass_before_ended = context_at(reader, slot->context)->idle_from;
    if (request->account.arrival >= 0)
        account_arrive(request, track->process, MIN(request->account.arrival, (int64_t)time));
    if (request->account.arrival >= 0 && open->has_told_wait)
        explain_rest_of_wait(open);
}

static void stall(struct open_request *open, uint64_t ns, struct blocker by)
{
    struct request_account *account = &open->request.account;
    costs_now(&open->request)->stalled += ns;
    /* No other request is to blame while it is preempted. */
    if (open->request.generated_tokens == 0 || ns == 0 || open->preempted_at)
        return;
    open->stall_since_token += ns;
    account->longest_stall = MAX(account->longest_stall, open->stall_since_token);
    by.ns = ns + (by.request == open->blocker.request ? open->blocker.ns : 0);
    open->blocker = by;
    if (by.ns > account->stalled_by.ns)
        account->stalled_by = by;
}

void account_join(struct reader *reader, const struct track *track, struct open_request *open)
{
    const struct pass *pass = track->passes.items;
    if (open->request.has_started && open->thread == track->serial + 1 &&
        pass->start > open->idle_from) {
        bool was_prompt = track->last_prompt_ended > open->idle_from;
        stall(open, MIN(track->busy_ns - open->busy_ns, pass->start - open->idle_from),
              was_prompt ? track->last_prompt : (struct blocker){track->last_request});
    }
    open->thread = 0;
    open->awaits_resuming = false;
    account_start(reader, track, open, pass->start);
}

/* Of the pass that has just ended, or of the wait for its results. */
static void charge(struct reader *reader, struct track *track, uint64_t ns, bool is_nested)
{
    const struct last_pass *last = &track->charged;
    if (!is_nested)
        track->busy_ns += ns;
    if (last->prompt_tokens > 0) {
        track->last_prompt.ns += ns;
        track->last_prompt_ended = track->now;
    }
    vector_each (member, &last->members) {
        struct open_request *open = request_in(reader, member->slot);
        if (!open || open->request.number != member->request)
            continue;
        double others = (double)(last->prompt_tokens - member->prompt_tokens);
        if (last->role == MODEL_ENCODER)
            costs_now(&open->request)->encoder += ns;
        else if (others > 0)
            stall(open, (uint64_t)((double)ns * others / (double)last->tokens), track->last_prompt);
        open->thread = is_nested ? 0 : track->serial + 1;
        open->busy_ns = track->busy_ns;
        open->idle_from = track->now;
    }
}

static void note_prompt(const struct reader *reader, struct track *track)
{
    const struct member *largest = NULL;
    vector_each (member, &track->charged.members)
        largest = !largest || member->prompt_tokens > largest->prompt_tokens ? member : largest;
    const struct open_request *open = largest ? request_in(reader, largest->slot) : NULL;
    if (!open)
        return;
    track->last_request = (int64_t)largest->request;
    if (largest->prompt_tokens == 0)
        return;
    bool goes_on = track->last_prompt.request == track->last_request;
    track->last_prompt = (struct blocker){track->last_request, open->request.prompt_tokens,
                                          goes_on ? track->last_prompt.ns : 0};
}

void account_pass(struct reader *reader, struct track *track, const struct span *span)
{
    const struct pass *pass = track_pass(track);
    struct last_pass *last = &track->charged;
    bool is_nested = track->passes.count > 1;
    if (pass->place.phase == PHASE_WARMUP)
        account_load(track->process, span);
    last->members.count = last->tokens = last->prompt_tokens = 0;
    last->role = pass->is_helper ? role_of(trace_model(reader->trace, pass->place.model)) : 0;
    vector_each (part, &pass->parts) {
        if (part->request < 0)
            continue;
        size_t count = last->members.count;
        if (count == 0 || last->members.items[count - 1].slot != part->slot)
            *vector_push(&last->members) = (struct member){part->slot, (uint64_t)part->request};
        uint64_t of_prompt = part->phase == PHASE_PREFILL ? part->count : 0;
        last->members.items[last->members.count - 1].prompt_tokens += of_prompt;
        last->prompt_tokens += of_prompt;
        last->tokens += part->count;
    }
    note_prompt(reader, track);
    if (!is_nested || last->role == MODEL_ENCODER)
        charge(reader, track, span->duration, is_nested);
}

/* An engine may tell of the token within the step. */
static void account_sampling(struct open_request *open, const struct span *span)
{
    struct request *request = &open->request;
    bool holds_token = request->generated_tokens > 0 && request->end > span->start;
    struct costs *costs = request->generated_tokens > holds_token ? &request->account.after
                                                                  : &request->account.before;
    costs->sampling += holds_token ? request->end - span->start : span->duration;
}

/* A pass on a GPU returns before its work is done. A request without tokens ends with this wait. */
static void account_wait(struct reader *reader, struct track *track, const struct span *span)
{
    charge(reader, track, span->duration, false);
    vector_each (member, &track->charged.members) {
        struct open_request *open = request_in(reader, member->slot);
        if (!open || open->request.number != member->request || open->request.first_token)
            continue;
        struct request *request = &open->request;
        request->prefill_end += request->prefill_end == request->end ? span->duration : 0;
        request->end += span->duration;
    }
}

void account_stage(struct reader *reader, struct track *track, const struct span *span)
{
    struct open_request *open = NULL;
    drafts_stage(reader, track, span);
    if (span->stage == STAGE_LOAD)
        account_load(track->process, span);
    else if (span->stage == STAGE_WAIT && track->passes.count == 0)
        account_wait(reader, track, span);
    else if (span->stage == STAGE_SAMPLE && (open = request_in(reader, track->sampling_slot)))
        account_sampling(open, span);
}

/* Takes as much of `wanted` as is left. */
static uint64_t take(uint64_t *left, uint64_t wanted)
{
    uint64_t taken = MIN(*left, wanted);
    *left -= taken;
    return taken;
}

/* Returns what remains of `ns`, which is the request's own computing. */
static uint64_t add_costs(struct time_split *split, struct costs costs, uint64_t ns)
{
    split->encoder += take(&ns, costs.encoder);
    split->stalled += take(&ns, costs.stalled);
    split->sampling += take(&ns, costs.sampling);
    return ns;
}

struct time_split request_split(const struct request *request)
{
    const struct request_account *account = &request->account;
    uint64_t began = request_began(request);
    uint64_t end = MAX(request->end, request->start);
    uint64_t turn = request->first_token       ? request->first_token
                    : request->decodes == 0    ? end
                    : request->prefill_end > 0 ? request->prefill_end
                                               : request->start;
    turn = MIN(MAX(turn, request->start), end);
    struct time_split split = {.queue = request->start - began,
                               .total = end - began,
                               .first_token = UNKNOWN,
                               .per_token = UNKNOWN};
    split.load = take(&split.queue, account->load_ns);
    split.prefill = add_costs(&split, account->before, turn - request->start);
    split.decode = add_costs(&split, account->after, end - turn);
    if (request->first_token)
        split.first_token = (int64_t)(turn - began);
    if (request->first_token && request->generated_tokens > 1)
        split.per_token = (int64_t)((end - turn) / (request->generated_tokens - 1));
    return split;
}
