/* Follows the events that make steps, and files each under its pass. */
#include "tool/model/steps/steps.h"

#include "tool/model/steps/builder.h"

enum {
    MAX_STEPS = 1 << 16,  /* of one pass; after that another begins */
    MAX_PROMPT = 1 << 20, /* bytes, and tokens */
};

/* The event at hand. */
struct moment {
    struct step_builder *builder;
    struct step_thread *thread;
    const struct track *track;
    const struct event *event; /* NULL at the end of a span */
};

static struct step_thread *thread_of(struct step_builder *builder, const struct track *track)
{
    for (size_t i = builder->threads.count; i-- > 0;) {
        if (builder->threads.items[i]->track == track)
            return builder->threads.items[i];
    }
    struct step_thread *thread = NEW(struct step_thread);
    thread->track = track;
    *vector_push(&builder->threads) = thread;
    return thread;
}

/* The latest pass of the sequence that the event names, or without one the thread's. */
static struct step_list *latest_pass(struct moment moment)
{
    uint32_t slot = moment.event->slot;
    return slot ? *vector_at(&moment.builder->slots, slot) : moment.thread->pass;
}

/* Whether the step is that of the request that the event names, if it names one. */
static bool is_own(struct moment moment, const struct listed_step *step)
{
    const struct request *request = moment.event->request;
    return !moment.event->slot || step->request == (request ? (int64_t)request->number : UNKNOWN);
}

static void point_at(struct moment moment, struct step_ref *ref, struct step_ref step)
{
    pass_hold(moment.builder, &ref->pass, step.pass);
    ref->index = step.index;
}

static void begin_pass(struct moment moment, struct place place)
{
    struct step_thread *thread = moment.thread;
    point_at(moment, &thread->touched, (struct step_ref){0});
    pass_hold(moment.builder, &thread->pass, pass_new(place, moment.track->now));
    thread->block = thread->leaf = 0;
}

static void begin_batch(struct moment moment)
{
    struct step_thread *thread = moment.thread;
    moment.builder->has_batches = true;
    if (moment.track->passes.count > 1) {
        struct outer_pass *outer = vector_push(&thread->outer);
        *outer = (struct outer_pass){NULL, thread->block, thread->leaf, thread->first_open};
        pass_hold(moment.builder, &outer->pass, thread->pass);
        thread->first_open = thread->open.count;
    }
    begin_pass(moment, track_place(moment.track));
}

static void end_batch(struct step_builder *builder, struct step_thread *thread,
                      const struct span *span)
{
    if (thread->pass)
        thread->pass->has_failed |= span->has_failed;
    if (thread->outer.count == 0)
        return;
    struct outer_pass *outer = &thread->outer.items[--thread->outer.count];
    thread->block = outer->block;
    thread->leaf = outer->leaf;
    thread->first_open = outer->first_open;
    pass_hold(builder, &thread->pass, outer->pass);
    pass_hold(builder, &outer->pass, NULL);
}

static void join_pass(struct moment moment, struct batch_part part, bool is_helper)
{
    struct step_list *pass = moment.thread->pass;
    struct batch_part *last = pass->parts.count ? &pass->parts.items[pass->parts.count - 1] : NULL;
    if (last && last->sequence == part.sequence && last->slot == part.slot) {
        last->count += part.count;
        return;
    }
    *vector_push(&pass->parts) = part;
    if (part.slot && !is_helper)
        pass_hold(moment.builder, vector_at(&moment.builder->slots, part.slot), pass);
}

static struct step_list *pass_for(struct moment moment)
{
    const struct event *event = moment.event;
    struct step_list *pass = innermost_step(moment.thread).pass;
    if (!pass && track_pass(moment.track))
        pass = moment.thread->pass;
    else if (!pass && !event->begins_pass)
        pass = latest_pass(moment);
    if (pass && pass->steps.count < MAX_STEPS)
        return pass;

