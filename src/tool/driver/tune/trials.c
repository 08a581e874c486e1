/* Runs a candidate, reads its figures, and checks that it still does the user's work rightly. */
#include <math.h>

#include "core/ring/clock.h"
#include "tool/analysis/report/views.h"
#include "tool/base/units.h"
#include "tool/diff/diff.h"
#include "tool/driver/tune/session.h"

/* In nats. Other kernels and batch sizes stay well below it: docs/benchmarks.md has the figures. */
static const double ROUNDING_KL = 0.02;

/* A run is given up after so many times the time of the last one like it, and some more. */
enum {
    PATIENCE_WITH_NEW = 3,
    PATIENCE_WITH_BEST = 30
};
static const uint64_t SPARE_NS = 5000000000;

static const uint64_t LEAST_FIRST_NS =
    60000000000; /* for the first, which may load from the disk */

struct reading {
    const char *trace;
    json_t *metrics;
    double tokens; /* of all prompts and answers */
    double answer_tokens;
    int64_t context; /* the least that a request had, or UNKNOWN */
};

static void on_request(void *state, const struct request *request)
{
    struct reading *reading = state;
    struct limits limits = request->account.limits;
    int64_t context = limits.slot_size > 0 ? limits.slot_size : limits.size / MAX(limits.slots, 1);
    reading->tokens += (double)(request->prompt_end + request->decoded_tokens);
    reading->answer_tokens += (double)request->generated_tokens;
    if (context > 0 && (reading->context < 0 || context < reading->context))
        reading->context = context;
}

static void copy_fact(json_t *metrics, const char *metric, struct value value)
{
    if (value.type != VALUE_NULL && !json_object_get(metrics, metric))
        member_set(metrics, metric, document_number(value_number(value)));
}

/* Where clients have timed it, their figures stand. */
static json_t *read_run(void *context)
{
    static const char *const facts[][2] = {
        {METRIC_TOTAL, "duration_ns"},   {METRIC_TTFT, "ttft_ns"},
        {METRIC_TOKENS, "tokens_per_s"}, {METRIC_MEMORY, "peak_resident_bytes"},
        {"load_ns", "load_ns"},          {"prefill_ns", "prefill_ns"},
        {"decode_ns", "decode_ns"},      {"draft_ns", "draft_ns"},
        {"drafted", "drafted_tokens"}};
    struct reading *reading = context;
    struct analysis *analysis = analysis_begin(reading->trace, NEW(struct query));
    trace_observe(analysis->trace, (struct observer){reading, .on_request = on_request});
    const struct result *result = analysis_complete(analysis, &brief_view);

    json_t *metrics = json_deep_copy(reading->metrics);
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        copy_fact(metrics, facts[i][0], result_get(result, facts[i][1]));
    const struct overview *overview = analysis->overview;
    double work = reading->answer_tokens > 0 ? reading->answer_tokens : reading->tokens;
    copy_fact(metrics, METRIC_THROUGHPUT,
              ratio_value(work * 1e9, (double)overview->last_end - (double)overview->first_began));
    copy_fact(metrics, "work", real_value(work));
    copy_fact(metrics, "context", count_value(reading->context));
    member_set(metrics, "verified",
               document_text(result_get(result, "verified").type
                                 ? result_get(result, "verified").text.bytes
                                 : NULL));
    vector_each (finding, &result->findings) {
        if (strcmp(finding->code, "wrong-op") == 0 && !json_object_get(metrics, "wrong"))
            member_set(metrics, "wrong", document_text(finding->message));
    }
    return metrics;
}

static const char *trace_of_trial(const struct tune *tune)
{
    return format("%s.next", tune->reference);
}

