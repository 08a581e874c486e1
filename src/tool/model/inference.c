/* Numbers the steps of an inference, and follows each sequence from prompt to tokens. */
#include "tool/model/reader.h"

/* More than the requests of one batch. */
enum {
    MAX_TEXTLESS = 1024
};

struct sequence {
    bool has_request;
    bool awaits_first_token;
    uint64_t request;
    uint64_t prompt_tokens;
    int64_t decodes;
    int64_t since; /* what the next token's latency counts from, or UNKNOWN */
    int64_t began; /* the same, for its first token */
    int64_t next_position;
    bool has_token;  /* since its last batch */
    int64_t next_id; /* the first of those */
};

/* A further token from a prompt's logits. Another sequence may share that prompt, and take it. */
struct spare {
    struct token token;

    int64_t position;
    int64_t began;
};

struct context {
    struct place place; /* of the last batch */
    bool step_is_over;
    bool has_sampled;
    VECTOR(struct token) owed; /* by the last decode batch, while no token has come of it */
    VECTOR(struct spare) spares;
    VECTOR(struct token) textless; /* sampled, and not yet turned into text */
};

struct inference {
    struct map context_keys;
    VECTOR(struct context) contexts;
    struct map sequence_keys;
    VECTOR(struct sequence) sequences;
    int64_t steps;
    uint64_t requests;
};

struct inference *inference_new(void)
{
    return NEW(struct inference);
}

static uint32_t context_number(struct inference *inference, const struct track *track,
                               uint64_t context)
{
    uint64_t key[] = {track->process->number, context};
    uint32_t number = map_number_of(&inference->context_keys, key) + 1;
    if (number >= inference->contexts.count)
        vector_at(&inference->contexts, number)->place =
            (struct place){PHASE_OTHER, number, UNKNOWN};
    return number;
}

static struct sequence *sequence_of(struct inference *inference, uint32_t context, int64_t id)
{
    int64_t key[] = {context, id};
    return vector_at(&inference->sequences, map_number_of(&inference->sequence_keys, key));
}

static void begin_request(struct inference *inference, struct sequence *sequence, int64_t since)
{
    *sequence = (struct sequence){
        .has_request = true, .request = inference->requests++, .since = since, .began = since};
}

static void tell_spare(struct reader *reader, struct context *context, struct spare *spare)
{
    NOTIFY(reader, on_token, &spare->token);
    if (spare->token.has_text)
        release((void *)spare->token.text.bytes);
    struct spare *end = context->spares.items + --context->spares.count;
    memmove(spare, spare + 1, (size_t)(end - spare) * sizeof *spare);
}

/* Those that nobody took are their own sequence's after all. */
static void settle_spares(struct reader *reader, struct context *context)
{
    while (context->spares.count > 0)
        tell_spare(reader, context, context->spares.items);
}

static void take_spare(struct reader *reader, struct context *context, struct sequence *sequence,
                       const struct sequence_event *part)
{
    int64_t id = part->tokens.count > 0 ? part->tokens.items[0] : UNKNOWN;
    if (sequence->has_token && sequence->next_position == part->position && sequence->next_id == id)
        return;
    vector_each (spare, &context->spares) {
        struct token *token = &spare->token;
        if (token->sequence == part->sequence || token->id != id ||
            spare->position != part->position)
            continue;
        begin_request(reader->inference, sequence, (int64_t)token->time);
        sequence->prompt_tokens = token->prompt_tokens;
        token->request = sequence->request;
        token->sequence = part->sequence;
        token->is_first = true;
        token->latency = spare->began < 0 ? UNKNOWN : (int64_t)token->time - spare->began;
        tell_spare(reader, context, spare);
        return;
    }
}

/* Where Sonde sees no sampling, a decode batch stands for its token. */
static void settle_tokens(struct reader *reader, struct context *context)
{
    vector_each (token, &context->textless)
        NOTIFY(reader, on_token, token);
    context->textless.count = 0;
    for (size_t i = 0; i < context->owed.count && !context->has_sampled; i++)
        NOTIFY(reader, on_token, &context->owed.items[i]);
    context->owed.count = 0;
}

void inference_begin_batch(struct reader *reader, struct track *track, struct span *span,
                           const struct batch_event *batch)
{
    struct inference *inference = reader->inference;
    uint32_t number = context_number(inference, track, batch->context);
    struct context *context = &inference->contexts.items[number];
    settle_tokens(reader, context);

    enum phase phase = batch->phase < PHASE_LIMIT ? (enum phase)batch->phase : PHASE_OTHER;
    bool goes_on =
        phase == PHASE_PREFILL && context->place.phase == PHASE_PREFILL && !context->step_is_over;
    if (!goes_on)
        context->place.token =
            phase == PHASE_PREFILL || phase == PHASE_DECODE ? inference->steps++ : UNKNOWN;
    context->place.phase = phase;
    context->step_is_over = false;
    struct place before = track->last_batch;
    if (before.context && before.context != number && context->has_sampled &&
        inference->contexts.items[before.context].has_sampled)
        reader->trace->context_switches++;
    track->context = batch->context;
    span->place = track->last_batch = context->place;
    track->parts.count = 0;
}

