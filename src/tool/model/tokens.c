/* Times each sampled token, and holds it until its text has come. */
#include "tool/model/inference.h"

/* More than the requests of one pass. */
enum {
    MAX_TEXTLESS = 1024
};

static struct token token_of(const struct open_request *open, uint64_t time)
{
    const struct request *request = &open->request;
    return (struct token){
        .place = request->place,
        .request = request->number,
        .sequence = request->sequence,
        .position = UNKNOWN,
        .id = UNKNOWN,
        .text = text_of(""),
        .time = time,
        .process = request->process.number,
    };
}

/* A model that cannot roll back computes an accepted draft again, and its tokens are sampled again.
 * A draft may also go on past the token that ends the answer. */
bool token_is_delivered(struct open_request *open, const struct token_event *event)
{
    struct request *request = &open->request;
    bool follows_draft = open->pass_count > 1 && open->pass_tokens > 0;
    bool is_repeat = open->is_replay && (uint64_t)event->position < open->sampled_end;
    bool is_past_end = follows_draft && request->ending == ENDING_STOP;
    if (is_repeat || is_past_end) {
        drafts_sampled(open);
        open->pass_tokens++;
        return false;
    }
    request->ending = event->is_last ? ENDING_STOP : ENDING_UNKNOWN;
    open->sampled_end = open->pass_count > 1 ? (uint64_t)event->position + 1 : 0;
    return true;
}

void token_add(struct reader *reader, struct open_request *open, int64_t id, int64_t position,
               uint64_t time)
{
    struct request *request = &open->request;
    struct context *context = context_of_slot(reader, open->slot);
    struct model *model = reader->trace->models.items[request->place.model];
    bool has_latency = open->since >= 0 && time >= (uint64_t)open->since;
    struct token token = token_of(open, time);
    token.is_sampled = true;
    token.is_first = open->awaits_first_token;
    token.is_from_draft = open->pass_count > 1;
    token.came_with_last = token.is_from_draft && open->pass_tokens > 0;
    token.was_preempted = open->has_lost_pace;
    open->has_lost_pace = false;
    preemption_end(open, time);
    token.position = position;
    token.id = id;
    token.latency = has_latency ? (int64_t)(time - (uint64_t)open->since) : UNKNOWN;
    prompt_find_client(reader, open);
    if (token.is_first)
        prompt_cache_judge(reader, open);
    token.waited = token.is_first ? request->start - request_began(request) : 0;
    token.arrives_late = token.is_first && has_latency && server_log_covers(reader, request);
    request->arrives_late |= token.arrives_late;
    if (has_latency && !token.is_first)
        request->account.longest_gap = MAX(request->account.longest_gap, (uint64_t)token.latency);

    token.draft_ns = context->drafted_ns - open->drafted_ns;
    open->drafted_ns = context->drafted_ns;
    drafts_sampled(open);
    open->round.tokens++;
    token.behind_prompts = open->blocker.prompt_tokens > 0 ? open->stall_since_token : 0;
    open->stall_since_token = 0;
    request->generated_tokens++;
    request->has_tokens = true;
    request->first_token = token.is_first ? time : request->first_token;
    request->end = MAX(request->end, time);
    open->first_id = open->has_token ? open->first_id : id;
    open->has_token = context->has_token = context->has_sampled = true;
    open->pass_tokens++;
    open->awaits_first_token = false;
    open->since = (int64_t)time;
    if (!model->has_sampled) {
        model->has_sampled = true;
        requests_decide(reader, false);
    }
    if (context->textless.count == MAX_TEXTLESS)
        tokens_settle(reader, context, NULL);
    *vector_push(&context->textless) = token;
}

void tokens_send(struct reader *reader, struct open_request *open, int64_t last_position)
{
    vector_each (token, &open->unsent) {
        if (token->position <= last_position) {
            NOTIFY(reader, on_token, token);
        } else {
            open->request.generated_tokens--;
        }
        release((void *)token->text.bytes);
    }
    release(open->unsent.items);
    open->unsent = (tokens){0};
}

/* Only the probe of llama-server tells where an answer ends within a draft. */
static void tell_or_hold(struct reader *reader, struct open_request *open, struct token token)
{
    if (!open || open->request.number != token.request || open->is_told || open->is_inferred ||
        !token.came_with_last || open->request.account.limits.slots < 0 ||
        open->unsent.count == MAX_TEXTLESS) {
        NOTIFY(reader, on_token, &token);
        return;
    }
    token.text = text_copy(token.text);
    *vector_push(&open->unsent) = token;
}

bool token_add_text(struct reader *reader, const struct slot *slot, int64_t id, struct text text)
{
    struct context *context = context_at(reader, slot->context);
    tokens *waiting = &context->textless;
    context->has_texts = true;
    vector_each (token, waiting) {
        /* Where sampling cannot be seen, the id comes only with the text. */
        if (token->sequence != slot->sequence || (token->id != id && token->id != UNKNOWN))
            continue;
        token->id = id;
        token->has_text = id != UNKNOWN;
        token->text = text;
        tell_or_hold(reader, slot->latest && !slot->latest->is_over ? slot->latest : NULL, *token);
        struct token *end = waiting->items + --waiting->count;
        memmove(token, token + 1, (size_t)(end - token) * sizeof *token);
        return true;
    }
    return false;
}

void token_owe(struct reader *reader, struct open_request *open, const struct span *pass)
{
    struct context *context = context_of_slot(reader, open->slot);
    struct token token = token_of(open, pass->start + pass->duration);
    token.latency = (int64_t)pass->duration;
    if (context->has_sampled)
        return;
    open->request.has_tokens = true;
    *vector_push(&context->owed) = token;
}

static void tell_waiting(struct reader *reader, tokens *waiting, const struct request *only)
{
    size_t kept = 0;
    vector_each (token, waiting) {
        if (only && token->request != only->number) {
            waiting->items[kept++] = *token;
            continue;
        }
        NOTIFY(reader, on_token, token);
    }
    waiting->count = kept;
}

void tokens_settle(struct reader *reader, struct context *context, const struct request *only)
{
    if (context->has_sampled)
        context->owed.count = 0;
    tell_waiting(reader, &context->textless, only);
    tell_waiting(reader, &context->owed, only);
}
