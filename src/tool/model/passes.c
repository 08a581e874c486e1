/* Follows passes, which may nest, and moves their requests on. */
#include "tool/model/inference.h"

enum {
    MAX_BATCH_PARTS = 1 << 16
};

/* The passes of one prompt share a number. A helper's is that of the work that it is for. */
static int64_t token_number(struct reader *reader, const struct context *context, enum phase phase,
                            const struct pass *outer, bool is_helper)
{
    if (phase != PHASE_PREFILL && phase != PHASE_DECODE)
        return UNKNOWN;
    if (outer)
        return outer->place.token;
    if (is_helper)
        return reader->inference->token_numbers;
    if (phase == PHASE_PREFILL && context->place.phase == PHASE_PREFILL && !context->has_token)
        return context->place.token;
    return reader->inference->token_numbers++;
}

/* A server that computes nothing for so long has nobody waiting. */
static void note_if_idle(struct reader *reader, uint64_t now)
{
    const uint64_t idle_ns = 1000000000;
    struct inference *inference = reader->inference;
    if (!may_have_unread_clients(reader))
        return;
    uint64_t from = MAX(reader->trace->file.unread_ns, inference->unread_pass_ended);
    for (uint32_t number = 1; number < inference->contexts.count; number++) {
        const struct context *context = context_at(reader, number);
        from = MAX(from, context->passes_open ? now : context->idle_from);
    }
    inference->has_been_idle = from + idle_ns <= now;
}

void pass_begin(struct reader *reader, struct track *track, struct span *span,
                const struct batch_event *batch)
{
    uint32_t number = context_number(reader, track->process, batch->context);
    struct context *context = context_at(reader, number);
    const struct pass *outer = track_pass(track);
    struct model *model = model_of_pass(reader->trace, track->process, batch->model);
    enum phase phase = batch->phase < PHASE_LIMIT ? (enum phase)batch->phase : PHASE_OTHER;
    if (!context->has_texts)
        tokens_settle(reader, context, NULL);
    model_computes(reader->trace, model, phase, !batch->is_helper && !outer);
    reader->trace->context_switches += guess_takes_turns(reader, track, context);

    /* With --request, it is left out until a part says otherwise. */
    struct place place = {(uint8_t)phase,
                          track->process->is_left_out || model->is_left_out ||
                              reader->trace->selection.requests.is_set,
                          model->id, number,
                          token_number(reader, context, phase, outer, batch->is_helper)};
    span->place = track->last_pass = context->place = place;
    model->is_used |= !place.is_left_out && phase != PHASE_WARMUP;
    note_if_idle(reader, span->start);
    context->has_token = false;
    context->passes_open++;
    *vector_push(&track->passes) = (struct pass){place,
                                                 span->start,
                                                 track->open.count - 1,
                                                 batch->context,
                                                 batch->is_helper != 0,
                                                 .is_untimed = batch->detail == DETAIL_NONE,
                                                 .limits = context->limits};
}

static bool resumes_answer(const struct request *request, bool is_prefill)
{
    return is_prefill && request->account.preemptions > 0 && request->generated_tokens > 0;
}

static void move_request_on(struct reader *reader, struct open_request *open,
                            const struct pass *pass, const struct sequence_event *event,
                            bool continues_part)
{
    struct request *request = &open->request;
    bool is_prompt = event->phase == PHASE_PREFILL;
    uint64_t position = event->position >= 0 ? (uint64_t)event->position : request->position;
    if (is_prompt && !request->has_prompt) {
        request->has_prompt = true;
        request->cached_tokens = position;
        open->since = open->began = (int64_t)request->start;
    }
    bool is_resumed = resumes_answer(request, is_prompt);
    open->awaits_first_token =
        (is_prompt && !is_resumed) || (continues_part && open->awaits_first_token);
    open->has_token = false;
    open->pass_tokens = 0;
    if (!continues_part)
        open->is_replay = !is_prompt && open->sampled_end && position == open->pass_position;
    if (!open->is_replay)
        tokens_send(reader, open, INT64_MAX);
    open->pass_position = continues_part ? open->pass_position : position;
    request->position = position + event->count;
    open->pass_count = is_prompt ? 1 : request->position - open->pass_position;
    if (is_prompt) {
        request->prompt_end = is_resumed ? request->prompt_end : request->position;
        open->pass_position = request->position - 1;
    }
    request_add_ids(open, position, event->tokens);
    slot_hold(reader, slot_at(reader, open->slot), request->position);
}

static void select_part(const struct reader *reader, struct track *track, struct pass *pass,
                        struct batch_part *part)
{
    struct model *model = reader->trace->models.items[pass->place.model];
    part->is_left_out = track->process->is_left_out || model->is_left_out ||
                        !range_holds(reader->trace->selection.requests, part->request);
    if (part->is_left_out || !pass->place.is_left_out)
        return;
    pass->place.is_left_out = false;
    track->open.items[pass->depth].place = track->last_pass = pass->place;
    model->is_used = true;
}

/* An encoder in its decoder's file that has a vocabulary, as T5's, is given the prompt's tokens. */
static bool reads_prompt(const struct model *helper, const struct model *model)
{
    return role_of(helper) == MODEL_ENCODER && helper->about.vocabulary > 0 &&
           helper->about.path.size > 0 && text_equal(helper->about.path, model->about.path);
}

