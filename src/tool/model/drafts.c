/* Follows speculative decoding: what was drafted and accepted, and what each round cost.
 *
 * A round is a request's decode pass with the drafting before it. What a plain pass costs depends
 * on the length of the context, and on how many requests share the pass. So rounds are only
 * compared with nearby ones of the same request, in the same company. */
#include "tool/dialect/drafters.h"
#include "tool/model/inference.h"

/* Over so many tokens, the cost of a pass hardly grows. */
enum {
    NEARBY_TOKENS = 256
};

/* NULL for all but the last part that a request has in the pass. */
static struct open_request *request_of(const struct reader *reader, const struct pass *pass,
                                       const struct batch_part *part)
{
    struct open_request *open = request_in(reader, part->slot);
    bool is_last = part + 1 == pass->parts.items + pass->parts.count || part[1].slot != part->slot;
    return open && is_last && (int64_t)open->request.number == part->request ? open : NULL;
}

static uint64_t scaled(uint64_t ns, uint64_t numerator, uint64_t denominator)
{
    return (uint64_t)MIN((double)ns * (double)numerator / (double)MAX(denominator, 1), 0x1p62);
}

static void settle_rounds(struct draft_account *account, struct like_rounds *like)
{
    struct draft_costs *costs = &like->costs;
    bool is_measured = like->least_width == like->members;
    costs->plain_ns = scaled(like->pass_ns, costs->tokens, costs->references);
    costs->base_ns = scaled(like->pass_ns, costs->passes, costs->references);
    costs->fixed_ns = is_measured ? scaled(like->draft_ns, costs->passes, costs->references) : 0;
    draft_costs_add(is_measured ? &account->measured : &account->bounded, costs);
    *like = (struct like_rounds){0};
}

static void end_round(struct open_request *open)
{
    struct draft_account *account = &open->request.account.drafts;
    struct round round = open->round;
    open->round = (struct round){0};
    if (round.members == 0 || round.tokens == 0)
        return;
    struct like_rounds *like = &open->like_rounds[round.members % COUNT_OF(open->like_rounds)];
    if (like->members != round.members ||
        open->request.generated_tokens > like->first_token + NEARBY_TOKENS) {
        settle_rounds(account, like);
        *like = (struct like_rounds){round.members, open->request.generated_tokens, UINT64_MAX};
    }
    if (round.width < like->least_width) {
        like->least_width = round.width;
        like->pass_ns = like->draft_ns = like->costs.references = 0;
    }
    if (round.width == like->least_width) {
        like->pass_ns += round.pass_ns;
        like->draft_ns += round.draft_ns;
        like->costs.references++;
    }
    like->costs.passes++;
    like->costs.most_ns += round.tokens * round.pass_ns;
    like->costs.tokens += round.tokens;
    like->costs.spent_ns += round.pass_ns + round.draft_ns;
    account->longest_round = MAX(account->longest_round, round.pass_ns + round.draft_ns);
}

void drafts_settle(struct open_request *open)
{
    end_round(open);
    for (size_t i = 0; i < COUNT_OF(open->like_rounds); i++)
        settle_rounds(&open->request.account.drafts, &open->like_rounds[i]);
}

static void count_draft(struct draft_account *account, uint64_t length)
{
    account->drafted += length;
    for (size_t at = 0; at < MIN(length, DRAFT_POSITIONS - 1); at++)
        account->drafted_at[at]++;
    account->drafted_at[DRAFT_POSITIONS - 1] +=
        (uint32_t)(length - MIN(length, DRAFT_POSITIONS - 1));
}

/* A further token is only sampled from a pass if the one before it was the draft's. */
void drafts_sampled(struct open_request *open)
{
    struct draft_account *account = &open->request.account.drafts;
    if (open->pass_tokens == 0 || open->pass_tokens >= open->pass_count || open->is_replay)
        return;
    account->accepted++;
    account->accepted_at[MIN(open->pass_tokens, DRAFT_POSITIONS) - 1]++;
}

static uint64_t tokens_in(const struct pass *pass)
{
    uint64_t count = 0;
    vector_each (part, &pass->parts)
        count += part->count;
    return count;
}

static void add_pass_time(struct open_request *open, uint64_t ns, uint64_t running_ns)
{
    open->round.pass_ns += running_ns;
    if (open->pass_count > 1)
        open->request.account.drafts.verify_ns += scaled(ns, open->pass_count, open->round.width);
}

