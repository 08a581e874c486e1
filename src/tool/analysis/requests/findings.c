/* The findings `queued`, `stalled`, `preempted`, `prompt-truncated` and `model-reloaded`. */
#include "tool/analysis/requests/findings.h"

#include <inttypes.h>

#include "tool/analysis/hangs/hangs.h"
#include "tool/analysis/requests/cache_misses.h"
#include "tool/analysis/requests/logged.h"
#include "tool/base/units.h"
#include "tool/dialect/remedies.h"

/* A person notices a wait of this length. */
static const uint64_t NOTICED_NS = 500000000;

/* A wait or a pause of this length is a fault, however short the prompts behind it. */
static const uint64_t UNBEARABLE_NS = 5000000000;

/* Any server pauses its streams for a short prompt. A stream has frozen if one pause is this long,
 * and takes as long as so many of its tokens, and the prompt is a long one. */
static const uint64_t FROZEN_NS = 100000000;
enum {
    FROZEN_TOKENS = 10,
    LONG_PROMPT = 128,
    /* With so many tokens of a prompt in a pass, no pause reaches FROZEN_TOKENS. */
    GENTLE_BATCH = 8,
    RECENT_ENDS = 256
};

enum cut {
    CUT_SHIFTED,
    CUT_ANSWER,
    CUT_PROMPT_REFUSED,
    CUT_CACHE_FULL,
    CUT_BATCH_TOO_SMALL,
    CUT_LIMIT
};

/* Where a model last served a request. */
struct residence {
    uint32_t context;
    uint64_t process;
};

struct request_findings {
    const struct query *query;
    const struct hangs *hangs;
    uint64_t requests;
    struct concerned without_slot;
    struct concerned without_cache;
    struct concerned behind_others;
    struct concerned stalled;
    struct concerned preempted;
    uint64_t preemptions;
    uint64_t recomputed_tokens;
    struct concerned cut[CUT_LIMIT];
    uint64_t cut_prompts; /* of those that are CUT_SHIFTED */
    struct logged *logged;
    struct cache_misses cache_misses;
    struct concerned reloaded;
    bool has_other_process; /* the worst reload */
    VECTOR(struct residence) residences;
    uint64_t recent_ends[RECENT_ENDS];
    uint64_t most_in_flight; /* when one that waited for a slot arrived */
};

static void note_queue(struct request_findings *findings, const struct request *request,
                       const struct time_split *split)
{
    const struct request_account *account = &request->account;
    /* Without slots to go by, all of the wait counts. */
    uint64_t for_slot = account->limits.slots < 0 ? split->queue : account->slot_wait_ns;
    if (account->limits.slots >= 0 && !request->has_started && request->ending == ENDING_ERROR)
        return;
    if (account->is_running && !request->has_started)
        return;
    if (account->cache_wait_ns >= MAX(NOTICED_NS, for_slot)) {
        concerned_add(&findings->without_cache, request, account->cache_wait_ns);
    } else if (for_slot >= NOTICED_NS) {
        uint64_t in_flight = 1;
        for (size_t i = 0; i < RECENT_ENDS; i++)
            in_flight += findings->recent_ends[i] > request_began(request);
        findings->most_in_flight = MAX(findings->most_in_flight, in_flight);
        concerned_add(&findings->without_slot, request, for_slot);
    } else if (account->queued_by.ns >=
               (account->queued_by.prompt_tokens >= LONG_PROMPT ? NOTICED_NS : UNBEARABLE_NS)) {
        concerned_add(&findings->behind_others, request, account->queued_by.ns);
    }
}

static void note_preemptions(struct request_findings *findings, const struct request *request)
{
    if (request->account.preemptions == 0)
        return;
    concerned_add(&findings->preempted, request, request->account.preempted_ns);
    findings->preemptions += request->account.preemptions;
    findings->recomputed_tokens += request->account.recomputed_tokens;
}

