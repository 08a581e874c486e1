/* Follows the events that make steps, and files each under its pass. */
#include "tool/model/steps/steps.h"

#include "tool/model/steps/builder.h"

enum {
    MAX_STEPS = 1 << 16,  /* of one pass; after that another begins */
    MAX_PROMPT = 1 << 20, /* bytes, and tokens */
};

/* The event at hand. */
struct moment {
    struct story *story;
    struct narrator *narrator;
    const struct track *track;
    uint32_t strand; /* its number + 1, or 0 */
};

static struct narrator *narrator_of(struct story *story, const struct track *track)
{
    for (size_t i = story->narrators.count; i-- > 0;) {
        if (story->narrators.items[i]->track == track)
            return story->narrators.items[i];
    }
    struct narrator *narrator = NEW(struct narrator);
    narrator->track = track;
    *vector_push(&story->narrators) = narrator;
    return narrator;
}

/* Says which request the event is for. */
static struct moment about(struct moment moment, uint64_t context, int64_t sequence)
{
    uint64_t key[] = {moment.track->process->number, context, (uint64_t)sequence};
    moment.strand = context ? map_number_of(&moment.story->strand_keys, key) + 1 : 0;
    if (moment.strand > moment.story->strands.count)
        *vector_push(&moment.story->strands) = (struct strand){NULL, sequence, UNKNOWN};
    return moment;
}

static struct strand *strand_of(struct moment moment)
{
    return moment.strand ? &moment.story->strands.items[moment.strand - 1] : NULL;
}

static void point_at(struct moment moment, struct step_ref *ref, struct step_ref step)
{
    pass_hold(moment.story, &ref->pass, step.pass);
    ref->index = step.index;
}

static void begin_pass(struct moment moment, struct place place)
{
    struct narrator *narrator = moment.narrator;
    point_at(moment, &narrator->touched, (struct step_ref){0});
    pass_hold(moment.story, &narrator->pass, pass_new(place, moment.track->now));
    narrator->block = narrator->leaf = 0;
}

static void join_pass(struct moment moment, struct batch_part part, struct list tokens)
{
    struct pass *pass = moment.narrator->pass;
    struct batch_part *last = pass->parts.count ? &pass->parts.items[pass->parts.count - 1] : NULL;
    if (last && last->sequence == part.sequence) {
        last->count += part.count;
        return;
    }
    *vector_push(&pass->parts) = part;
    struct strand *strand = strand_of(moment);
    if (!strand)
        return;
    bool is_new = !strand->pass || strand->request != part.request || part.phase == PHASE_OTHER;
    pass_hold(moment.story, &strand->pass, pass);
    *strand = (struct strand){pass, part.request, part.iteration};
    if (part.iteration == 0 && is_new)
        prompt_claim(moment.story, moment.track, pass, moment.strand, tokens);
}

/* An engine need not mark its batches. Its next pass then begins when it computes after sampling.
 */
static struct pass *pass_for(struct moment moment, enum step step)
{
    struct narrator *narrator = moment.narrator;
    struct strand *strand = strand_of(moment);

    struct pass *pass = narrator->open.count ? narrator->open.items[narrator->open.count - 1].pass
                        : strand             ? strand->pass
                                             : narrator->pass;
    bool moves_on = strand && strand->has_sampled && !narrator->open.count && step >= STEP_EMBED &&
                    step <= STEP_LM_HEAD;
    if (pass && !moves_on && pass->steps.count < MAX_STEPS)
        return pass;

    int64_t iteration = strand ? strand->iteration + 1 : UNKNOWN;
    begin_pass(moment, (struct place){PHASE_OTHER, 0, iteration});
    if (strand)
        join_pass(moment, (struct batch_part){0, PHASE_OTHER, 0, strand->request, iteration},
                  (struct list){0});
    return narrator->pass;
}

static struct step_ref add_step(struct moment moment, enum step step, int64_t layer)
{
    struct narrator *narrator = moment.narrator;
    struct step_ref parent = narrator->open.count ? narrator->open.items[narrator->open.count - 1]
                                                  : (struct step_ref){0};
    struct pass *pass = step == STEP_TOKENIZE && !parent.pass
                            ? prompt_begin(moment.story, moment.track, moment.strand)
                            : pass_for(moment, step);
    size_t depth = parent.pass && parent.pass == pass ? step_at(parent)->depth + 1 : 0;
    struct step_ref ref = {pass, pass_add_step(pass, step, layer, depth, moment.track->now)};
    const struct strand *strand = strand_of(moment);
    if (strand && step != STEP_TOKENIZE) {
        step_at(ref)->request = strand->request;
        step_at(ref)->iteration = strand->iteration;
    }
    return ref;
}

/* NULL `pass` if there is none. */
static struct step_ref open_step_of(const struct narrator *narrator, enum step step)
{
    for (size_t i = narrator->open.count; i-- > 0;) {
        if (step_at(narrator->open.items[i])->step == step)
            return narrator->open.items[i];
    }
    return (struct step_ref){0};
}

static bool lacks_result(const struct told_step *step)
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
    const struct strand *strand = strand_of(moment);
    struct pass *pass = strand ? strand->pass : moment.narrator->pass;
    for (size_t back = 1; pass && back <= MIN(pass->steps.count, (size_t)LOOK_BACK); back++) {
        const struct told_step *candidate = &pass->steps.items[pass->steps.count - back];
        if (candidate->step == step && (!strand || candidate->request == strand->request))
            return (struct step_ref){lacks_result(candidate) ? pass : NULL,
                                     pass->steps.count - back};
    }
    return (struct step_ref){0};
}

