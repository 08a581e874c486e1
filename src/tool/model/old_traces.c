/* Guesses for traces that do not say where a request begins: those written before there were
 * request events, and passes for which an engine names no request. */
#include "tool/model/inference.h"

enum {
    MAX_SPARES = 1024
};

/* The probes that recognize drafts also tell a context's limits. */
bool guess_takes_turns(const struct reader *reader, const struct track *track,
                       const struct context *context)
{
    uint32_t number = track->last_pass.context;
    const struct context *before = number ? context_at(reader, number) : context;
    return before != context && context->limits.size < 0 && before->has_sampled &&
           context->has_sampled && before->has_inferred_requests && context->has_inferred_requests;
}

static struct spare_token remove_spare(struct context *context, size_t at)
{
    struct spare_token *spares = context->spares.items;
    struct spare_token removed = spares[at];
    memmove(spares + at, spares + at + 1, (--context->spares.count - at) * sizeof *spares);
    return removed;
}

static void give_spare(struct reader *reader, struct spare_token spare, struct open_request *open)
{
    struct place latest = open->request.place;
    bool has_token = open->has_token;
    spare.place.is_left_out = latest.is_left_out;
    open->request.place = spare.place;
    token_add(reader, open, spare.id, (int64_t)(open->request.prompt_end & INT64_MAX) - 1,
              spare.time);
    if (spare.text.bytes)
        token_add_text(reader, slot_at(reader, open->slot), spare.id, spare.text);
    release((void *)spare.text.bytes);
    open->request.place = latest;
    open->has_token = has_token;
}

void spares_settle(struct reader *reader, struct context *context, const struct open_request *only)
{
    for (size_t at = 0; at < context->spares.count;) {
        struct open_request *source = context->spares.items[at].source;
        if (only && source != only)
            at++;
        else
            give_spare(reader, remove_spare(context, at), source);
    }
}

/* A sequence that goes on from a token that was drawn for another shares that one's prompt. */
static void take_spare(struct reader *reader, const struct track *track, uint32_t slot,
                       const struct sequence_event *part)
{
    struct context *context = context_of_slot(reader, slot);
    struct open_request *open = request_in(reader, slot);
    int64_t id = part->tokens.count > 0 ? part->tokens.items[0] : UNKNOWN;
    if (open && open->has_token && (int64_t)open->request.position == part->position &&
        open->first_id == id)
        return;
    for (size_t at = 0; at < context->spares.count; at++) {
        struct open_request *source = context->spares.items[at].source;
        if (source->slot == slot || context->spares.items[at].id != id ||
            (int64_t)source->request.prompt_end != part->position)
            continue;
        struct spare_token spare = remove_spare(context, at);
        open = request_begin(reader, track, slot, part->request, false);
        request_share_prompt(reader, open, source);
        request_set_place(reader, track, open, spare.place);
        give_spare(reader, spare, open);
        return;
    }
}

struct open_request *guess_request_of_part(struct reader *reader, const struct track *track,
                                           uint32_t slot, const struct sequence_event *part)
{
    bool is_prompt = part->phase == PHASE_PREFILL;
    if (!is_prompt)
        take_spare(reader, track, slot, part);
    struct open_request *open = request_in(reader, slot);
    bool is_new = !open || (open->recorded_number >= 0 && part->request != open->recorded_number);
    if (is_prompt && !is_new)
        is_new = !open->awaits_first_token || part->position == 0;
    return is_new ? request_begin(reader, track, slot, part->request, false) : open;
}

void guess_request_of_token(struct reader *reader, const struct track *track, uint32_t slot,
                            int64_t id)
{
    struct context *context = context_of_slot(reader, slot);
    struct open_request *open = request_in(reader, slot);
    open = open ? open : request_begin(reader, track, slot, UNKNOWN, false);
    if (!open->has_token || open->request.decodes > 0 || open->request.prompt_tokens == 0) {
        token_add(reader, open, id, guess_position(open), track->now);
        return;
    }
    if (context->spares.count == MAX_SPARES)
        spares_settle(reader, context, NULL);
    *vector_push(&context->spares) =
        (struct spare_token){open, id, track->now, open->request.place};
}

/* The tokens of a draft are checked in turn. */
int64_t guess_position(const struct open_request *open)
{
    if (!open || open->pass_count == 0)
        return UNKNOWN;
    return (int64_t)((open->pass_position + MIN(open->pass_tokens, open->pass_count - 1)) &
                     INT64_MAX);
}

void spare_add_text(struct reader *reader, uint32_t slot, int64_t id, struct text text)
{
    vector_each (spare, &context_of_slot(reader, slot)->spares) {
        if (spare->source->slot == slot && spare->id == id && !spare->text.bytes) {
            spare->text = text_copy(text);
            return;
        }
    }
}