    const struct request *request = event->request;
    struct place place = request ? request->place : moment.track->outside;
    begin_pass(moment, (struct place){PHASE_OTHER, place.is_left_out, place.model, 0,
                                      request ? request->decodes : UNKNOWN});
    if (event->slot)
        join_pass(moment,
                  (struct batch_part){0, PHASE_OTHER, 0,
                                      request ? (int64_t)request->number : UNKNOWN,
                                      moment.thread->pass->place.token, .slot = event->slot},
                  false);
    return moment.thread->pass;
}

static struct step_ref add_step(struct moment moment, enum step step, int64_t layer)
{
    struct step_ref parent = innermost_step(moment.thread);
    struct step_list *pass = step == STEP_TOKENIZE && !parent.pass
                                 ? tokenizing_begin(moment.builder, moment.track, moment.event)
                                 : pass_for(moment);
    size_t depth = parent.pass && parent.pass == pass ? step_at(parent)->depth + 1 : 0;
    struct step_ref ref = {pass, pass_add_step(pass, step, layer, depth, moment.track->now)};
    const struct request *request = moment.event->request;
    if (!request || step == STEP_TOKENIZE)
        return ref;
    step_at(ref)->request = (int64_t)request->number;
    step_at(ref)->iteration = request->decodes;
    vector_each (part, &pass->parts) {
        if (part->request == (int64_t)request->number)
            step_at(ref)->iteration = part->iteration;
    }
    return ref;
}

/* NULL `pass` if there is none. */
static struct step_ref open_step_of(const struct step_thread *thread, enum step step)
{
    for (size_t i = thread->open.count; i-- > thread->first_open;) {
        if (step_at(thread->open.items[i])->step == step)
            return thread->open.items[i];
    }
    return (struct step_ref){0};
}

static bool lacks_result(const struct listed_step *step)
{
    return !step->details || (step->step == STEP_LM_HEAD  ? !step->details->has_top
                              : step->step == STEP_KERNEL ? !step->details->kernel
                                                          : step->details->token_count == UNKNOWN);
}

/* The request's latest step of this kind, if that still waits for its result. */
static struct step_ref waiting_step(struct moment moment, enum step step)
{
    enum {
        LOOK_BACK = 16
    };
    struct step_list *pass = latest_pass(moment);
    for (size_t back = 1; pass && back <= MIN(pass->steps.count, (size_t)LOOK_BACK); back++) {
        const struct listed_step *candidate = &pass->steps.items[pass->steps.count - back];
        if (candidate->step == step && is_own(moment, candidate))
            return (struct step_ref){lacks_result(candidate) ? pass : NULL,
                                     pass->steps.count - back};
    }
    return (struct step_ref){0};
}

/* The step that a result belongs to: an open one, one that has just ended, or else a new one. */
static struct listed_step *step_for_result(struct moment moment, enum step step, int64_t layer)
{
    struct step_ref ref = open_step_of(moment.thread, step);
    if (ref.pass && step != STEP_TOKENIZE &&
        (!lacks_result(step_at(ref)) || !is_own(moment, step_at(ref))))
        ref.pass = NULL;
    else if (!ref.pass && (step == STEP_LM_HEAD || step == STEP_SAMPLE))
        ref = waiting_step(moment, step);
    point_at(moment, &moment.thread->touched, ref.pass ? ref : add_step(moment, step, layer));
    return step_at(moment.thread->touched);
}

/* llama.cpp calls its samplers several times for one token. */
static void open_step(struct moment moment, const struct step_event *event)
{
    enum step step = step_numbered(event->step);
    struct step_ref ref = step == STEP_SAMPLE ? waiting_step(moment, step) : (struct step_ref){0};
    if (!ref.pass)
        ref = add_step(moment, step, event->layer);
    step_at(ref)->input.shape = dimensions_of(event->shape);
    point_at(moment, vector_push(&moment.thread->open), ref);
}

