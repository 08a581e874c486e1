/* Hands each event of an inference to the part that follows it, and says whose it is. */
#include "tool/model/inference.h"

/* In a file that is still growing. Threads reach it up to a second apart. A request whose end the
 * program would tell is given far longer than one whose end can only be guessed. */
static const uint64_t TEXT_WAIT_NS = 1000000000;
static const uint64_t IDLE_NS = 2000000000;
static const uint64_t LONG_IDLE_NS = 60000000000;

uint32_t context_number(struct reader *reader, struct process *process, uint64_t context)
{
    struct inference *inference = reader->inference;
    uint64_t key[] = {process->id.number, context};
    uint32_t number = map_number_of(&inference->context_keys, key) + 1;
    if (number >= inference->contexts.count) {
        struct context *made = NEW(struct context);
        made->place = (struct place){.context = number, .token = UNKNOWN};
        made->limits = NO_LIMITS;
        *vector_at(&inference->contexts, number) = made;
    }
    return number;
}

uint32_t slot_number(struct reader *reader, struct process *process, uint64_t context,
                     int64_t sequence)
{
    struct inference *inference = reader->inference;
    uint64_t key[] = {process->id.number, context, (uint64_t)sequence};
    uint32_t number = map_number_of(&inference->slot_keys, key) + 1;
    if (number >= inference->slots.count) {
        struct slot *made = NEW(struct slot);
        *made = (struct slot){context_number(reader, process, context), sequence};
        *vector_at(&inference->slots, number) = made;
        *vector_push(&process->slots) = number;
    }
    return number;
}

/* A server turns to a prompt, and restores its cache, just before the prompt's first pass. */
static bool may_have_started_unread(struct reader *reader, const struct track *track, uint32_t slot)
{
    return may_have_unread_clients(reader) && track_pass(track) &&
           !slot_at(reader, slot)->started && !reader->inference->unread_pass_ended &&
           !context_of_slot(reader, slot)->idle_from;
}

static void follow_begin(struct reader *reader, const struct track *track, uint32_t slot,
                         const struct request_event *event)
{
    uint32_t source =
        event->shares < 0 ? 0 : slot_number(reader, track->process, event->context, event->shares);
    struct open_request *open =
        request_begin(reader, track, slot, event->request, event->keeps_cache);
    open->is_inferred = event->is_inferred;
    if (!event->is_inferred && may_have_started_unread(reader, track, slot))
        request_began_unread(open);
    if (event->waited_ns >= 0)
        open->request.account.arrival = time_before(track->now, event->waited_ns);
    struct place place = open->request.place;
    place.model = process_model(reader->trace, track->process, event->model)->id;
    request_set_place(reader, track, open, place);
    if (source && source != slot && slot_at(reader, source)->latest) {
        request_share_prompt(reader, open, slot_at(reader, source)->latest);
        request_set_place(reader, track, open, slot_at(reader, source)->latest->request.place);
    }
}

static void follow_end(struct reader *reader, const struct track *track, struct open_request *open,
                       const struct request_end_event *event)
{
    if (!open || (open->recorded_number != event->request && open->recorded_number >= 0))
        return;
    open->was_released = true;
    preemption_end(open, track->now);
    if (!open->request.has_started && !open->request.has_tokens)
        open->request.start = open->request.end = track->now;
    slot_set_busy(reader, slot_at(reader, open->slot), false, track->now);
    request_end(reader, open,
                event->ending < ENDING_COUNT ? (enum request_ending)event->ending : ENDING_UNKNOWN);
}

/* One without a request of its own is of all in its pass. */
static void follow_fault(struct reader *reader, const struct track *track,
                         const struct event *event)
{
    const struct fault_event *fault = &event->fields->fault;
    const struct pass *pass = track_pass(track);
    struct open_request *open = request_in(reader, event->slot);
    if (event->slot && (!open || (!pass && fault->step == STEP_TOKENIZE))) {
        request_add_fault(&slot_at(reader, event->slot)->early_faults, fault, track->now);
    } else if (open) {
        request_add_fault(&open->request.faults, fault, track->now);
    } else if (pass) {
        vector_each (part, &pass->parts) {
            if ((open = request_in(reader, part->slot)))
                request_add_fault(&open->request.faults, fault, track->now);
        }
    }
}

