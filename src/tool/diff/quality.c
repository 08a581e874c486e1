/* Says how much B's predictions of the next token differ from A's. */
#include <inttypes.h>
#include <math.h>

#include "tool/base/units.h"
#include "tool/diff/comparison.h"
#include "tool/diff/kl.h"

/* Mean KL divergences, in nats. On A's own text, B's perplexity is then 1.1 and 2.7 times A's. */
static const double COSTLY = 0.1;
static const double RUINOUS = 1;
/* One position may have ten times the mean, so over few positions the levels are higher. */
static const double SPARE_POSITIONS = 10;

enum {
    WORST_SHOWN = 5,
    WORST_KEPT = 100
};

struct compared {
    const struct match *match;
    const struct prediction *a;
    const struct prediction *b;
    double kl; /* infinite if only one side's logits are finite */
};

typedef VECTOR(struct compared) compared_list;

struct quality {
    compared_list all; /* the worst first */
    uint64_t not_finite;
    double mean;
    double mean_error;
    double p99;
    double agreement;
};

/* A cached start may not have been seen. Prompts that differ only there cannot be told apart. */
static bool may_be_another(const struct requests *requests, size_t number)
{
    const struct request_tokens *own = &requests->all.items[number];
    for (size_t i = 0; token_fed_at(own, 0) == UNKNOWN && i < requests->all.count; i++) {
        if (i != number && requests->all.items[i].prompt_end == own->prompt_end)
            return true;
    }
    return false;
}

static void compare_request(const struct comparison *comparison, const struct match *match,
                            compared_list *all)
{
    /* Without ids, nothing says that both runs read the same text. */
    const struct requests *requests[] = {comparison->a->requests, comparison->b->requests};
    if (match->a >= requests[0]->all.count || !requests[0]->all.items[match->a].has_ids ||
        match->b >= requests[1]->all.count || !requests[1]->all.items[match->b].has_ids ||
        may_be_another(requests[0], match->a) || may_be_another(requests[1], match->b))
        return;
    prediction_list in_a = predictions_of(comparison->a->predictions, match->a);
    prediction_list in_b = predictions_of(comparison->b->predictions, match->b);
    for (size_t i = 0, j = 0; i < in_a.count && j < in_b.count;) {
        const struct prediction *a = &in_a.items[i];
        const struct prediction *b = &in_b.items[j];
        i += a->position <= b->position;
        j += b->position <= a->position;
        if (a->position != b->position || a->position >= match->end ||
            a->vocabulary != b->vocabulary || a->sample->count + b->sample->count == 0)
            continue;
        double kl = a->sample->count > 0 && b->sample->count > 0
                        ? kl_between(a->sample, b->sample, a->position)
                        : INFINITY;
        *vector_push(all) = (struct compared){match, a, b, isnan(kl) ? INFINITY : kl};
    }
}

static int worst_first(const void *a, const void *b)
{
    const struct compared *left = a;
    const struct compared *right = b;
    int orders[] = {ORDER(right->kl, left->kl), ORDER(left->match->a, right->match->a),
                    ORDER(left->a->position, right->a->position)};
    return first_order(orders, COUNT_OF(orders));
}

/* Between two ranks it interpolates, as llama-perplexity does. */
static double exceeded_by(const compared_list *all, double share)
{
    double rank = share * (double)(all->count - 1);
    size_t above = (size_t)rank;
    double below = all->items[MIN(above + 1, all->count - 1)].kl;
    return all->items[above].kl + (rank - (double)above) * (below - all->items[above].kl);
}

static struct quality measure(const struct comparison *comparison, const matches *own)
{
    struct quality quality = {.mean = NAN, .mean_error = NAN, .p99 = NAN};
    vector_each (match, own)
        compare_request(comparison, match, &quality.all);
    if (quality.all.count == 0)
        return quality;
    vector_sort(&quality.all, worst_first);
    double count = (double)quality.all.count;
    double sum = 0;
    double squares = 0;
    uint64_t agreeing = 0;
    vector_each (at, &quality.all) {
        sum += at->kl;
        squares += at->kl * at->kl;
        quality.not_finite += isinf(at->kl) != 0;
        agreeing += isfinite(at->kl) && at->a->sample->best == at->b->sample->best;
    }
    quality.mean = sum / count;
    quality.agreement = (double)agreeing / count;
    if (quality.not_finite > 0)
        return quality;
    quality.p99 = exceeded_by(&quality.all, 0.01);
    if (count > 1)
        quality.mean_error = sqrt(fmax(squares - sum * quality.mean, 0) / (count - 1) / count);
    return quality;
}

/* Its id in brackets, if neither trace has the text. */
static struct text text_of_token(const struct comparison *comparison, const struct match *match,
                                 int64_t token)
{
    const struct text *text = token_text_in(comparison->a->predictions, match->a, token);
    text = text ? text : token_text_in(comparison->b->predictions, match->b, token);
    return text ? *text : text_of(format("[%" PRId64 "]", token));
}

static struct text text_up_to(const struct comparison *comparison, const struct compared *at)
{
    const struct request_tokens *request = &comparison->a->requests->all.items[at->match->a];
    uint64_t end = (uint64_t)at->a->position + 1;
    string_builder text = {0};
    for (uint64_t position = end - MIN(end, TOKENS_QUOTED); position < end; position++) {
        if (token_fed_at(request, position) >= 0)
            append(&text, text_of_token(comparison, at->match, token_fed_at(request, position)));
    }
    return built(&text);
}