static void on_span(void *state, const struct track *track, const struct span *span)
{
    if (span->kind == SPAN_BATCH)
        end_batch(state, thread_of(state, track), span);
    struct moment moment = {state, span->kind == SPAN_STEP ? thread_of(state, track) : NULL, track};
    struct step_thread *thread = moment.thread;
    if (!thread || thread->open.count == 0)
        return;
    struct step_ref *ref = &thread->open.items[--thread->open.count];
    struct listed_step *step = step_at(*ref);
    step->is_unfinished = !span->finished;
    step->duration = span->finished ? MAX(step->duration, 0) + (int64_t)span->duration : UNKNOWN;
    point_at(moment, &thread->touched, span->finished ? *ref : (struct step_ref){0});
    point_at(moment, ref, (struct step_ref){0});
}

static void add_tokens(struct step_details *details, struct list tokens, int64_t count)
{
    details->token_count =
        (int64_t)((uint64_t)MAX(details->token_count, 0) + (uint64_t)MAX(count, 0));
    for (size_t i = 0; i < tokens.count && details->tokens.count < MAX_PROMPT; i++)
        *vector_push(&details->tokens) = tokens.items[i];
}

static void add_text(struct step_details *details, struct text text, bool was_kept)
{
    details->has_text |= was_kept;
    if (details->text.count < MAX_PROMPT)
        append(&details->text, text);
}

static void add_top(struct step_details *details, struct list tokens, struct floats values)
{
    details->has_top = true;
    details->top_count = MIN(MIN(tokens.count, values.count), (size_t)TOP_LIMIT);
    for (size_t i = 0; i < details->top_count; i++) {
        details->top_tokens[i] = tokens.items[i];
        details->top_values[i] = values.items[i];
    }
}

static void tell_tokenized(struct moment moment, const struct tokenized_event *event)
{
    struct step_ref touched = moment.thread->touched;
    bool continues = event->continues && touched.pass && step_at(touched)->step == STEP_TOKENIZE;
    struct step_details *details =
        details_of(continues ? step_at(touched) : step_for_result(moment, STEP_TOKENIZE, UNKNOWN));
    add_text(details, event->text, event->text.size + event->tokens.count > 0);
    add_tokens(details, event->tokens, event->count);
}

static void tell_kernel(struct moment moment, uint32_t name,
                        const struct kernel_launch_event *event)
{
    struct step_details *details = details_of(step_for_result(moment, STEP_KERNEL, event->layer));
    details->kernel = name;
    details->grid = dimensions_of(event->grid);
    details->block = dimensions_of(event->block);
    details->shared_bytes = event->shared_bytes;
    append(&details->strategy, event->strategy);
}

static void tell_fault(struct moment moment, const struct fault_event *fault)
{
    enum step step = step_numbered(fault->step);
    struct step_ref ref = open_step_of(moment.thread, step);
    struct step_ref touched = moment.thread->touched;
    if (touched.pass && step_at(touched)->step == step && step_at(touched)->layer == fault->layer &&
        (!ref.pass || (ref.pass == touched.pass && ref.index < touched.index)))
        ref = touched;
    add_fault(ref.pass ? ref.pass : pass_for(moment), ref.pass ? step_at(ref) : NULL, fault);
}

static void tell_tensor(const struct step_thread *thread, const struct tensor_event *event)
{
    struct step_ref ref = event->of == TENSOR_OF_LOGITS ? thread->touched : innermost_step(thread);
    if (ref.pass)
        (event->of == TENSOR_OF_INPUT ? &step_at(ref)->input : &step_at(ref)->output)->stats =
            *event;
}