void inference_add_part(struct reader *reader, struct track *track,
                        const struct sequence_event *event)
{
    const struct span *batch = track->open.count ? &track->open.items[track->open.count - 1] : NULL;
    if (!batch || batch->kind != SPAN_BATCH || track->parts.count >= MAX_BATCH_PARTS ||
        event->phase >= PHASE_LIMIT)
        return;
    struct batch_part part = {event->sequence, (enum phase)event->phase, event->count, UNKNOWN,
                              UNKNOWN};
    if (part.phase == PHASE_PREFILL || part.phase == PHASE_DECODE) {
        struct sequence *sequence =
            sequence_of(reader->inference, batch->place.context, part.sequence);
        bool is_prompt = part.phase == PHASE_PREFILL;
        bool starts_over = event->position == 0;
        if (!is_prompt)
            take_spare(reader, &reader->inference->contexts.items[batch->place.context], sequence,
                       event);
        if (is_prompt ? !sequence->awaits_first_token || starts_over : !sequence->has_request)
            begin_request(reader->inference, sequence, is_prompt ? (int64_t)batch->start : UNKNOWN);
        sequence->awaits_first_token = is_prompt;
        sequence->has_token = false;
        sequence->next_position = (int64_t)((uint64_t)event->position + event->count);
        part.request = (int64_t)sequence->request;
        part.iteration = is_prompt ? 0 : sequence->decodes + 1;
    }
    *vector_push(&track->parts) = part;
}

void inference_end_batch(struct reader *reader, struct track *track, const struct span *span)
{
    struct inference *inference = reader->inference;
    struct context *context = &inference->contexts.items[span->place.context];
    settle_spares(reader, context);
    vector_each (part, &track->parts) {
        if (part->phase != PHASE_PREFILL && part->phase != PHASE_DECODE)
            continue;
        struct sequence *sequence = sequence_of(inference, span->place.context, part->sequence);
        sequence->prompt_tokens += part->phase == PHASE_PREFILL ? part->count : 0;
        sequence->decodes = part->iteration;
        if (span->place.phase != PHASE_DECODE)
            continue;
        *vector_push(&context->owed) = (struct token){
            .place = span->place,
            .request = sequence->request,
            .sequence = part->sequence,
            .id = UNKNOWN,
            .text = text_of(""),
            .prompt_tokens = sequence->prompt_tokens,
            .latency = (int64_t)span->duration,
            .time = span->start + span->duration,
            .process = track->process->number,
        };
    }
    NOTIFY(reader, on_batch, track, span);
}

void inference_end_wait(struct reader *reader, const struct span *span)
{
    if (span->place.context == 0)
        return;
    vector_each (owed, &reader->inference->contexts.items[span->place.context].owed) {
        owed->latency = (int64_t)((uint64_t)owed->latency + span->duration);
        owed->time += span->duration;
    }
}

void inference_token(struct reader *reader, const struct track *track,
                     const struct token_event *event)
{
    struct inference *inference = reader->inference;
    uint32_t number = context_number(inference, track, event->context);
    struct context *context = &inference->contexts.items[number];
    context->step_is_over = context->has_sampled = true;
    struct sequence *sequence = sequence_of(inference, number, event->sequence);
    if (!sequence->has_request)
        begin_request(inference, sequence, UNKNOWN);
    bool has_latency = sequence->since >= 0 && track->now >= (uint64_t)sequence->since;
    struct token token = {
        .place = context->place,
        .request = sequence->request,
        .sequence = event->sequence,
        .is_sampled = true,
        .is_first = sequence->awaits_first_token,
        .id = event->id.count > 0 ? event->id.items[0] : UNKNOWN,
        .text = text_of(""),
        .prompt_tokens = sequence->prompt_tokens,
        .latency = has_latency ? (int64_t)(track->now - (uint64_t)sequence->since) : UNKNOWN,
        .time = track->now,
        .process = track->process->number,
    };
    bool is_spare = sequence->has_token && sequence->decodes == 0 && sequence->prompt_tokens > 0;
    sequence->next_id = sequence->has_token ? sequence->next_id : token.id;
    sequence->has_token = true;
    sequence->awaits_first_token = false;
    sequence->since = (int64_t)track->now;
    if (is_spare) {
        if (context->spares.count == MAX_TEXTLESS)
            tell_spare(reader, context, context->spares.items);
        *vector_push(&context->spares) =
            (struct spare){token, sequence->next_position, sequence->began};
        return;
    }
    if (context->textless.count == MAX_TEXTLESS)
        settle_tokens(reader, context);
    *vector_push(&context->textless) = token;
}

void inference_text(struct reader *reader, const struct track *track,
                    const struct decoded_event *event)
{
    uint32_t number = context_number(reader->inference, track, event->context);
    struct context *context = &reader->inference->contexts.items[number];
    int64_t id = event->id.count > 0 ? event->id.items[0] : UNKNOWN;
    vector_each (token, &context->textless) {
        if (token->sequence != event->sequence || token->id != id)
            continue;
        token->has_text = id != UNKNOWN;
        token->text = event->text;
        NOTIFY(reader, on_token, token);
        struct token *end = context->textless.items + --context->textless.count;
        memmove(token, token + 1, (size_t)(end - token) * sizeof *token);
        return;
    }
    vector_each (spare, &context->spares) {
        struct token *token = &spare->token;
        if (token->sequence == event->sequence && token->id == id && id != UNKNOWN &&
            !token->has_text) {
            token->has_text = true;
            token->text = text_copy(event->text);
            return;
        }
    }
}

void inference_lose_track(struct reader *reader)
{
    vector_each (sequence, &reader->inference->sequences)
        sequence->since = sequence->began = UNKNOWN;
}

void inference_settle(struct reader *reader)
{
    vector_each (context, &reader->inference->contexts) {
        const struct token *last =
            context->textless.count ? &context->textless.items[context->textless.count - 1] : NULL;
        if (last && last->time + 1000000000 < reader->trace->duration)
            settle_tokens(reader, context);
    }
}

void inference_finish(struct reader *reader)
{
    vector_each (context, &reader->inference->contexts) {
        settle_tokens(reader, context);
        settle_spares(reader, context);
    }
}
