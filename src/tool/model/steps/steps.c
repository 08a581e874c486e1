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
    uint32_t sequence_state; /* its number + 1, or 0 */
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

/* Says which request the event is for. */
static struct moment about(struct moment moment, uint64_t context, int64_t sequence)
{
    uint64_t key[] = {moment.track->process->number, context, (uint64_t)sequence};
    moment.sequence_state =
        context ? map_number_of(&moment.builder->sequence_state_keys, key) + 1 : 0;
    if (moment.sequence_state > moment.builder->sequence_states.count)
        *vector_push(&moment.builder->sequence_states) =
            (struct step_sequence){NULL, sequence, UNKNOWN};
    return moment;
}

static struct step_sequence *sequence_of(struct moment moment)
{
    return moment.sequence_state ? &moment.builder->sequence_states.items[moment.sequence_state - 1]
                                 : NULL;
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

static void join_pass(struct moment moment, struct batch_part part, struct list tokens)
{
    struct step_list *pass = moment.thread->pass;
    struct batch_part *last = pass->parts.count ? &pass->parts.items[pass->parts.count - 1] : NULL;
    if (last && last->sequence == part.sequence) {
        last->count += part.count;
        return;
    }
    *vector_push(&pass->parts) = part;
    struct step_sequence *sequence_state = sequence_of(moment);
    if (!sequence_state)
        return;
    bool is_new = !sequence_state->pass || sequence_state->request != part.request ||
                  part.phase == PHASE_OTHER;
    pass_hold(moment.builder, &sequence_state->pass, pass);
    *sequence_state = (struct step_sequence){pass, part.request, part.iteration};
    if (part.iteration == 0 && is_new)
        prompt_claim(moment.builder, moment.track, pass, moment.sequence_state, tokens);
}

/* An engine need not mark its batches. Its next pass then begins when it computes after sampling.
 */
static struct step_list *pass_for(struct moment moment, enum step step)
{
    struct step_thread *thread = moment.thread;
    struct step_sequence *sequence_state = sequence_of(moment);

    struct step_list *pass = thread->open.count ? thread->open.items[thread->open.count - 1].pass
                             : sequence_state   ? sequence_state->pass
                                                : thread->pass;
    bool moves_on = sequence_state && sequence_state->has_sampled && !thread->open.count &&
                    step >= STEP_EMBED && step <= STEP_LM_HEAD;
    if (pass && !moves_on && pass->steps.count < MAX_STEPS)
        return pass;