static void tell_result(struct moment moment, const struct event *event)
{
    const union event_fields *fields = event->fields;
    enum step step = event->kind == EVENT_LOGITS    ? STEP_LM_HEAD
                     : event->kind == EVENT_DECODED ? STEP_DETOKENIZE
                                                    : STEP_SAMPLE;
    struct listed_step *told = step_for_result(moment, step, UNKNOWN);
    struct step_details *details = details_of(told);
    if (event->kind == EVENT_LOGITS) {
        add_top(details, fields->logits.tokens, fields->logits.logits);
        if (told->output.shape.rank == 0)
            told->output.shape = (struct dimensions){1, {(int64_t)fields->logits.count}};
    } else if (event->kind == EVENT_SAMPLING) {
        add_top(details, fields->sampling.tokens, fields->sampling.probabilities);
        details->temperature = fields->sampling.temperature;
        details->top_k = fields->sampling.top_k;
    } else if (event->kind == EVENT_DECODED) {
        add_tokens(details, fields->decoded.id, 1);
        add_text(details, fields->decoded.text, fields->decoded.id.count > 0);
    } else {
        add_tokens(details, fields->token.id, 1);
    }
}

static void tell_part(struct moment moment)
{
    const struct pass *pass = track_pass(moment.track);
    if (!moment.thread->pass || !pass || pass->parts.count == 0)
        return;
    moment.thread->pass->place = pass->place;
    join_pass(moment, pass->parts.items[pass->parts.count - 1], pass->is_helper);
}

static void on_event(void *state, const struct track *track, const struct event *event)
{
    const union event_fields *fields = event->fields;
    if (event->kind < EVENT_TOKENIZED || event->kind >= EVENT_VALUES ||
        (event->kind >= EVENT_NODE && event->kind <= EVENT_WORK))
        return;
    struct moment moment = {state, thread_of(state, track), track, event};
    struct step_ref touched = moment.thread->touched;
    switch (event->kind) {
    case EVENT_BATCH:
        if (track->unpaired == 0)
            begin_batch(moment);
        break;
    case EVENT_SEQUENCE:
        tell_part(moment);
        break;
    case EVENT_STEP:
        if (track->unpaired == 0)
            open_step(moment, &fields->step);
        break;
    case EVENT_STEP_END:
        if (touched.pass && fields->step_end.shape.count > 0)
            step_at(touched)->output.shape = dimensions_of(fields->step_end.shape);
        break;
    case EVENT_TENSOR:
        tell_tensor(moment.thread, &fields->tensor);
        break;
    case EVENT_TOKENIZED:
        tell_tokenized(moment, &fields->tokenized);
        break;
    case EVENT_KERNEL_LAUNCH:
        tell_kernel(moment, event->subject, &fields->kernel_launch);
        break;
    case EVENT_FAULT:
        tell_fault(moment, &fields->fault);
        break;
    case EVENT_LOGITS:
    case EVENT_SAMPLING:
    case EVENT_TOKEN:
    case EVENT_DECODED:
        tell_result(moment, event);
        break;
    default:
        break;
    }
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    tell_node(state, thread_of(state, track), span);
}

static void on_prompt(void *state, const struct track *track, uint64_t prompt,
                      const struct request *request)
{
    tokenizing_place(state, prompt, request ? thread_of(state, track)->pass : NULL, request);
}

static void on_track_end(void *state, const struct track *track)
{
    struct step_builder *builder = state;
    struct step_thread *thread = thread_of(builder, track);
    pass_hold(builder, &thread->touched.pass, NULL);
    pass_hold(builder, &thread->pass, NULL);
    vector_each (other, &builder->threads) {
        if (*other == thread)
            *other = builder->threads.items[builder->threads.count - 1];
    }
    builder->threads.count--;
    release(thread->open.items);
    release(thread->outer.items);
    release(thread);
}

struct step_builder *steps_begin(struct trace *trace, step_set left_out,
                                 void (*tell)(void *context, const struct step_list *pass),
                                 void *context)
{
    struct step_builder *builder = NEW(struct step_builder);
    *builder = (struct step_builder){trace, left_out, tell, context};
    trace_observe(trace, (struct observer){builder, .on_event = on_event, .on_span = on_span,
                                           .on_node = on_node, .on_track_end = on_track_end,
                                           .on_prompt = on_prompt});
    return builder;
}

void steps_end(struct step_builder *builder)
{
    vector_each (slot, &builder->slots)
        pass_hold(builder, slot, NULL);
    tokenizing_end(builder);
}