static bool has_frozen(const struct request *request, const struct time_split *split)
{
    const struct request_account *account = &request->account;
    uint64_t token_ns = split->decode / (MAX(request->generated_tokens, 2) - 1);
    bool is_gentle = account->limits.batch_size > 0 && account->limits.batch_size <= GENTLE_BATCH;
    return !is_gentle && account->after.stalled >= NOTICED_NS &&
           account->longest_stall >= MAX(FROZEN_NS, FROZEN_TOKENS * token_ns) &&
           account->stalled_by.prompt_tokens >=
               (account->longest_stall >= UNBEARABLE_NS ? 1 : LONG_PROMPT);
}

/* By a server, before any of it was computed. */
static bool has_cut_prompt(const struct request *request)
{
    return request->account.lost_tokens > 0 && request->account.sent_tokens > request->prompt_end;
}

static void note_cut(struct request_findings *findings, const struct request *request)
{
    static const enum cut by_overflow[OVERFLOW_LIMIT] = {[OVERFLOW_PROMPT] = CUT_PROMPT_REFUSED,
                                                         [OVERFLOW_CACHE] = CUT_CACHE_FULL,
                                                         [OVERFLOW_BATCH] = CUT_BATCH_TOO_SMALL};
    const struct request_account *account = &request->account;
    findings->cut_prompts += has_cut_prompt(request);
    if (account->lost_tokens > 0)
        concerned_add(&findings->cut[CUT_SHIFTED], request, account->lost_tokens);
    else if (account->overflow)
        concerned_add(&findings->cut[by_overflow[account->overflow]], request,
                      account->sent_tokens);
    else if (request->ending == ENDING_LIMIT && account->limits.slot_size > 0 &&
             request->position + 1 >= (uint64_t)account->limits.slot_size)
        concerned_add(&findings->cut[CUT_ANSWER], request, request->position);
}

/* Other requests that waited for the same load are not counted again. */
static void note_reload(struct request_findings *findings, const struct request *request)
{
    if (!request->has_started)
        return;
    struct residence *last = vector_at(&findings->residences, request->place.model);
    bool has_moved = last->context && last->context < request->place.context;
    if (has_moved && request->account.load_ns > 0 &&
        concerned_add(&findings->reloaded, request, request->account.load_ns))
        findings->has_other_process = last->process != request->process.number;
    if (!last->context || has_moved)
        *last = (struct residence){request->place.context, request->process.number};
}

/* A wait that was mostly a hang has that finding, and another remedy. */
static bool mostly_hung(const struct request_findings *findings, const struct request *request,
                        uint64_t from, uint64_t until, uint64_t ns)
{
    return hangs_overlap(findings->hangs, request->process.number, from, until) > ns / 2;
}

static void on_request(void *state, const struct request *request)
{
    struct request_findings *findings = state;
    struct time_split split = request_split(request);
    if (query_covers_request(findings->query, request)) {
        note_reload(findings, request);
        if (!mostly_hung(findings, request, request_began(request), request->start, split.queue))
            note_queue(findings, request, &split);
        note_preemptions(findings, request);
        note_cut(findings, request);
        cache_misses_note(&findings->cache_misses, request);
        if (has_frozen(request, &split) &&
            !mostly_hung(findings, request, request->first_token, request->end,
                         request->account.after.stalled))
            concerned_add(&findings->stalled, request, request->account.after.stalled);
    }
    findings->recent_ends[findings->requests++ % RECENT_ENDS] = request->end;
}

struct request_findings *request_findings_begin(const struct analysis *analysis)
{
    struct request_findings *findings = NEW(struct request_findings);
    findings->query = analysis->query;
    findings->hangs = analysis->hangs;
    findings->logged = logged_begin(analysis);
    trace_observe(analysis->trace, (struct observer){findings, .on_request = on_request});
    return findings;
}