static int64_t id_in(struct list id)
{
    return id.count > 0 ? id.items[0] : UNKNOWN;
}

static void follow_token(struct reader *reader, const struct track *track, uint32_t slot,
                         const struct token_event *event)
{
    if (event->request < 0) {
        guess_request_of_token(reader, track, slot, id_in(event->id));
        return;
    }
    struct open_request *open = request_numbered(reader, track, slot, event->request);
    if (token_is_delivered(open, event))
        token_add(reader, open, id_in(event->id), event->position, track->now);
}

static void follow_tokenizing(struct reader *reader, struct track *track, struct event *event)
{
    bool is_step = event->kind == EVENT_STEP;
    const struct span *around =
        track->open.count ? &track->open.items[track->open.count - 1] : NULL;
    bool is_in_step = around && around->kind == SPAN_STEP && around->step == STEP_TOKENIZE;
    if (is_step || !(is_in_step || event->fields->tokenized.continues))
        prompt_begin(reader, track, event->slot);
    if (!is_step)
        prompt_add(reader, track, event->slot, &event->fields->tokenized);
    event->prompt = track->prompt;
}

/* The events that begin with a context and a sequence. Returns the slot, even for context 0. */
static uint32_t follow_addressed(struct reader *reader, struct track *track, struct event *event)
{
    const union event_fields *fields = event->fields;
    uint32_t slot =
        slot_number(reader, track->process, fields->token.context, fields->token.sequence);
    event->slot = fields->token.context ? slot : 0;
    struct open_request *open = request_in(reader, slot);
    if (open && open->has_unmarked_pass) {
        open->has_unmarked_pass = false;
        prompt_claim(reader, track, open);
    }
    if (event->kind == EVENT_REQUEST) {
        follow_begin(reader, track, slot, &fields->request);
    } else if (event->kind == EVENT_TOKEN) {
        follow_token(reader, track, slot, &fields->token);
    } else if (event->kind == EVENT_DECODED) {
        int64_t id = id_in(fields->decoded.id);
        if (!token_add_text(reader, slot_at(reader, slot), id, fields->decoded.text))
            spare_add_text(reader, slot, id, fields->decoded.text);
    } else if (event->kind == EVENT_LOGITS) {
        event->position = fields->logits.position >= 0 ? fields->logits.position
                                                       : guess_position(request_in(reader, slot));
    } else if (event->kind == EVENT_SLOT) {
        event->is_checkpoint = slot_at(reader, slot)->is_busy;
        slot_follow(reader, track, slot, &fields->slot);
    } else if (event->kind == EVENT_FAULT) {
        follow_fault(reader, track, event);
    } else if (event->kind == EVENT_STEP && fields->step.step == STEP_TOKENIZE) {
        follow_tokenizing(reader, track, event);
    } else if (event->kind == EVENT_STEP && event->slot) {
        event->begins_pass =
            pass_begins_unmarked(reader, track, slot, step_numbered(fields->step.step));
    }
    return event->kind == EVENT_STEP || event->kind == EVENT_FAULT ? event->slot : slot;
}

/* Any thread may record a row, so only its own fields say whose it is. */
static void follow_row(struct reader *reader, const struct track *track, struct event *event,
                       const struct values_event *row)
{
    const struct trace *trace = reader->trace;
    if (row->request != NO_REQUEST)
        event->request_number = (int64_t)request_number_for(reader, track->process, row->request);
    const struct model *model = trace_model(trace, trace->nodes.items[event->subject].model);
    event->place.model = model->id ? model->id : event->place.model;
    event->place.is_left_out = track->process->is_left_out ||
                               trace_model(trace, event->place.model)->is_left_out ||
                               !range_holds(trace->selection.requests, event->request_number);
}