static void begin_rounds(const struct reader *reader, struct pass *pass, const struct span *span)
{
    struct context *context = context_at(reader, pass->place.context);
    struct drafting drafting = context->drafting;
    uint64_t width = tokens_in(pass);
    uint64_t members = 0;
    context->drafting = (struct drafting){0};
    pass->draft_ns = drafting.ns;
    vector_each (part, &pass->parts)
        members += part->phase == PHASE_DECODE && request_of(reader, pass, part);
    vector_each (part, &pass->parts) {
        struct open_request *open = request_of(reader, pass, part);
        if (!open || part->phase != PHASE_DECODE)
            continue;
        struct draft_account *account = &open->request.account.drafts;
        end_round(open);
        open->round = (struct round){.members = pass->place.phase == PHASE_DECODE ? members : 0,
                                     .width = width,
                                     .draft_ns = drafting.running_ns};
        add_pass_time(open, span->duration - MIN(pass->inner_ns, span->duration),
                      span_running(span) - MIN(pass->inner_ns, span_running(span)));
        account->draft_ns += scaled(drafting.ns, 1, members);
        account->drafters |= drafting.drafters;
        if (!open->is_replay && open->pass_count > 1)
            count_draft(account, open->pass_count - 1);
    }
}

/* The context's next pass waits for this. */
static void add_drafting(struct context *context, const struct span *span)
{
    context->drafting.ns += span->duration;
    context->drafting.running_ns += span_running(span);
    context->drafted_ns += span_running(span);
}

/* A draft model reads prompts too. It may also compute again what its target just has, to keep up,
 * before a token is sampled. The thread then goes back to the target's results. */
static void follow_along(const struct reader *reader, struct pass *pass, const struct span *span,
                         bool is_echo)
{
    uint64_t width = tokens_in(pass);
    bool has_place = false;
    vector_each (part, &pass->parts) {
        struct open_request *open = request_in(reader, part->slot);
        if (open)
            open->request.account.drafts.draft_ns += scaled(span->duration, part->count, width);
        if (!is_echo || !(open = request_of(reader, pass, part)))
            continue;
        open->round.draft_ns += span_running(span);
        if (!has_place || pass->served.is_left_out)
            pass->served = open->request.place;
        has_place = true;
        pass->draft_ns = span->duration;
    }
}

static void end_draft_pass(const struct reader *reader, const struct track *track,
                           struct pass *pass, const struct span *span)
{
    const struct open_request *first =
        pass->parts.count ? request_in(reader, pass->parts.items->slot) : NULL;
    if (!first)
        return;
    struct context *target = context_of_slot(reader, first->slot);
    context_at(reader, pass->place.context)->target = target;
    target->drafting.drafters |= 1U << DRAFTER_MODEL;
    if (track_is_in_stage(track, STAGE_DRAFT))
        return;
    bool is_echo = track->passes.count == 1 && first->pass_count > 0 && first->pass_tokens == 0 &&
                   (target->has_sampled || pass->place.phase == PHASE_PREFILL);
    if (is_echo || pass->place.phase == PHASE_PREFILL) {
        target->drafted_ns += span_running(span);
        follow_along(reader, pass, span, is_echo);
    } else {
        add_drafting(target, span);
    }
}

void drafts_pass(struct reader *reader, const struct track *track, const struct span *span)
{
    struct pass *pass = track_pass(track);
    if (!pass->is_helper)
        begin_rounds(reader, pass, span);
    else if (role_of(trace_model(reader->trace, pass->place.model)) == MODEL_DRAFT)
        end_draft_pass(reader, track, pass, span);
}

/* A stage does not say whom it drafts for, but its thread has just computed for them. */
static void end_draft_stage(const struct reader *reader, const struct track *track,
                            const struct span *span)
{
    if (track->last_pass.context == 0)
        return;
    struct context *context = context_at(reader, track->last_pass.context);
    context = context->target ? context->target : context;
    context->drafting.drafters |= drafters_named(trace_name(reader->trace, span->subject));
    if (!track_is_in_stage(track, STAGE_DRAFT))
        add_drafting(context, span);
}

static void end_wait(const struct reader *reader, const struct track *track,
                     const struct span *span)
{
    struct context *target = context_at(reader, span->place.context)->target;
    if (target) {
        add_drafting(target, span);
        return;
    }
    vector_each (member, &track->charged.members) {
        struct open_request *open = request_in(reader, member->slot);
        if (open && open->request.number == member->request)
            add_pass_time(open, span->duration, span_running(span));
    }
}

void drafts_stage(struct reader *reader, const struct track *track, const struct span *span)
{
    if (span->stage == STAGE_DRAFT)
        end_draft_stage(reader, track, span);
    else if (span->stage == STAGE_WAIT && span->place.context && track->passes.count == 0 &&
             !track_is_in_stage(track, STAGE_DRAFT))
        end_wait(reader, track, span);
}