static const char *remedy(const struct analysis *analysis, const struct concerned *concerned,
                          enum remedy remedy, uint64_t number)
{
    const struct model *model = trace_model(analysis->trace, concerned->worst.place.model);
    return remedy_for(model->about.runtime, remedy, number);
}

/* A sentence on the others, if there are any. */
static const char *in_all(const struct concerned *concerned, const char *did)
{
    return concerned->count == 1
               ? ""
               : format(" In all, %s %s for %s.", show_plural(concerned->count, "request"), did,
                        show_duration((double)concerned->cost));
}

struct wait_cause {
    const char *key;
    enum remedy remedy;
    const char *words;
};

static const char *slot_words(const struct request *request)
{
    int64_t slots = request->account.limits.slots;
    return !request->has_started ? "and was never served"
           : slots == 1          ? "for the server's only slot"
           : slots > 1           ? format("for one of the server's %" PRId64 " slots", slots)
                                 : "before its first pass";
}

static struct wait_cause cause_of_wait(const struct request_findings *findings,
                                       const struct concerned *concerned)
{
    const struct blocker *by = &concerned->worst.account.queued_by;
    if (concerned == &findings->without_slot)
        return (struct wait_cause){"no free slot", REMEDY_NO_FREE_SLOT,
                                   slot_words(&concerned->worst)};
    if (concerned == &findings->without_cache)
        return (struct wait_cause){"full cache", REMEDY_NO_ROOM_IN_CACHE,
                                   "for room in the KV cache"};
    if (by->request < 0)
        return (struct wait_cause){"other requests", REMEDY_NOT_ITS_TURN,
                                   "while others were served, though not all slots were busy"};
    return (struct wait_cause){"long prompt", REMEDY_QUEUED_BEHIND_PROMPT,
                               format("while request %" PRId64 "'s prompt of %s was computed",
                                      by->request, show_plural(by->prompt_tokens, "token"))};
}

static void add_queued(const struct analysis *analysis, const struct request_findings *findings)
{
    const struct concerned *kinds[] = {&findings->without_slot, &findings->without_cache,
                                       &findings->behind_others};
    const struct concerned *costliest = kinds[0];
    struct concerned all = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        costliest = kinds[i]->cost > costliest->cost ? kinds[i] : costliest;
        all.count += kinds[i]->count;
        all.cost += kinds[i]->cost;
    }
    if (all.count == 0)
        return;
    all.worst = costliest->worst;
    struct wait_cause cause = cause_of_wait(findings, costliest);
    uint64_t slots = (uint64_t)all.worst.account.limits.slots;
    struct finding *finding = concerned_finding(
        analysis, &all, "queued",
        format("Request %" PRIu64 " waited %s %s.%s", all.worst.number,
               show_duration((double)costliest->worst_cost), cause.words, in_all(&all, "waited")),
        remedy(analysis, &all, cause.remedy, MAX(findings->most_in_flight, slots + 1)));
    finding_fact(finding, "cost_ns", uint_value(all.cost));
    finding_fact(finding, "cause", string_value(cause.key));
}

static void add_preempted(const struct analysis *analysis, const struct request_findings *findings)
{
    const struct concerned *all = &findings->preempted;
    if (all->count == 0)
        return;
    const struct request_account *account = &all->worst.account;
    const char *others =
        all->count == 1
            ? ""
            : format(" In all, %s lost %s, and computed %s again.",
                     show_plural(all->count, "request"), show_duration((double)all->cost),
                     show_plural(findings->recomputed_tokens, "token"));
    struct finding *finding = concerned_finding(
        analysis, all, "preempted",
        format("Request %" PRIu64 " had to give up its part of the KV cache %s. It lost %s, and "
               "computed %s again.%s",
               all->worst.number,
               account->preemptions == 1 ? "once" : show_plural(account->preemptions, "time"),
               show_duration((double)all->worst_cost),
               show_plural(account->recomputed_tokens, "token"), others),
        remedy(analysis, all, REMEDY_PREEMPTED, 0));
    finding->severity = all->cost >= NOTICED_NS ? SEVERITY_WARNING : SEVERITY_NOTE;
    finding_fact(finding, "cost_ns", uint_value(all->cost));
    finding_fact(finding, "preemptions", uint_value(findings->preemptions));
    finding_fact(finding, "recomputed_tokens", uint_value(findings->recomputed_tokens));
}

