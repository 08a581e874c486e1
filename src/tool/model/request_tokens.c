/* Gathers each request's tokens. */
#include "tool/model/request_tokens.h"

enum {
    MAX_TOKENS = 1 << 22 /* of one request */
};

/* NULL for one that is not kept. */
static struct request_tokens *kept(struct requests *requests, uint64_t number, struct place place)
{
    return number < MOST_REQUESTS_KEPT && !place.is_left_out ? vector_at(&requests->all, number)
                                                             : NULL;
}

static void on_logits(void *state, const struct track *track, const struct event *event)
{
    const struct logits_event *logits = &event->fields->logits;
    const struct pass *pass = track_pass(track);
    struct request_tokens *request =
        event->request && event->position >= 0 && !(pass && pass->is_helper)
            ? kept(state, event->request->number, event->request->place)
            : NULL;
    if (!request || request->logits.count == MAX_TOKENS)
        return;
    struct top_logits *top = vector_push(&request->logits);
    top->position = (uint64_t)event->position;
    top->count = MIN(MIN(logits->tokens.count, logits->logits.count), (size_t)LOGITS_KEPT);
    memcpy(top->tokens, logits->tokens.items, top->count * sizeof *top->tokens);
    memcpy(top->values, logits->logits.items, top->count * sizeof *top->values);
}

static void on_part(void *state, const struct track *track, const struct event *event)
{
    const struct pass *pass = track_pass(track);
    const struct batch_part *part =
        pass && pass->parts.count ? &pass->parts.items[pass->parts.count - 1] : NULL;
    struct request_tokens *request =
        part && part->reads_for ? kept(state, (uint64_t)part->request, pass->place) : NULL;
    struct list tokens = event->fields->sequence.tokens;
    for (size_t i = 0; request && i < tokens.count && request->encoded.count < MAX_TOKENS; i++)
        *vector_push(&request->encoded) = (int32_t)tokens.items[i];
}

static void on_token(void *state, const struct token *token)
{
    struct request_tokens *request = kept(state, token->request, token->place);
    if (request && token->is_sampled && request->sampled.count < MAX_TOKENS)
        *vector_push(&request->sampled) =
            (struct sampled_token){(uint64_t)token->position, token->id, text_copy(token->text)};
}

static void on_request(void *state, const struct request *request)
{
    struct requests *requests = state;
    struct request_tokens *own = kept(requests, request->number, request->place);
    if (!own)
        return;
    requests->known++;
    own->is_known = true;
    own->model = request->place.model;
    own->process = request->process;
    own->start = request->start;
    own->cached_tokens = request->cached_tokens;
    own->prompt_end = request->has_prompt ? request->prompt_end : 0;
    own->is_prompt_cut = !request->has_tokens &&
                         (request->ending == ENDING_CANCELLED || request->ending == ENDING_ERROR);
    own->has_ids = request->has_ids;
    vector_each (id, &request->ids)
        *vector_push(&own->fed) = *id;
}

struct requests *requests_begin(struct trace *trace)
{
    static const enum event_kind kinds[] = {EVENT_LOGITS, 0};
    struct requests *requests = NEW(struct requests);
    trace_observe(trace, (struct observer){requests, .on_kind = on_logits, .kinds = kinds,
                                           .on_token = on_token, .on_request = on_request});
    static const enum event_kind parts[] = {EVENT_SEQUENCE, 0};
    trace_observe(trace, (struct observer){requests, .on_kind = on_part, .kinds = parts});
    return requests;
}