/* A draft model's logits are no part of the answer. */
static json_t *read_quality(void *context)
{
    const struct tune *tune = context;
    struct diff_options options = {tune->reference, trace_of_trial(tune),
                                   .selection = {.model = role_name(MODEL_MAIN)}};
    const struct result *result = diff(&options, &(enum verdict){0});
    json_t *quality = json_object();
    copy_fact(quality, "kl", result_get(result, "kl_mean"));
    copy_fact(quality, "positions", result_get(result, "kl_positions"));
    return quality;
}

static json_t *refuse(struct tune *tune, struct candidate *candidate, enum refusal refusal,
                      const char *reason)
{
    candidate->refusal = refusal;
    candidate->reason = reason;
    if (candidate == tune->own)
        result_finding(tune->result, SEVERITY_ERROR, "run-failed",
                       format("Your command %s", reason),
                       refusal == REFUSAL_OTHER_WORK
                           ? "Its sampling cannot be steered, so give it --ignore-eos and -n."
                       : refusal == REFUSAL_TOO_SLOW
                           ? "It must end by itself, some dozens of times within --time. Give it "
                             "a smaller -n or a shorter input, or raise --time."
                           : NULL);
    return NULL;
}

static json_t *run_once(struct tune *tune, struct candidate *candidate, const char *stage,
                        struct llama_run run)
{
    if (spawn_interruption())
        return NULL;
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    progress_show_share(tune->progress,
                        (double)(start - tune->start) / (double)tune->options->time_ns,
                        format("%s %s", stage, candidate_label(tune, candidate)));
    run.command = &candidate->command;
    run.traffic = tune->traffic;
    run.answers = tune->traffic ? tune->traffic->answers : tune->answers;
    llama_run(&run);
    tune->runs++;
    if (spawn_interruption())
        return NULL;
    if (run.problem)
        return refuse(tune, candidate, run.ending.timed_out ? REFUSAL_TOO_SLOW : REFUSAL_FAILED,
                      run.problem);
    struct failure failure;
    json_t *metrics = document_from_job(
        read_run, &(struct reading){run.trace, run.metrics, .context = UNKNOWN}, &failure);
    if (!metrics && !tune->first)
        fail("%s", failure.message);
    return metrics ? metrics
                   : refuse(tune, candidate, REFUSAL_FAILED,
                            format("could not be judged: %s", failure.message));
}

bool trial_first(struct tune *tune)
{
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    tune->first =
        run_once(tune, tune->own, "recording",
                 (struct llama_run){.flags = (const char *[]){"--no-io", "--logits", NULL},
                                    tune->reference,
                                    MAX(tune->options->time_ns, LEAST_FIRST_NS)});
    tune->own->run_ns = clock_ns(CLOCK_MONOTONIC) - start;
    if (tune->first && !(member_number(tune->first, "work") > 0))
        fail("no work of a model was recorded in that command\nGive it a prompt. `sonde doctor "
             "COMMAND` says whether it can be recorded.");
    if (tune->first && !(member_number(tune->first, tune->metric) > 0))
        fail("that command gives no %s\nLet it generate some tokens, or choose another --goal.",
             tune->metric);
    return tune->first;
}

/* A run that does less is faster, and no better. */
static const char *other_work(const struct tune *tune, const json_t *run)
{
    double work[] = {member_number(tune->first, "work"), member_number(run, "work")};
    double context[] = {member_number(tune->first, "context"), member_number(run, "context")};
    if (!(fabs(work[1] / work[0] - 1) <= DEFAULT_MARGIN) || !(member_number(run, tune->metric) > 0))
        return format("did other work than in the first run: %.0f tokens, where that had %.0f",
                      work[1], work[0]);
    if (context[1] < context[0])
        return format("gave a request a context of %.0f tokens, where the first run gave %.0f",
                      context[1], context[0]);
    return NULL;
}

static bool is_lossy(const struct tune *tune, const struct candidate *candidate)
{
    bool any = false;
    vector_each (change, &tune->changes)
        any |= change->is_lossy && has_change(tune, candidate, change);
    return any;
}