static void add_stalled(const struct analysis *analysis, const struct concerned *stalled)
{
    if (stalled->count == 0)
        return;
    const struct request_account *account = &stalled->worst.account;
    struct finding *finding = concerned_finding(
        analysis, stalled, "stalled",
        format("Request %" PRIu64 " stood still for %s in the middle of its answer, with up to %s "
               "between two tokens. Request %" PRId64 "'s prompt of %s took %s of that.%s",
               stalled->worst.number, show_duration((double)stalled->worst_cost),
               show_duration((double)account->longest_gap), account->stalled_by.request,
               show_plural(account->stalled_by.prompt_tokens, "token"),
               show_duration((double)account->stalled_by.ns), in_all(stalled, "stalled")),
        remedy(analysis, stalled, REMEDY_STALLED, GENTLE_BATCH));
    finding_fact(finding, "cost_ns", uint_value(stalled->cost));
    finding_fact(finding, "stalled_by", count_value(account->stalled_by.request));
}

static const char *cut_words(enum cut cut, const struct request *request)
{
    const struct request_account *account = &request->account;
    const char *context =
        account->limits.slot_size > 0
            ? format("its context of %s", show_plural((uint64_t)account->limits.slot_size, "token"))
            : "its context";
    const char *prompt = account->sent_tokens ? format("its prompt of %s",
                                                       show_plural(account->sent_tokens, "token"))
                                              : "its prompt";
    uint64_t shifted = account->lost_tokens - (account->sent_tokens - request->prompt_end);
    switch (cut) {
    case CUT_SHIFTED:
        if (has_cut_prompt(request))
            return format(
                "had %s cut to %s, to fit %s%s", prompt, show_count(request->prompt_end), context,
                shifted ? format(", and lost %s more as its answer grew", show_count(shifted))
                        : "");
        return format("lost %s, which did not fit %s", show_plural(account->lost_tokens, "token"),
                      context);
    case CUT_ANSWER:
        return format("was cut off after %s of its answer, when %s was full",
                      show_plural(request->generated_tokens, "token"), context);
    case CUT_PROMPT_REFUSED:
        return format("was refused, since %s did not fit %s", prompt, context);
    case CUT_CACHE_FULL:
        return "failed, since the KV cache that all slots share was full";
    default:
        return format("was refused, since %s did not fit one micro-batch", prompt);
    }
}

/* In tokens, as the runtime's setting counts them: for all slots together, or for one. */
static uint64_t context_needed(const struct trace *trace, enum cut cut,
                               const struct request *request)
{
    struct text runtime = trace_model(trace, request->place.model)->about.runtime;
    bool is_shared = !is_ollama(runtime) && !is_vllm(runtime);
    const struct limits *limits = &request->account.limits;
    /* Each slot has either all of the cache, or an equal part. */
    uint64_t parts =
        is_shared && limits->slots > 1 && limits->slot_size * limits->slots <= limits->size
            ? (uint64_t)limits->slots
            : 1;
    uint64_t whole = request->prompt_end + request->generated_tokens + 1;
    uint64_t sent = MAX(request->account.sent_tokens, (uint64_t)MAX(limits->slot_size, 0));
    return parts * (cut == CUT_SHIFTED
                        ? MAX(whole, request->position + request->account.lost_tokens)
                        : sent);
}

