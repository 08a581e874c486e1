/* Compares prompts, logits and sampled tokens. */
#include <inttypes.h>
#include <math.h>

#include "tool/base/unicode.h"
#include "tool/base/units.h"
#include "tool/diff/comparison.h"

enum {
    CONTEXT_SHOWN = 3,
    FEWEST_OTHER_CHOICES = 4 /* fewer may all be near ties */
};

static const struct request_tokens *request_of(const struct run *run, size_t number)
{
    static const struct request_tokens none;
    return number < run->requests->all.count ? &run->requests->all.items[number] : &none;
}

static const char *prompt_around(const struct request_tokens *request, uint64_t position)
{
    string_builder words = {0};
    for (uint64_t at = position - MIN(position, CONTEXT_SHOWN);
         at < MIN(position + CONTEXT_SHOWN, request->prompt_end); at++) {
        if (token_fed_at(request, at) >= 0)
            append_format(&words, at == position ? " [%" PRId64 "]" : " %" PRId64,
                          token_fed_at(request, at));
    }
    append(&words, text_of(position >= request->prompt_end ? " [its end]" : ""));
    return built(&words).bytes;
}

static bool repeats_first(const struct request_tokens *request)
{
    return token_fed_at(request, 0) >= 0 && token_fed_at(request, 0) == token_fed_at(request, 1);
}

/* A draft or an encoder has the rows of requests, but not their tokens. */
static bool is_own(const struct comparison *comparison, const struct match *match)
{
    return !comparison->a->is_one_of_several ||
           request_of(comparison->a, match->a)->model == comparison->a->model->id;
}

/* The index of the first that differs, or of the first that one lacks. */
static size_t count_same_tokens(const struct request_tokens *a, const struct request_tokens *b,
                                bool *part)
{
    size_t i = 0;
    for (*part = false; i < MIN(a->sampled.count, b->sampled.count) &&
                        a->sampled.items[i].id >= 0 && b->sampled.items[i].id >= 0;
         i++) {
        if ((*part = a->sampled.items[i].id != b->sampled.items[i].id))
            break;
    }
    return i;
}

/* A chat's next prompt holds the answers so far. If those parted, that is where to look. */
static bool repeats_an_answer(const struct comparison *comparison, const struct match *later)
{
    const struct request_tokens *prompt = request_of(comparison->a, later->a);
    vector_each (match, &comparison->matches) {
        const struct request_tokens *a = request_of(comparison->a, match->a);
        const struct request_tokens *b = request_of(comparison->b, match->b);
        bool part = false;
        size_t index = count_same_tokens(a, b, &part);
        if (match != later && part && a->start < prompt->start &&
            a->sampled.items[index].id == token_fed_at(prompt, later->end) &&
            b->sampled.items[index].id ==
                token_fed_at(request_of(comparison->b, later->b), later->end))
            return true;
    }
    return false;
}

/* The first position before `end` whose token either side lacks, or `end`. */
static uint64_t first_unseen(const struct request_tokens *a, const struct request_tokens *b,
                             uint64_t end)
{
    uint64_t at = 0;
    while (at < end && token_fed_at(a, at) >= 0 && token_fed_at(b, at) >= 0)
        at++;
    return at;
}

static void report_prompts(struct comparison *comparison, const struct match *match,
                           const struct request_tokens *a, const struct request_tokens *b)
{
    bool has_ids = a->has_ids && b->has_ids;
    bool is_doubled = match->end == 1 && repeats_first(a) != repeats_first(b);
    bool may_be_earlier = has_ids && first_unseen(a, b, match->end) < match->end;
    const char *where = has_ids
                            ? format("at position %" PRIu64 ": A has%s, and B has%s.", match->end,
                                     prompt_around(a, match->end), prompt_around(b, match->end))
                            : format("in length: A has %" PRIu64 " tokens, and B has %" PRIu64 ".",
                                     a->prompt_end, b->prompt_end);
    const char *more =
        is_doubled ? format(" %s has its first token, BOS, twice.", repeats_first(a) ? "A" : "B")
        : may_be_earlier ? " They may differ before that too: their start was cached, and its "
                           "tokens were not recorded."
                         : "";
    struct finding *finding =
        add_divergence(comparison, format("The prompts' tokens differ %s%s", where, more),
                       "Check that the text is the same; then the chat template, who adds BOS, and "
                       "the tokenizer's pre-tokenizer. Nothing after that position is compared.");
    if (!finding)
        return;
    finding_fact(finding, "stage", string_value("prompt"));
    finding_fact(finding, "position", uint_value(match->end));
    finding_fact(finding, "is_first_difference",
                 value_if(has_ids && !may_be_earlier, bool_value(true)));
    add_request_evidence(comparison, finding, match->a);
    finding_fact(finding, "a_token",
                 count_value(match->end < a->prompt_end ? token_fed_at(a, match->end) : UNKNOWN));
    finding_fact(finding, "b_token",
                 count_value(match->end < b->prompt_end ? token_fed_at(b, match->end) : UNKNOWN));
}