static void judge_quality(struct tune *tune, struct candidate *candidate)
{
    json_t *quality = document_from_job(read_quality, tune, &(struct failure){0});
    bool was_compared = member_number(quality, "positions") > 0;
    double kl = member_number(quality, "kl");
    candidate->kl = was_compared && isnan(kl) ? INFINITY : fmax(candidate->kl, kl);
    if (candidate == tune->own)
        return;
    double allowed = tune->options->max_kl;
    const char *figure = format("has a KL divergence of %s nats from your command",
                                isinf(candidate->kl) ? "infinitely many" : show_real(kl));
    if (!was_compared && (is_lossy(tune, candidate) || !isnan(tune->own->kl)))
        refuse(tune, candidate, REFUSAL_UNCHECKED, "gave no logits that could be compared");
    else if (!is_lossy(tune, candidate) && candidate->kl > fmax(allowed, ROUNDING_KL))
        refuse(tune, candidate, REFUSAL_WRONG,
               format("%s, which is more than rounding gives", figure));
    else if (candidate->kl > allowed || (is_lossy(tune, candidate) && isnan(allowed)))
        refuse(tune, candidate, REFUSAL_LOSSY, figure);
}

json_t *trial_timed(struct tune *tune, struct candidate *candidate, bool checks_quality)
{
    const char *flags[] = {"--ops", "off", "--no-io", checks_quality ? "--logits" : NULL, NULL};
    bool is_new = candidate != tune->own && candidate != tune->best;
    uint64_t limit =
        is_new ? PATIENCE_WITH_NEW * tune->best->run_ns : PATIENCE_WITH_BEST * candidate->run_ns;
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    json_t *run =
        run_once(tune, candidate, checks_quality ? "trying" : "confirming",
                 (struct llama_run){.flags = flags, trace_of_trial(tune), limit + SPARE_NS});
    const char *other = run ? other_work(tune, run) : NULL;
    if (other)
        return refuse(tune, candidate, REFUSAL_OTHER_WORK, other);
    if (run && checks_quality) {
        member_set(run, "number", document_number((double)tune->runs));
        *vector_push(&candidate->runs) = run;
        judge_quality(tune, candidate);
    }
    candidate->last_run = tune->runs;
    candidate->run_ns = clock_ns(CLOCK_MONOTONIC) - start;
    return candidate->refusal ? NULL : run;
}

/* A small fault may change the logits no more than rounding does. Where they have not changed at
 * all, no kernel has gone wrong. */
bool trial_verified(struct tune *tune, struct candidate *candidate)
{
    if (candidate->kl == tune->best->kl)
        return true;
    uint64_t limit = PATIENCE_WITH_BEST * (candidate->run_ns + SPARE_NS);
    json_t *run = run_once(
        tune, candidate, "verifying",
        (struct llama_run){
            .flags = (const char *[]){"--no-io", "--verify", NULL}, trace_of_trial(tune), limit});
    if (member_text(run, "wrong"))
        refuse(tune, candidate, REFUSAL_WRONG,
               format("has a wrong kernel: %s", member_text(run, "wrong")));
    else if (run && isnan(candidate->kl) &&
             !text_equal(text_of(member_text(run, "verified")), text_of("right")))
        refuse(tune, candidate, REFUSAL_UNCHECKED,
               "gave no logits, and not all of its kernels could be verified");
    return run && !candidate->refusal;
}

double trial_median(const struct candidate *candidate, const char *metric)
{
    sample values = {0};
    vector_each (run, &candidate->runs) {
        if (!isnan(member_number(*run, metric)))
            *vector_push(&values) = member_number(*run, metric);
    }
    double median = summary_of(&values).median;
    release(values.items);
    return median;
}

bool is_over_memory(const struct tune *tune, const struct candidate *candidate)
{
    bool is_over = false;
    vector_each (run, &candidate->runs)
        is_over |= !(member_number(*run, METRIC_MEMORY) <= (double)tune->options->max_memory);
    return tune->options->max_memory && is_over;
}