static const char *cut_remedy(const struct analysis *analysis,
                              const struct request_findings *findings, enum cut cut)
{
    const struct concerned *concerned = &findings->cut[cut];
    const struct request_account *account = &concerned->worst.account;
    if (cut == CUT_CACHE_FULL)
        return remedy(analysis, concerned, REMEDY_SHARED_CACHE_FULL,
                      2 * (uint64_t)MAX(account->limits.size, 0));
    if (cut == CUT_BATCH_TOO_SMALL)
        return remedy(analysis, concerned, REMEDY_BATCH_TOO_SMALL, account->sent_tokens);
    uint64_t needed = 0;
    for (enum cut other = CUT_SHIFTED; other <= CUT_PROMPT_REFUSED; other++) {
        if (findings->cut[other].count > 0)
            needed =
                MAX(needed, context_needed(analysis->trace, other, &findings->cut[other].worst));
    }
    return remedy(analysis, concerned, cut == CUT_SHIFTED ? REMEDY_SHIFTED : REMEDY_CONTEXT_FULL,
                  needed);
}

static void add_truncated(const struct analysis *analysis, const struct request_findings *findings)
{
    string_builder message = {0};
    struct concerned all = {0};
    enum cut commonest = CUT_SHIFTED;
    for (enum cut cut = 0; cut < CUT_LIMIT; cut++) {
        const struct concerned *own = &findings->cut[cut];
        if (own->count == 0)
            continue;
        append_format(&message, "%sRequest %" PRIu64 " %s.", message.count ? " " : "",
                      own->worst.number, cut_words(cut, &own->worst));
        if (own->count > 1)
            append_format(&message, " The same happened to %s.",
                          show_plural(own->count - 1, "other request"));
        commonest = own->count > findings->cut[commonest].count ? cut : commonest;
        all.count += own->count;
    }
    if (all.count == 0) {
        logged_add_cuts(analysis, findings->logged);
        return;
    }
    append(&message, text_of(logged_cuts_in_words(findings->logged, findings->cut_prompts)));
    all.worst = findings->cut[commonest].worst;
    struct finding *finding = concerned_finding(analysis, &all, "prompt-truncated", message.items,
                                                cut_remedy(analysis, findings, commonest));
    finding_fact(
        finding, "lost_tokens",
        value_if(findings->cut[CUT_SHIFTED].count, uint_value(findings->cut[CUT_SHIFTED].cost)));
}

static void add_reloaded(const struct analysis *analysis, const struct request_findings *findings)
{
    const struct concerned *reloaded = &findings->reloaded;
    if (logged_add_reloads(analysis, findings->logged, reloaded) || reloaded->count == 0)
        return;
    const char *others = reloaded->count == 1 ? ""
                                              : format(" In all, %s took %s.",
                                                       show_plural(reloaded->count, "reload"),
                                                       show_duration((double)reloaded->cost));
    const struct model *model = trace_model(analysis->trace, reloaded->worst.place.model);
    enum remedy cause = is_ollama(model->about.runtime) ? REMEDY_RELOADED
                        : findings->has_other_process   ? REMEDY_SWAPPED
                                                        : REMEDY_SLEPT;
    struct finding *finding = concerned_finding(
        analysis, reloaded, "model-reloaded",
        format("Request %" PRIu64 " waited %s while %s was loaded again, which also emptied its "
               "prompt cache.%s",
               reloaded->worst.number, show_duration((double)reloaded->worst_cost),
               model->label ?: "its model", others),
        remedy(analysis, reloaded, cause, MAX(trace_leaders(analysis->trace), 2)));
    finding_fact(finding, "cost_ns", uint_value(reloaded->cost));
}

void request_findings_add(const struct analysis *analysis, const struct request_findings *findings)
{
    cache_misses_add(analysis, &findings->cache_misses);
    add_queued(analysis, findings);
    add_stalled(analysis, &findings->stalled);
    add_preempted(analysis, findings);
    add_truncated(analysis, findings);
    add_reloaded(analysis, findings);
    logged_explain_absence(analysis, findings->logged);
}
