/* Follows requests from their first batch to their last token.
 *
 * No event ends a request. It is over when its sequence takes another, when many batches have
 * passed it by, or, in a trace that is still growing, when its context has fallen idle. */
#include "tool/export/otlp/served.h"

enum {
    BATCHES_WITHOUT = 64,
    PROMPTS_KEPT = 64,
    MOST_FAULTS = 16,
    LONGEST_TEXT = 1 << 20
};

/* Threads reach the file up to a second apart. */
static const uint64_t IDLE_NS = 2000000000;

struct open_request {
    struct served served;
    uint32_t context;
    uint64_t process;
    uint64_t own_context; /* its number in the process */
    int64_t sequence;
    uint64_t last_batch; /* its context's count of batches then */
    bool is_wanted;
};

struct context {
    uint64_t batches;
    uint64_t idle_from; /* UINT64_MAX during a batch */
    struct model_event model;
};

struct prompt {
    uint64_t thread;
    uint64_t context;
    int64_t sequence;
    string_builder text;
    VECTOR(int64_t) tokens;
};

struct serving {
    const struct trace *trace;
    struct served_sink sink;
    VECTOR(struct open_request) open;
    VECTOR(struct context) contexts;
    struct prompt prompts[PROMPTS_KEPT];
    uint64_t prompt_count;
};

static void end_request(struct serving *serving, struct open_request *request)
{
    if (request->is_wanted)
        serving->sink.take(serving->sink.state, &request->served);
    release(request->served.prompt.items);
    release(request->served.output.items);
    release(request->served.faults.items);
    struct open_request *end = serving->open.items + --serving->open.count;
    memmove(request, request + 1, (size_t)(end - request) * sizeof *request);
}

static struct open_request *request_on(struct serving *serving, uint32_t context, int64_t sequence,
                                       uint64_t number, uint64_t start)
{
    vector_each (request, &serving->open) {
        if (request->served.number == number)
            return request;
    }
    for (size_t i = serving->open.count; i-- > 0;) {
        if (serving->open.items[i].context == context &&
            serving->open.items[i].sequence == sequence)
            end_request(serving, &serving->open.items[i]);
    }
    const struct context *known = vector_at(&serving->contexts, context);
    struct open_request *request = vector_push(&serving->open);
    *request = (struct open_request){{number, .model = known->model, .start = start, .end = start},
                                     context,
                                     .sequence = sequence,
                                     .last_batch = known->batches};
    return request;
}

static void reach(struct serving *serving, struct open_request *request, struct place place,
                  uint64_t time)
{
    struct served *served = &request->served;
    served->end = MAX(served->end, time);
    request->is_wanted |=
        window_touches(serving->sink.window, place, served->start, served->end - served->start);
}

/* llama.cpp does not say which request a text is for, so there the tokens must match. */
static bool is_prompt_of(const struct prompt *prompt, uint64_t context,
                         const struct sequence_event *part)
{
    size_t count = part->tokens.count;
    if (prompt->context)
        return prompt->context == context && prompt->sequence == part->sequence;
    return count > 0 && part->position >= 0 &&
           (size_t)part->position + count == prompt->tokens.count &&
           memcmp(prompt->tokens.items + part->position, part->tokens.items,
                  count * sizeof(int64_t)) == 0;
}

static void keep_prompt(struct serving *serving, const struct track *track,
                        const struct tokenized_event *event)
{
    struct prompt *prompt = NULL;
    for (size_t age = 1;
         event->continues && !prompt && age <= MIN(serving->prompt_count, PROMPTS_KEPT); age++) {
        struct prompt *earlier = &serving->prompts[(serving->prompt_count - age) % PROMPTS_KEPT];
        prompt = earlier->thread == track->serial ? earlier : NULL;
    }
    if (!prompt) {
        prompt = &serving->prompts[serving->prompt_count++ % PROMPTS_KEPT];
        prompt->text.count = prompt->tokens.count = 0;
    }
    prompt->thread = track->serial;
    prompt->context = event->context;
    prompt->sequence = event->sequence;
    append(&prompt->text, text_prefix(event->text, LONGEST_TEXT - prompt->text.count));
    for (size_t i = 0; i < event->tokens.count && prompt->tokens.count < LONGEST_TEXT; i++)
        *vector_push(&prompt->tokens) = event->tokens.items[i];
}

/* Prompts may share a beginning, so the last part decides: its prompt ends where it does. */
static void find_prompt(struct serving *serving, struct open_request *request,
                        const struct sequence_event *part)
{
    for (size_t age = 1; age <= MIN(serving->prompt_count, PROMPTS_KEPT); age++) {
        const struct prompt *prompt =
            &serving->prompts[(serving->prompt_count - age) % PROMPTS_KEPT];
        if (!is_prompt_of(prompt, request->own_context, part))
            continue;
        request->served.prompt.count = 0;
        append(&request->served.prompt, built(&prompt->text));
        return;
    }
}

