/* Gathers each request's tokens. */
#include "tool/model/request_tokens.h"

#include <inttypes.h>

enum {
    MAX_REQUESTS = 1 << 16,
    MAX_TOKENS = 1 << 22,     /* of one request */
    MAX_VARIABLE = 120 << 10, /* the kernel's limit for one is 128 KiB */
};

static int64_t *latest_of(struct requests *requests, const struct track *track, uint64_t context,
                          int64_t sequence)
{
    uint64_t key[] = {track->process->number, context, (uint64_t)sequence};
    return vector_at(&requests->latest, map_number_of(&requests->sequence_keys, key));
}

static void add_part(struct requests *requests, const struct track *track,
                     const struct sequence_event *event)
{
    int64_t number =
        track->parts.count ? track->parts.items[track->parts.count - 1].request : UNKNOWN;
    bool is_kept = number >= 0 && number < MAX_REQUESTS;
    *latest_of(requests, track, track->context, event->sequence) = is_kept ? number + 1 : 0;
    if (!is_kept)
        return;
    uint64_t own[] = {track->process->number, (uint64_t)MAX(event->request, 0)};
    *vector_at(&requests->by_own_key, map_number_of(&requests->own_keys, own)) = (uint32_t)number;
    struct request_tokens *request = vector_at(&requests->all, (size_t)number);
    uint64_t position = event->position >= 0 ? (uint64_t)event->position : request->end;
    if (!request->is_known)
        *request =
            (struct request_tokens){true, position, position, .has_ids = event->tokens.count > 0};
    request->end = position + event->count;
    request->prompt_end = event->phase == PHASE_PREFILL ? request->end : request->prompt_end;
    for (size_t i = 0;
         i < event->tokens.count && position + i - request->first_position < MAX_TOKENS; i++)
        *vector_at(&request->fed, position + i - request->first_position) = event->tokens.items[i];
}

static void add_result(struct request_tokens *request, const struct event *event)
{
    const union event_fields *fields = event->fields;
    if (event->kind == EVENT_LOGITS) {
        struct top_logits *top = vector_push(&request->logits);
        top->position = request->end - 1;
        top->count =
            MIN(MIN(fields->logits.tokens.count, fields->logits.logits.count), (size_t)LOGITS_KEPT);
        memcpy(top->tokens, fields->logits.tokens.items, top->count * sizeof *top->tokens);
        memcpy(top->values, fields->logits.logits.items, top->count * sizeof *top->values);
    } else if (event->kind == EVENT_TOKEN) {
        int64_t id = fields->token.id.count ? fields->token.id.items[0] : UNKNOWN;
        *vector_push(&request->sampled) = (struct sampled_token){request->end - 1, id, text_of("")};
    } else if (request->sampled.count > 0) {
        request->sampled.items[request->sampled.count - 1].text = text_copy(fields->decoded.text);
    }
}

static void on_token_event(void *state, const struct track *track, const struct event *event)
{
    struct requests *requests = state;
    if (event->kind == EVENT_SEQUENCE) {
        add_part(requests, track, &event->fields->sequence);
    } else if (event->kind == EVENT_LOGITS || event->kind == EVENT_TOKEN ||
               event->kind == EVENT_DECODED) {
        /* These events all begin with their request. */
        int64_t latest = *latest_of(requests, track, event->fields->token.context,
                                    event->fields->token.sequence);
        if (latest > 0 && requests->all.items[latest - 1].sampled.count < MAX_TOKENS)
            add_result(&requests->all.items[latest - 1], event);
    }
}

struct requests *requests_begin(struct trace *trace)
{
    struct requests *requests = NEW(struct requests);
    trace_observe(trace, (struct observer){requests, .on_event = on_token_event});
    return requests;
}

const char *tokens_to_follow(const char *path)
{
    struct trace *trace = trace_new(path);
    struct requests *requests = requests_begin(trace);
    trace_read(trace);
    string_builder list = {0};
    bool has_any = false;
    vector_each (request, &requests->all) {
        vector_each (token, &request->sampled) {
            if (token->id < 0)
                fail("cannot follow %s: it was recorded with --no-text, and holds no token ids",
                     path);
            append_format(&list, "%s%" PRId64, token == request->sampled.items ? "" : ",",
                          token->id);
            has_any = true;
        }
        append(&list, text_of(";"));
    }
    if (!has_any)
        fail("cannot follow %s: no token was sampled in it", path);
    if (list.count > MAX_VARIABLE)
        fail("cannot follow %s: it has more tokens than fit an environment variable, some 20,000",
             path);
    return list.items;
}
