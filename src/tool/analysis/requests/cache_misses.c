/* Puts the prompt cache's misses into words. */
#include "tool/analysis/requests/cache_misses.h"

#include <inttypes.h>

#include "tool/base/unicode.h"
#include "tool/base/units.h"
#include "tool/dialect/remedies.h"

/* Any cache misses now and then. That matters once it has cost this long, or this share of all the
 * prompts' tokens. */
static const uint64_t LEAST_COST_NS = 1000000000;
static const double LEAST_SHARE = 0.05;

void cache_misses_note(struct cache_misses *misses, const struct request *request)
{
    const struct cache_miss *miss = &request->account.cache_miss;
    misses->prompt_tokens += request->prompt_tokens;
    misses->tokens += miss->tokens;
    if (miss->cause)
        concerned_add(&misses->by_cause[miss->cause], request, cache_miss_ns(request));
}

static const char *quoted(const struct snippet *snippet)
{
    return format("`%s%s%s`", snippet->is_at_start ? "" : "…", printable(snippet_text(snippet)),
                  snippet->is_at_end ? "" : "…");
}

static const char *change_words(const struct request *request, const char *cost)
{
    const struct cache_miss *miss = &request->account.cache_miss;
    const char *how =
        miss->now.size == 0
            ? format(" since request %" PRIu64, miss->earlier)
            : format(": %s%s was %s in request %" PRIu64, miss->shows_ids ? "as ids, " : "",
                     quoted(&miss->now), quoted(&miss->before), miss->earlier);
    return format("computed %s, because token %s changed%s. Of the tokens after it, %s were the "
                  "same, and computing them again took about %s",
                  show_plural(request->prompt_tokens, "token"), show_count(miss->position), how,
                  show_count(miss->tokens), cost);
}

static const char *loss_words(const struct request *request)
{
    const struct cache_miss *miss = &request->account.cache_miss;
    const struct limits *limits = &request->account.limits;
    switch (miss->cause) {
    case MISS_OTHER_SLOT:
        return format("it ran in slot %" PRId64 ", and another slot held them", request->sequence);
    case MISS_NO_ROLLBACK:
        return format("%s cannot be rolled back to token %s",
                      limits->is_recurrent ? "a recurrent model's state"
                                           : format("a sliding window of %s",
                                                    show_plural((uint64_t)limits->window, "token")),
                      show_count(miss->position + miss->tokens));
    case MISS_UNUSED:
        return "it made no use of the prompt cache";
    case MISS_RELOADED:
        return "the model had been loaded again";
    default:
        return miss->evicted_by < 0
                   ? "they had been evicted from the cache"
                   : format("request %" PRId64 "%s had taken their slot%s", miss->evicted_by,
                            miss->cause == MISS_EVICTED_BY_ALIKE ? ", which began alike," : "",
                            miss->cause == MISS_EVICTED_FROM_MEMORY
                                ? ", and the server's memory did not give them back"
                                : "");
    }
}

static const char *miss_words(const struct concerned *concerned)
{
    const struct request *request = &concerned->worst;
    const struct cache_miss *miss = &request->account.cache_miss;
    const char *cost = show_duration((double)concerned->worst_cost);
    return miss->cause == MISS_CHANGED
               ? change_words(request, cost)
               : format("computed %s of request %" PRIu64 "'s prompt again (about %s), because %s",
                        show_plural(miss->tokens, "token"), miss->earlier, cost,
                        loss_words(request));
}

static const char *remedy_of(const struct analysis *analysis, const struct request *request)
{
    static const enum remedy remedies[MISS_LIMIT] = {
        [MISS_CHANGED] = REMEDY_PREFIX_CHANGED,
        [MISS_EVICTED] = REMEDY_EVICTED,
        [MISS_EVICTED_BY_ALIKE] = REMEDY_EVICTED_BY_ALIKE,
        [MISS_EVICTED_FROM_MEMORY] = REMEDY_EVICTED_FROM_MEMORY,
        [MISS_OTHER_SLOT] = REMEDY_OTHER_SLOT,
        [MISS_NO_ROLLBACK] = REMEDY_SLIDING_WINDOW,
        [MISS_UNUSED] = REMEDY_CACHE_UNUSED,
        [MISS_RELOADED] = REMEDY_CACHE_RELOADED,
    };
    const struct cache_miss *miss = &request->account.cache_miss;
    bool is_recurrent = miss->cause == MISS_NO_ROLLBACK && request->account.limits.is_recurrent;
    /* llama-server's flags are of no use to another program on the same library. */
    struct text runtime = trace_model(analysis->trace, request->place.model)->about.runtime;
    runtime = is_llama_cpp(runtime) && !miss->is_served ? text_of("") : runtime;
    return remedy_for(runtime, is_recurrent ? REMEDY_RECURRENT : remedies[miss->cause], 0);
}

static struct value snippet_value(const struct snippet *snippet)
{
    return label_value(text_copy(snippet_text(snippet)));
}

void cache_misses_add(const struct analysis *analysis, const struct cache_misses *misses)
{
    struct concerned all = {0};
    const struct concerned *costliest = NULL;
    const struct concerned *second = NULL;
    for (enum miss_cause cause = MISS_CHANGED; cause < MISS_LIMIT; cause++) {
        const struct concerned *own = &misses->by_cause[cause];
        all.count += own->count;
        all.cost += own->cost;
        if (own->count > 0 && (!costliest || own->cost > costliest->cost)) {
            second = costliest;
            costliest = own;
        } else if (own->count > 0 && (!second || own->cost > second->cost)) {
            second = own;
        }
    }
    if (!costliest || (all.cost < LEAST_COST_NS &&
                       (double)misses->tokens < LEAST_SHARE * (double)misses->prompt_tokens))
        return;
    all.worst = costliest->worst;
    string_builder message = {0};
    append_format(&message, "Request %" PRIu64 " %s.", all.worst.number, miss_words(costliest));
    if (all.count > 1)
        append_format(&message, " In all, %s computed %s again, in about %s.",
                      show_plural(all.count, "request"), show_plural(misses->tokens, "token"),
                      show_duration((double)all.cost));
    if (second)
        append_format(&message, " For %s of them the cause was another: request %" PRIu64 " %s.",
                      show_count(all.count - costliest->count), second->worst.number,
                      miss_words(second));
    const struct cache_miss *miss = &all.worst.account.cache_miss;
    struct finding *finding = concerned_finding(analysis, &all, "cache-miss", message.items,
                                                remedy_of(analysis, &all.worst));
    finding_fact(finding, "cause", string_value(miss_cause_name(miss->cause)));
    finding_fact(finding, "position", uint_value(miss->position));
    finding_fact(finding, "cost_ns", uint_value(all.cost));
    finding_fact(finding, "recomputed_tokens", uint_value(misses->tokens));
    finding_fact(finding, "earlier_request", uint_value(miss->earlier));
    finding_fact(finding, "evicted_by", count_value(miss->evicted_by));
    finding_fact(finding, "text", value_if(!miss->shows_ids, snippet_value(&miss->now)));
    finding_fact(finding, "earlier_text", value_if(!miss->shows_ids, snippet_value(&miss->before)));
}