void inference_follow(struct reader *reader, struct track *track, struct event *event)
{
    const union event_fields *fields = event->fields;
    uint32_t slot = 0;
    switch (event->kind) {
    case EVENT_VALUES:
    case EVENT_DUMP:
    case EVENT_EXPERTS:
        follow_row(reader, track, event, &fields->values);
        return;
    case EVENT_ARRIVAL:
        client_arrive(reader, track, &fields->arrival);
        return;
    case EVENT_ANSWER:
        client_answer(reader, track, &fields->answer);
        return;
    case EVENT_TOKENIZED:
        if (fields->tokenized.context)
            event->slot = slot_number(reader, track->process, fields->tokenized.context,
                                      fields->tokenized.sequence);
        follow_tokenizing(reader, track, event);
        return;
    case EVENT_SEQUENCE:
        slot = event->slot = pass_add_part(reader, track, &fields->sequence);
        event->place = track_place(track);
        break;
    default:
        slot = follow_addressed(reader, track, event);
    }
    struct open_request *open = request_in(reader, slot);
    if (event->kind == EVENT_STEP && fields->step.step == STEP_TOKENIZE)
        return;
    if (event->kind == EVENT_REQUEST_END)
        follow_end(reader, track, open, &fields->request_end);
    event->request_number = open ? (int64_t)open->request.number : UNKNOWN;
    if (open && !open->is_over)
        event->request = &open->request;
    if (open && !track_pass(track))
        event->place = open->request.place;
    else if (open)
        event->place.is_left_out |= !trace_holds_request(reader->trace, open->request.number);
    else if (!track_pass(track) && slot && event->kind != EVENT_STEP)
        event->place = track->last_pass;
}

void inference_lose_track(struct reader *reader)
{
    for (uint32_t slot = 1; slot < reader->inference->slots.count; slot++) {
        struct open_request *open = request_in(reader, slot);
        if (open)
            open->since = open->began = UNKNOWN;
    }
}

void inference_settle(struct reader *reader)
{
    const struct inference *inference = reader->inference;
    uint64_t now = reader->trace->duration;
    for (uint32_t number = 1; number < inference->contexts.count; number++) {
        struct context *context = context_at(reader, number);
        if (context->textless.count > 0 &&
            context->textless.items[context->textless.count - 1].time + TEXT_WAIT_NS < now)
            tokens_settle(reader, context, NULL);
    }
    for (uint32_t slot = 1; slot < inference->slots.count; slot++) {
        struct open_request *open = request_in(reader, slot);
        const struct context *context = context_of_slot(reader, slot);
        if (open && open->is_answered && open->thread && open->request.end + IDLE_NS < now)
            request_tell(reader, open);
        if (open && !open->is_told && !open->client && open->request.has_started &&
            context->passes_open == 0 &&
            MAX(open->request.end, context->idle_from) +
                    (open->is_inferred ? IDLE_NS : LONG_IDLE_NS) <
                now)
            request_tell(reader, open);
    }
    if (inference->unanswered.count > 0 &&
        inference->unanswered.items[0]->request.end + IDLE_NS < now)
        requests_decide(reader, true);
}

void inference_end_process(struct reader *reader, struct process *process)
{
    vector_each (slot, &process->slots) {
        struct context *context = context_of_slot(reader, *slot);
        spares_settle(reader, context, NULL);
        tokens_settle(reader, context, NULL);
    }
    vector_each (slot, &process->slots) {
        struct open_request *open = request_in(reader, *slot);
        if (open && !open->request.has_started && !open->request.has_tokens)
            open->request.start = open->request.end = MAX(process->now, open->request.start);
        if (!open)
            continue;
        open->request.account.is_running = reader->is_at_present;
        request_end(reader, open, ENDING_UNKNOWN);
    }
    clients_end_process(reader, process);
}

void inference_finish(struct reader *reader)
{
    server_log_settle(reader, UINT64_MAX);
    requests_decide(reader, true);
}