static void join_request(struct reader *reader, const struct track *track, const struct pass *pass,
                         struct batch_part *part, const struct sequence_event *event)
{
    const struct batch_part *last =
        pass->parts.count ? &pass->parts.items[pass->parts.count - 1] : NULL;
    struct open_request *open = event->context && event->request >= 0
                                    ? request_numbered(reader, track, part->slot, event->request)
                                    : guess_request_of_part(reader, track, part->slot, event);
    struct request *request = &open->request;
    account_join(reader, track, open);
    part->request = (int64_t)request->number;
    bool is_prefill = part->phase == PHASE_PREFILL;
    part->iteration = is_prefill && !resumes_answer(request, is_prefill) ? 0 : request->decodes + 1;
    if (pass->is_helper) {
        if (reads_prompt(trace_model(reader->trace, pass->place.model),
                         trace_model(reader->trace, request->place.model)))
            part->reads_for = request->place.model;
        return;
    }
    context_at(reader, pass->place.context)->has_inferred_requests |= open->is_inferred;
    tokens_settle(reader, context_of_slot(reader, part->slot), request);
    part->starts_decoder = part->count > 0 && !request->has_prompt && request->prompt_tokens > 0;
    move_request_on(reader, open, pass, event, last && last->slot == part->slot);
    part->end = request->position;
    request_set_place(reader, track, open, pass->place);
    if (part->phase == PHASE_PREFILL)
        prompt_claim(reader, track, open);
}

/* A tail may begin between a pass and the requests that begin with it. */
static void join_unread_pass(struct reader *reader, const struct track *track,
                             const struct sequence_event *event)
{
    if (!event->context || reader->trace->file.unread_ns == 0)
        return;
    struct open_request *open =
        request_in(reader, slot_number(reader, track->process, event->context, event->sequence));
    if (open && !open->request.has_started)
        request_began_unread(open);
}

uint32_t pass_add_part(struct reader *reader, struct track *track,
                       const struct sequence_event *event)
{
    struct pass *pass = track_pass(track);
    if (!pass)
        join_unread_pass(reader, track, event);
    if (!pass || pass->depth + 1 != track->open.count || pass->parts.count >= MAX_BATCH_PARTS ||
        event->phase >= PHASE_LIMIT)
        return 0;
    struct batch_part part = {event->sequence, (enum phase)event->phase, event->count, UNKNOWN,
                              UNKNOWN};
    bool is_for_nobody = pass->is_helper && event->context == 0;
    if ((part.phase == PHASE_PREFILL || part.phase == PHASE_DECODE) && !is_for_nobody) {
        part.slot = slot_number(reader, track->process,
                                event->context ? event->context : pass->context, event->sequence);
        slot_at(reader, part.slot)->has_passes = true;
        join_request(reader, track, pass, &part, event);
    }
    select_part(reader, track, pass, &part);
    *vector_push(&pass->parts) = part;
    return part.slot;
}

bool pass_begins_unmarked(struct reader *reader, const struct track *track, uint32_t slot,
                          enum step step)
{
    if (step < STEP_EMBED || step > STEP_LM_HEAD || track_pass(track))
        return false;
    struct open_request *open = request_in(reader, slot);
    if (!open && !slot_at(reader, slot)->has_passes)
        open = request_begin_untold(reader, track, slot, UNKNOWN);
    if (open && !slot_at(reader, slot)->has_passes && open->request.generated_tokens == 0) {
        open->has_unmarked_pass = true;
        account_start(reader, track, open, track->now);
    }
    if (!open || !open->has_token)
        return false;
    open->has_token = false;
    open->request.decodes++;
    return true;
}

static void count_part(struct reader *reader, const struct pass *pass, const struct span *span,
                       const struct batch_part *part, struct open_request *open)
{
    struct request *request = &open->request;
    if (part->phase == PHASE_PREFILL && request->account.preemptions > 0)
        preemption_count_part(open, part, span->start + span->duration);
    else if (part->phase == PHASE_PREFILL)
        request->prompt_tokens += part->count - part->starts_decoder;
    else
        request->decoded_tokens += part->count;
    request->decodes = part->iteration;
    bool is_last = part + 1 == pass->parts.items + pass->parts.count || part[1].slot != part->slot;
    if (is_last && pass->place.phase == PHASE_DECODE)
        token_owe(reader, open, span);
}

void pass_end(struct reader *reader, struct track *track, const struct span *span)
{
    struct pass *pass = track_pass(track);
    struct context *context = context_at(reader, pass->place.context);
    bool has_succeeded = span->finished && !span->has_failed;
    context->passes_open--;
    context->idle_from = track->now;
    if (has_succeeded)
        spares_settle(reader, context, NULL);
    vector_each (part, &pass->parts) {
        struct open_request *open = request_in(reader, part->slot);
        if (!open || (int64_t)open->request.number != part->request)
            continue;
        open->request.end = MAX(open->request.end, track->now);
        if (part->phase == PHASE_PREFILL && !open->request.first_token)
            open->request.prefill_end = track->now;
        if (has_succeeded && !pass->is_helper)
            count_part(reader, pass, span, part, open);
        if (has_succeeded && part->reads_for) {
            open->request.prompt_tokens += part->count;
            prompt_claim_encoded(reader, track, open, open->request.prompt_tokens);
        }
    }
    account_pass(reader, track, span);
    pass->served = pass->place;
    if (has_succeeded)
        drafts_pass(reader, track, span);
    pass->cached_tokens = context->cached_tokens;
    if (has_succeeded && !track->process->is_left_out)
        NOTIFY(reader, on_batch, track, span);
    track->last_pass = pass->served;
    release(pass->parts.items);
    if (--track->passes.count > 0)
        pass[-1].inner_ns += span->duration;
}

void pass_end_wait(struct reader *reader, const struct span *span)
{
    if (span->place.context == 0)
        return;
    vector_each (owed, &context_at(reader, span->place.context)->owed) {
        owed->latency = (int64_t)((uint64_t)owed->latency + span->duration);
        owed->time += span->duration;
    }
}