/* The step that a result belongs to: an open one, one that has just ended, or else a new one. */
static struct told_step *step_for_result(struct moment moment, enum step step, int64_t layer)
{
    struct step_ref ref = open_step_of(moment.narrator, step);
    const struct strand *strand = strand_of(moment);
    if (ref.pass && step != STEP_TOKENIZE &&
        (!lacks_result(step_at(ref)) || (strand && step_at(ref)->request != strand->request)))
        ref.pass = NULL;
    else if (!ref.pass && (step == STEP_LM_HEAD || step == STEP_SAMPLE))
        ref = waiting_step(moment, step);
    point_at(moment, &moment.narrator->touched, ref.pass ? ref : add_step(moment, step, layer));
    return step_at(moment.narrator->touched);
}

/* llama.cpp calls its samplers several times for one token. */
static void open_step(struct moment moment, const struct step_event *event)
{
    enum step step = step_numbered(event->step);
    struct step_ref ref = step == STEP_SAMPLE ? waiting_step(moment, step) : (struct step_ref){0};
    if (!ref.pass)
        ref = add_step(moment, step, event->layer);
    step_at(ref)->input.shape = dimensions_of(event->shape);
    point_at(moment, vector_push(&moment.narrator->open), ref);
}

static void on_span(void *state, const struct track *track, const struct span *span)
{
    if (span->has_failed && narrator_of(state, track)->pass)
        narrator_of(state, track)->pass->has_failed = true;
    struct moment moment = {state, span->kind == SPAN_STEP ? narrator_of(state, track) : NULL,
                            track};
    struct narrator *narrator = moment.narrator;
    if (!narrator || narrator->open.count == 0)
        return;
    struct step_ref *ref = &narrator->open.items[--narrator->open.count];
    struct told_step *step = step_at(*ref);
    step->is_unfinished = !span->finished;
    step->duration = span->finished ? MAX(step->duration, 0) + (int64_t)span->duration : UNKNOWN;
    point_at(moment, &narrator->touched, span->finished ? *ref : (struct step_ref){0});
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
    struct step_ref touched = moment.narrator->touched;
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
    struct step_ref ref = open_step_of(moment.narrator, step);
    struct step_ref touched = moment.narrator->touched;
    if (touched.pass && step_at(touched)->step == step && step_at(touched)->layer == fault->layer &&
        (!ref.pass || (ref.pass == touched.pass && ref.index < touched.index)))
        ref = touched;
    add_fault(ref.pass ? ref.pass : pass_for(moment, STEP_NONE), ref.pass ? step_at(ref) : NULL,
              fault);
}

static void tell_tensor(const struct narrator *narrator, const struct tensor_event *event)
{
    struct step_ref ref = event->of == TENSOR_OF_LOGITS ? narrator->touched
                          : narrator->open.count ? narrator->open.items[narrator->open.count - 1]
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
                     : event->kind == EVENT_DECODED ? STEP_DECODE
                                                    : STEP_SAMPLE;
    struct told_step *told = step_for_result(moment, step, UNKNOWN);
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
        if (moment.strand)
            strand_of(moment)->has_sampled = true;
    }
}

static void tell_part(struct moment moment, const struct sequence_event *event)
{
    const struct track *track = moment.track;
    if (moment.narrator->pass && track->parts.count > 0 && track_place(track).context != 0)
        join_pass(about(moment, track->context, event->sequence),
                  track->parts.items[track->parts.count - 1], event->tokens);
}

static void on_event(void *state, const struct track *track, const struct event *event)
{
    const union event_fields *fields = event->fields;
    if (event->kind < EVENT_TOKENIZED || event->kind >= EVENT_VALUES ||
        (event->kind >= EVENT_NODE && event->kind <= EVENT_WORK))
        return;
    struct moment moment = {state, narrator_of(state, track), track};
    struct step_ref touched = moment.narrator->touched;
    switch (event->kind) {
    case EVENT_BATCH:
        moment.story->has_batches = true;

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
        tell_tensor(moment.narrator, &fields->tensor);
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
    tell_node(state, narrator_of(state, track), span);
}

static void on_track_end(void *state, const struct track *track)
{
    struct story *story = state;
    struct narrator *narrator = narrator_of(story, track);
    pass_hold(story, &narrator->touched.pass, NULL);
    pass_hold(story, &narrator->pass, NULL);
    vector_each (other, &story->narrators) {
        if (*other == narrator)
            *other = story->narrators.items[story->narrators.count - 1];
    }
    story->narrators.count--;
    release(narrator->open.items);
    release(narrator);
}

struct story *story_begin(struct trace *trace, step_set left_out,
                          void (*tell)(void *context, const struct pass *pass), void *context)
{
    struct story *story = NEW(struct story);
    *story = (struct story){trace, left_out, tell, context};
    trace_observe(trace, (struct observer){story, .on_event = on_event, .on_span = on_span,
                                           .on_node = on_node, .on_track_end = on_track_end});
    return story;
}

void story_end(struct story *story)
{
    vector_each (strand, &story->strands)
        pass_hold(story, &strand->pass, NULL);
    prompts_end(story);
}