static struct request_tokens as_encoded(const struct request_tokens *request)
{
    return (struct request_tokens){
        .fed = request->encoded, .prompt_end = request->encoded.count, .has_ids = true};
}

static void report_match(struct comparison *comparison, struct match match)
{
    struct request_tokens a = *request_of(comparison->a, match.a);
    struct request_tokens b = *request_of(comparison->b, match.b);
    int64_t position = encoded_difference(&a, &b);
    if (position >= 0) {
        a = as_encoded(&a);
        b = as_encoded(&b);
        match.end = (uint64_t)position;
    }
    report_prompts(comparison, &match, &a, &b);
}

void compare_prompts(struct comparison *comparison)
{
    vector_each (match, &comparison->matches) {
        if (match->prompts_differ && is_own(comparison, match) && !comparison->has_divergence &&
            !repeats_an_answer(comparison, match))
            report_match(comparison, *match);
    }
}

struct outputs {
    struct table *table;
    uint64_t positions;
    uint64_t agreeing;
    uint64_t sampled;
    double largest_change;
    double worst_error; /* over the top logit's size */
    uint64_t worst_position;
    size_t worst_request;
    double least_margin;
    bool has_quality; /* which has the agreement at more positions */
};

static double margin_of(const struct top_logits *top)
{
    return top->count > 1 ? top->values[0] - top->values[1] : NAN;
}

/* The most that any of A's best has moved. One that left B's best fell at least to B's last. */
static double change_between(const struct top_logits *a, const struct top_logits *b)
{
    double change = 0;
    for (size_t i = 0; i < a->count; i++) {
        double other = fminf(b->values[b->count - 1], a->values[i]);
        for (size_t j = 0; j < b->count; j++)
            other = b->tokens[j] == a->tokens[i] ? b->values[j] : other;
        change = fmax(change, fabs(other - a->values[i]));
    }
    return fmax(change, fabs((double)a->values[0] - b->values[0]));
}

static void compare_top(struct outputs *outputs, size_t request, const struct top_logits *a,
                        const struct top_logits *b)
{
    if (a->count == 0 && b->count == 0)
        return;
    double change = a->count && b->count ? change_between(a, b) : INFINITY;
    double error = change / (a->count ? fmaxf(fabsf(a->values[0]), 1) : 1);
    bool agrees = a->count && b->count && a->tokens[0] == b->tokens[0];
    outputs->positions++;
    outputs->agreeing += agrees;
    outputs->largest_change = fmax(outputs->largest_change, change);
    outputs->least_margin = fmin(outputs->least_margin, margin_of(a));
    if (!(error <= outputs->worst_error)) {
        outputs->worst_error = error;
        outputs->worst_position = a->position;
        outputs->worst_request = request;
    }
    table_add(outputs->table, uint_value(request), uint_value(a->position), bool_value(agrees),
              value_if(a->count, int_value(a->tokens[0])),
              value_if(b->count, int_value(b->tokens[0])), real_value(margin_of(a)),
              real_value(margin_of(b)), real_value(change));
}

static void compare_logits(struct outputs *outputs, const struct match *match,
                           const struct request_tokens *a, const struct request_tokens *b)
{
    for (size_t i = 0, j = 0;
         i < a->logits.count && j < b->logits.count && a->has_ids && b->has_ids;) {
        int order = ORDER(a->logits.items[i].position, b->logits.items[j].position);
        if (order == 0 && a->logits.items[i].position < match->end)
            compare_top(outputs, match->a, &a->logits.items[i], &b->logits.items[j]);
        i += order <= 0;
        j += order >= 0;
    }
}

static const struct top_logits *logits_at(const struct request_tokens *request, uint64_t position)
{
    vector_each (top, &request->logits) {
        if (top->position == position && top->count > 0)
            return top;
    }
    return NULL;
}

static void report_parting(struct comparison *comparison, const struct match *match, size_t index)
{
    const struct request_tokens *request = request_of(comparison->a, match->a);
    const struct request_tokens *other = request_of(comparison->b, match->b);
    const struct sampled_token *a = &request->sampled.items[index];
    const struct sampled_token *b = &other->sampled.items[index];
    const struct top_logits *top = logits_at(request, a->position);
    const struct top_logits *other_top = logits_at(other, b->position);
    const char *words = format("The sampled tokens part at token %zu: A took %" PRId64
                               " \"%s\", and B %" PRId64 " \"%s\".",
                               index, a->id, printable(a->text), b->id, printable(b->text));
    const char *hint =
        format("Nothing after that is compared. To go on, record B with --follow %s.",
               shell_quoted(comparison->a->trace->path));
    worsen(comparison, VERDICT_NOISE);

    /* With neither tensors nor logits, nothing says that it was a near thing. */
    struct finding *finding = comparison->has_tensors || (top && other_top)
                                  ? NULL
                                  : add_divergence(comparison, words, hint);
    const char *why =
        !top || !other_top ? ""
        : top->tokens[0] != a->id || other_top->tokens[0] != b->id
            ? " A sampler drew at random there: check the seed and the temperature."
            : format(" A's best two logits were %s apart.", show_real(margin_of(top)));
    if (!finding)
        finding = result_finding(comparison->result, SEVERITY_NOTE, "tokens-part",
                                 format("%s%s", words, why), hint);
    finding_fact(finding, "stage", string_value("sampling"));
    finding_fact(finding, "position", uint_value(a->position + 1));
    finding_fact(finding, "token", uint_value(index));
    add_request_evidence(comparison, finding, match->a);
}