static void add_part(struct serving *serving, const struct track *track,
                     const struct sequence_event *event)
{
    const struct batch_part *part =
        track->parts.count ? &track->parts.items[track->parts.count - 1] : NULL;
    if (!part || part->request < 0 || !track_is_in_batch(track))
        return;
    struct place place = track_place(track);
    struct open_request *request =
        request_on(serving, place.context, part->sequence, (uint64_t)part->request,
                   track->open.items[track->open.count - 1].start);
    struct served *served = &request->served;
    request->last_batch = serving->contexts.items[place.context].batches;
    request->process = track->process->number;
    request->own_context = track->context;
    served->pid = (uint32_t)track->process->pid;
    if (part->phase != PHASE_PREFILL) {
        served->decoded_tokens += part->count;
        return;
    }
    if (!served->has_prefill)
        served->cached_tokens = (uint64_t)MAX(event->position, 0);
    served->has_prefill = true;
    served->prompt_tokens += part->count;
    if (serving->sink.wants_text)
        find_prompt(serving, request, event);
}

static void add_fault(struct serving *serving, const struct track *track,
                      const struct fault_event *fault)
{
    vector_each (request, &serving->open) {
        bool is_its = request->process == track->process->number &&
                      (fault->context == 0 || (fault->context == request->own_context &&
                                               fault->sequence == request->sequence));
        vector_each (known, &request->served.faults)
            is_its &= !text_equal(known->fault.code, fault->code);
        if (is_its && request->served.faults.count < MOST_FAULTS) {
            struct served_fault *kept = vector_push(&request->served.faults);
            *kept = (struct served_fault){*fault, track->now};
            keep_texts(EVENT_FAULT, &kept->fault);
        }
    }
}

static void begin_batch(struct serving *serving, const struct track *track,
                        const struct batch_event *batch)
{
    uint32_t number = track_place(track).context;
    struct context *context = vector_at(&serving->contexts, number);
    context->batches++;
    context->idle_from = UINT64_MAX;
    vector_each (known, &track->process->models)
        context->model = known->id == batch->model ? known->model : context->model;
    for (size_t i = serving->open.count; i-- > 0;) {
        struct open_request *request = &serving->open.items[i];
        if (request->context == number && context->batches - request->last_batch > BATCHES_WITHOUT)
            end_request(serving, request);
    }
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct serving *serving = state;
    if (event->kind == EVENT_BATCH)
        begin_batch(serving, track, &event->fields->batch);
    else if (event->kind == EVENT_SEQUENCE)
        add_part(serving, track, &event->fields->sequence);
    else if (event->kind == EVENT_FAULT)
        add_fault(serving, track, &event->fields->fault);
    else if (serving->sink.wants_text)
        keep_prompt(serving, track, &event->fields->tokenized);
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct serving *serving = state;
    if (span->kind != SPAN_BATCH)
        return;
    struct context *context = vector_at(&serving->contexts, span->place.context);
    context->idle_from = span->start + span->duration;
    vector_each (request, &serving->open) {
        if (request->context != span->place.context || request->last_batch != context->batches)
            continue;
        reach(serving, request, span->place, context->idle_from);
        if (request->served.decoded_tokens == 0)
            request->served.prefill_end = context->idle_from;
    }
}

static void on_token(void *state, const struct token *token)
{
    struct serving *serving = state;
    uint64_t start = token->time - MIN((uint64_t)MAX(token->latency, 0), token->time);
    struct open_request *request =
        request_on(serving, token->place.context, token->sequence, token->request, start);
    struct served *served = &request->served;
    reach(serving, request, token->place, token->time);
    served->first_token = token->is_first ? token->time : served->first_token;
    served->sampled_tokens += token->is_sampled;
    if (serving->sink.wants_text)
        append(&served->output, text_prefix(token->text, LONGEST_TEXT - served->output.count));
}

static void on_block(void *state)
{
    struct serving *serving = state;
    uint64_t now = serving->trace->duration;
    for (size_t i = 0; serving->trace->follower.wait && i < serving->open.count; i++) {
        struct open_request *request = &serving->open.items[i];
        uint64_t idle_from = serving->contexts.items[request->context].idle_from;
        if (now > MAX(idle_from, request->served.end) &&
            now - MAX(idle_from, request->served.end) > IDLE_NS)
            end_request(serving, &serving->open.items[i--]);
    }
}

struct serving *serving_begin(struct trace *trace, struct served_sink sink)
{
    static const enum event_kind kinds[] = {EVENT_BATCH, EVENT_SEQUENCE, EVENT_FAULT,
                                            EVENT_TOKENIZED, 0};
    struct serving *serving = NEW(struct serving);
    serving->trace = trace;
    serving->sink = sink;
    trace_observe(trace,
                  (struct observer){serving, .on_stage = on_stage, .on_kind = on_kind,
                                    .kinds = kinds, .on_token = on_token, .on_block = on_block});
    return serving;
}

void serving_finish(struct serving *serving)
{
    while (serving->open.count > 0)
        end_request(serving, serving->open.items);
}