static struct value best_token(const struct comparison *comparison, const struct match *match,
                               const struct logit_sample *sample)
{
    return sample->count > 0 ? text_value(text_of_token(comparison, match, sample->best))
                             : NO_VALUE;
}

static void add_worst(struct comparison *comparison, const struct quality *quality)
{
    static const struct table_column columns[] = {
        {"request"},
        {"position", "position", UNIT_PLAIN, true},
        {"kl", "KL"},
        {"text", "after", UNIT_QUOTED},
        {"a_best", "A expects", UNIT_QUOTED},
        {"a_probability", "at", UNIT_SHARE, true},
        {"b_best", "B expects", UNIT_QUOTED},
        {"b_probability", "at", UNIT_SHARE, true},
        {0},
    };
    const char *title =
        quality->mean > 0 ? "the positions where the next token differs most" : NULL;
    struct table *table = result_table(comparison->result, "worst_positions", title, columns);
    table->rows_shown = rows_to_show(comparison, WORST_SHOWN);
    for (size_t i = 0; i < MIN(quality->all.count, MAX(table->rows_shown, WORST_KEPT)); i++) {
        const struct compared *at = &quality->all.items[i];
        table_add(
            table, uint_value(at->match->a), uint_value(at->a->position), real_value(at->kl),
            text_value(text_up_to(comparison, at)),
            best_token(comparison, at->match, at->a->sample), ratio_value(1, at->a->sample->total),
            best_token(comparison, at->match, at->b->sample), ratio_value(1, at->b->sample->total));
    }
}

static bool passes(const struct quality *quality, double level)
{
    return quality->mean >= level * (1 + SPARE_POSITIONS / (double)quality->all.count);
}

/* A loss that follows from a fault needs no finding of its own. */
static void judge(struct comparison *comparison, const struct quality *quality)
{
    if (quality->mean > 0)
        worsen(comparison, VERDICT_NOISE);
    if (comparison->verdict == VERDICT_DIVERGED || !passes(quality, COSTLY))
        return;
    const struct compared *worst = quality->all.items;
    bool is_ruined = passes(quality, RUINOUS);
    const char *positions = show_plural(quality->all.count, "position");
    const char *message =
        quality->not_finite > 0
            ? format("Only one run's logits are finite, at %s of %s.",
                     show_count(quality->not_finite), positions)
            : format("B %s: its KL divergence from A is %s nats over %s, and it expects another "
                     "token at %s of them.",
                     is_ruined ? "predicts little of what A does" : "has lost quality",
                     show_real(quality->mean), positions, show_share(1 - quality->agreement));
    const char *hint =
        result_table_named(comparison->result, "tensors_ranked")
            ? "Give more bits to the tensors that add the most error. For attention, that is the "
              "KV cache, and K before V."
        : comparison->has_tensors
            ? "No tensor that was compared has another type in B. Record both runs with --verify, "
              "to check each kernel."
            : "Record both runs with --tensors, to see which layers and tensors add the error.";
    struct finding *finding =
        result_finding(comparison->result, is_ruined ? SEVERITY_ERROR : SEVERITY_WARNING,
                       "quality-loss", message, hint);
    finding_fact(finding, "kl_mean", finite_value(quality->mean));
    finding_fact(finding, "position", uint_value(worst->a->position));
    finding_fact(finding, "request", uint_value(worst->match->a));
    if (is_ruined) {
        worsen(comparison, VERDICT_DIVERGED);
        comparison->has_divergence = true;
    }
}

static void warn_of_limit(struct result *result, const struct run *run)
{
    if (run->predictions->left_out > 0)
        result_finding(result, SEVERITY_WARNING, "rows-left-out",
                       format("%s has more logits than fit in memory: those of its last %s are not "
                              "compared.",
                              run->label, show_plural(run->predictions->left_out, "position")),
                       "Record fewer, with --positions or a shorter text.");
}

bool compare_quality(struct comparison *comparison, const matches *own)
{
    struct result *result = comparison->result;
    struct quality quality = measure(comparison, own);
    result_fact(result, "kl_positions", uint_value(quality.all.count));
    result_fact(result, "kl_mean", finite_value(quality.mean));
    result_fact(result, "kl_mean_error", finite_value(quality.mean_error));
    result_fact(result, "kl_p99", finite_value(quality.p99));
    if (quality.all.count == 0)
        return false;
    result_fact(result, "top1_agreement", real_value(quality.agreement));
    comparison->has_evidence = true;
    *vector_push(&comparison->compared) =
        format("the next token at %s", show_plural(quality.all.count, "position"));
    const char *error =
        quality.mean_error > 0 ? format(" ± %s", error_words(quality.mean_error)) : "";
    result_headline(result,
                    quality.not_finite > 0
                        ? "KL divergence infinite"
                        : format("KL divergence %s%s nats", show_real(quality.mean), error),
                    quality.not_finite > 0 ? NULL : format("p99 %s", show_real(quality.p99)),
                    format("top-1 agrees at %s", show_share(quality.agreement)));
    add_worst(comparison, &quality);
    judge(comparison, &quality);
    warn_of_limit(result, comparison->a);
    warn_of_limit(result, comparison->b);
    return true;
}