static void judge_logits(struct comparison *comparison, const struct outputs *outputs)
{
    double tolerance = comparison->options->tolerance;
    double allowed = tolerance > 0 ? tolerance : noise_of_logits(comparison->a, comparison->b);
    if (outputs->largest_change > 0)
        worsen(comparison, VERDICT_NOISE);
    if (comparison->has_tensors || outputs->worst_error <= allowed)
        return;
    struct finding *finding =
        add_divergence(comparison,
                       format("The largest logits differ by %s at position %" PRIu64
                              ", where their types allow %s.",
                              isinf(outputs->worst_error) ? "being NaN on one side"
                                                          : show_share(outputs->worst_error),
                              outputs->worst_position, show_share(allowed)),
                       "Record both runs with --tensors, to name the operation.");
    if (finding) {
        finding_fact(finding, "stage", string_value("logits"));
        finding_fact(finding, "position", uint_value(outputs->worst_position));
        add_request_evidence(comparison, finding, outputs->worst_request);
    }
}

/* Without samples of the logits, only the best tokens hint at a loss. */
static void warn_of_other_choices(struct comparison *comparison, const struct outputs *outputs)
{
    uint64_t differing = outputs->positions - outputs->agreeing;
    if (outputs->has_quality || comparison->verdict != VERDICT_NOISE ||
        differing < FEWEST_OTHER_CHOICES || differing * 4 < outputs->positions)
        return;
    result_finding(comparison->result, SEVERITY_WARNING, "quality-unknown",
                   format("The likeliest token differs at %" PRIu64
                          " of %s, so B may be much worse than A.",
                          differing, show_plural(outputs->positions, "position")),
                   "Record both runs with --logits, to get the KL divergence.");
}

static void summarize(struct comparison *comparison, const struct outputs *outputs)
{
    struct result *result = comparison->result;
    bool any = outputs->positions > 0;
    result_fact(result, "logit_positions", uint_value(outputs->positions));
    if (!outputs->has_quality)
        result_fact(result, "top1_agreement",
                    ratio_value((double)outputs->agreeing, (double)outputs->positions));
    result_fact(result, "largest_logit_change", value_if(any, real_value(outputs->largest_change)));
    result_fact(result, "least_margin", value_if(any, real_value(outputs->least_margin)));
    result_fact(result, "tokens_compared", uint_value(outputs->sampled));
    comparison->has_evidence |= outputs->positions + outputs->sampled > 0;
    if (outputs->sampled > 0)
        *vector_push(&comparison->compared) = show_plural(outputs->sampled, "sampled token");
    if (any && !outputs->has_quality)
        result_headline(result,
                        format("logits: top-1 agrees at %" PRIu64 " of %s", outputs->agreeing,
                               show_plural(outputs->positions, "position")),
                        format("largest change %s", show_real(outputs->largest_change)),
                        format("A's least margin %s", show_real(outputs->least_margin)));
}

void compare_outputs(struct comparison *comparison)
{
    static const struct table_column columns[] = {{"request"},  {"position"}, {"top1_agrees"},
                                                  {"a_token"},  {"b_token"},  {"a_margin"},
                                                  {"b_margin"}, {"change"},   {0}};
    struct outputs outputs = {result_table(comparison->result, "logits", NULL, columns),
                              .least_margin = NAN};
    const struct match *parted = NULL;
    size_t parted_at = SIZE_MAX;
    matches own = {0};
    vector_each (match, &comparison->matches) {
        const struct request_tokens *a = request_of(comparison->a, match->a);
        const struct request_tokens *b = request_of(comparison->b, match->b);
        if (!is_own(comparison, match))
            continue;
        *vector_push(&own) = *match;
        compare_logits(&outputs, match, a, b);
        bool part = false;
        size_t index = match->prompts_differ ? 0 : count_same_tokens(a, b, &part);
        outputs.sampled += index + part;
        if (part && !parted) {
            parted = match;
            parted_at = index;
        }
    }
    outputs.has_quality = compare_quality(comparison, &own);
    judge_logits(comparison, &outputs);
    warn_of_other_choices(comparison, &outputs);
    if (parted)
        report_parting(comparison, parted, parted_at);
    summarize(comparison, &outputs);
}