    int64_t iteration = sequence_state ? sequence_state->iteration + 1 : UNKNOWN;
    begin_pass(moment, (struct place){PHASE_OTHER, 0, iteration});
    if (sequence_state)
        join_pass(moment,
                  (struct batch_part){0, PHASE_OTHER, 0, sequence_state->request, iteration},
                  (struct list){0});
    return thread->pass;
}

static struct step_ref add_step(struct moment moment, enum step step, int64_t layer)
{
    struct step_thread *thread = moment.thread;
    struct step_ref parent =
        thread->open.count ? thread->open.items[thread->open.count - 1] : (struct step_ref){0};
    struct step_list *pass = step == STEP_TOKENIZE && !parent.pass
                                 ? prompt_begin(moment.builder, moment.track, moment.sequence_state)
                                 : pass_for(moment, step);
    size_t depth = parent.pass && parent.pass == pass ? step_at(parent)->depth + 1 : 0;
    struct step_ref ref = {pass, pass_add_step(pass, step, layer, depth, moment.track->now)};
    const struct step_sequence *sequence_state = sequence_of(moment);
    if (sequence_state && step != STEP_TOKENIZE) {
        step_at(ref)->request = sequence_state->request;
        step_at(ref)->iteration = sequence_state->iteration;
    }
    return ref;
}

/* NULL `pass` if there is none. */
static struct step_ref open_step_of(const struct step_thread *thread, enum step step)
{
    for (size_t i = thread->open.count; i-- > 0;) {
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
    const struct step_sequence *sequence_state = sequence_of(moment);
    struct step_list *pass = sequence_state ? sequence_state->pass : moment.thread->pass;
    for (size_t back = 1; pass && back <= MIN(pass->steps.count, (size_t)LOOK_BACK); back++) {
        const struct listed_step *candidate = &pass->steps.items[pass->steps.count - back];
        if (candidate->step == step &&
            (!sequence_state || candidate->request == sequence_state->request))
            return (struct step_ref){lacks_result(candidate) ? pass : NULL,
                                     pass->steps.count - back};
    }
    return (struct step_ref){0};
}

/* The step that a result belongs to: an open one, one that has just ended, or else a new one. */
static struct listed_step *step_for_result(struct moment moment, enum step step, int64_t layer)
{
    struct step_ref ref = open_step_of(moment.thread, step);
    const struct step_sequence *sequence_state = sequence_of(moment);
    if (ref.pass && step != STEP_TOKENIZE &&
        (!lacks_result(step_at(ref)) ||
         (sequence_state && step_at(ref)->request != sequence_state->request)))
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
    if (span->has_failed && thread_of(state, track)->pass)
        thread_of(state, track)->pass->has_failed = true;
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
    add_fault(ref.pass ? ref.pass : pass_for(moment, STEP_NONE), ref.pass ? step_at(ref) : NULL,
              fault);
}

static void tell_tensor(const struct step_thread *thread, const struct tensor_event *event)
{
    struct step_ref ref = event->of == TENSOR_OF_LOGITS ? thread->touched
                          : thread->open.count          ? thread->open.items[thread->open.count - 1]
                                                        : (struct step_ref){0};
    if (ref.pass)
        (event->of == TENSOR_OF_INPUT ? &step_at(ref)->input : &step_at(ref)->output)->stats =
            *event;
}

static void tell_result(struct moment moment, const struct event *event)
{
    const union event_fields *fields = event->fields;
    /* These events all begin with their request. */
    moment = about(moment, fields->token.context, fields->token.sequence);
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
        if (moment.sequence_state)
            sequence_of(moment)->has_sampled = true;
    }
}

static void tell_part(struct moment moment, const struct sequence_event *event)
{
    const struct track *track = moment.track;
    if (moment.thread->pass && track->parts.count > 0 && track_place(track).context != 0)
        join_pass(about(moment, track->context, event->sequence),
                  track->parts.items[track->parts.count - 1], event->tokens);
}

static void on_event(void *state, const struct track *track, const struct event *event)
{
    const union event_fields *fields = event->fields;
    if (event->kind < EVENT_TOKENIZED || event->kind >= EVENT_VALUES ||
        (event->kind >= EVENT_NODE && event->kind <= EVENT_WORK))
        return;
    struct moment moment = {state, thread_of(state, track), track};
    struct step_ref touched = moment.thread->touched;
    switch (event->kind) {
    case EVENT_BATCH:
        moment.builder->has_batches = true;

        begin_pass(moment, track_place(track));
        break;
    case EVENT_SEQUENCE:
        tell_part(moment, &fields->sequence);
        break;
    case EVENT_STEP:
        if (track->unpaired == 0)
            open_step(about(moment, fields->step.context, fields->step.sequence), &fields->step);
        break;
    case EVENT_STEP_END:
        if (touched.pass && fields->step_end.shape.count > 0)
            step_at(touched)->output.shape = dimensions_of(fields->step_end.shape);
        break;
    case EVENT_TENSOR:
        tell_tensor(moment.thread, &fields->tensor);
        break;
    case EVENT_TOKENIZED:
        tell_tokenized(about(moment, fields->tokenized.context, fields->tokenized.sequence),
                       &fields->tokenized);
        break;
    case EVENT_KERNEL_LAUNCH:
        tell_kernel(about(moment, fields->token.context, fields->token.sequence), event->subject,
                    &fields->kernel_launch);
        break;
    case EVENT_FAULT:
        tell_fault(about(moment, fields->fault.context, fields->fault.sequence), &fields->fault);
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
    release(thread);
}

struct step_builder *steps_begin(struct trace *trace, step_set left_out,
                                 void (*tell)(void *context, const struct step_list *pass),
                                 void *context)
{
    struct step_builder *builder = NEW(struct step_builder);
    *builder = (struct step_builder){trace, left_out, tell, context};
    trace_observe(trace, (struct observer){builder, .on_event = on_event, .on_span = on_span,
                                           .on_node = on_node, .on_track_end = on_track_end});
    return builder;
}

void steps_end(struct step_builder *builder)
{
    vector_each (sequence_state, &builder->sequence_states)
        pass_hold(builder, &sequence_state->pass, NULL);
    prompts_end(builder);
}
