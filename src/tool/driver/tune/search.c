/* Races single changes against the best command so far.
 *
 * The next run goes to the change that may still gain the most. So each gets one run, a clear loser
 * gets no second, and the rest of the time goes to those that are close. All is in logarithms of a
 * cost, where below 0 is a gain. These figures are biased by the choosing, and prove nothing. */
#include <math.h>

#include "core/ring/clock.h"
#include "tool/base/units.h"
#include "tool/driver/tune/session.h"
#include "tool/stats/student.h"

enum {
    MOST_RUNS = 6, /* of one candidate */
    FEWEST_PAIRS = 3,
    USUAL_PAIRS = 5,
    MOST_PAIRS = 30
};

/* The deviation of runs that is assumed before any is seen, and as how many runs that counts. */
static const double USUAL_NOISE = 0.04;
static const double USUAL_NOISE_RUNS = 2;

/* What a change may gain before its first run, and beyond its last result once the best command
 * has changed. */
static const double HOPE_FOR_UNTRIED = 0.1;
static const double HOPE_FOR_RETRIED = 0.04;

/* The chance that noise alone gives a gain that is taken: after one run, after more, and when no
 * more will follow. */
static const double SURE_AT_ONCE = 0.005;
static const double SURE = 0.02;
static const double LIKELY = 0.05;

/* Commands that differ by more than this say nothing of each other's noise. */
static const double ALIKE = 0.3;

/* Of --time. The rest is for runs that take longer than the last ones did. */
static const double PLANNED_SHARE = 0.95;

/* The share of true gains that the confirmation may miss. */
static const double MISSED_GAINS = 0.05;

/* Machines drift, so of the runs that came before the other's first, only the last two count. */
static struct candidate runs_beside(const struct candidate *all, const struct candidate *other)
{
    struct candidate near = {0};
    double first = other->runs.count ? member_number(other->runs.items[0], "number") : NAN;
    for (size_t i = 0; i < all->runs.count; i++) {
        if (i + 2 >= all->runs.count || member_number(all->runs.items[i + 2], "number") > first)
            *vector_push(&near.runs) = all->runs.items[i];
    }
    return near;
}

double search_ratio(const struct tune *tune, const struct candidate *from,
                    const struct candidate *to)
{
    struct candidate beside = runs_beside(from, to);
    double ratio = trial_median(to, tune->metric) / trial_median(&beside, tune->metric);
    release(beside.runs.items);
    return ratio;
}

static double cost_between(const struct tune *tune, const struct candidate *from,
                           const struct candidate *to)
{
    double change = log(search_ratio(tune, from, to));
    return metric_direction(tune->metric) == HIGHER_IS_BETTER ? -change : change;
}

struct noise {
    double deviation;
    double freedom;
};

/* Of one run, pooled over the candidates that are like this one. */
static struct noise noise_near(const struct tune *tune, const struct candidate *middle)
{
    double squares = USUAL_NOISE * USUAL_NOISE * USUAL_NOISE_RUNS;
    double freedom = USUAL_NOISE_RUNS;
    vector_each (each, &tune->candidates) {
        const struct candidate *candidate = *each;
        if (candidate->runs.count < 2 || !(fabs(cost_between(tune, middle, candidate)) < ALIKE))
            continue;
        double median = trial_median(candidate, tune->metric);
        vector_each (run, &candidate->runs)
            squares += pow(log(member_number(*run, tune->metric) / median), 2);
        freedom += (double)candidate->runs.count - 1;
    }
    return (struct noise){sqrt(squares / freedom), freedom};
}

static double error_between(const struct tune *tune, const struct candidate *from,
                            const struct candidate *to)
{
    return noise_near(tune, from).deviation *
           sqrt(1 / (double)to->runs.count + 1 / (double)runs_beside(from, to).runs.count);
}

/* How far noise alone moves the cost, but for that chance. */
static double reach_of_noise(const struct tune *tune, const struct candidate *from,
                             const struct candidate *to, double chance)
{
    return error_between(tune, from, to) *
           student_quantile(to->runs.count > 1 ? chance : SURE_AT_ONCE,
                            noise_near(tune, from).freedom);
}

bool search_has_lost(const struct tune *tune, const struct change *change)
{
    return cost_between(tune, change->without, change->with) >
           fmax(reach_of_noise(tune, change->without, change->with, SURE), log1p(DEFAULT_MARGIN));
}

static double time_left(const struct tune *tune)
{
    return PLANNED_SHARE * (double)tune->options->time_ns -
           (double)(clock_ns(CLOCK_MONOTONIC) - tune->start);
}

static double pair_ns(const struct tune *tune)
{
    return (double)(tune->own->run_ns + tune->best->run_ns);
}

/* `noise` is that of a pair's ratio. The gain to prove is always the search's. */
static uint64_t pairs_wanted(const struct tune *tune, double noise)
{
    double distance = fabs(cost_between(tune, tune->own, tune->best)) - log1p(DEFAULT_MARGIN);
    if (isnan(noise))
        noise =
            hypot(noise_near(tune, tune->own).deviation, noise_near(tune, tune->best).deviation);
    bool has_gain_to_prove = tune->best != tune->own && !is_over_memory(tune, tune->own);
    uint64_t pairs = USUAL_PAIRS;
    for (; has_gain_to_prove && pairs < MOST_PAIRS; pairs++) {
        double reach = student_quantile(ERROR_RATE / 2, (double)pairs - 1) +
                       student_quantile(MISSED_GAINS, (double)pairs - 1);
        if (reach * noise < distance * sqrt((double)pairs))
            break;
    }
    return pairs;
}

uint64_t pairs_to_confirm(const struct tune *tune, double noise)
{
    double affordable = (double)tune->confirming[0].count + time_left(tune) / pair_ns(tune);
    return (uint64_t)fmax(fmin((double)pairs_wanted(tune, noise), affordable), FEWEST_PAIRS);
}

static bool is_open(const struct tune *tune, const struct change *change)
{
    return !has_change(tune, tune->best, change) && !(change->with && change->with->refusal);
}

/* The lowest cost that it may turn out to have. */
static double hope_for(struct tune *tune, const struct change *change)
{
    const struct candidate *candidate = candidate_with(tune, change);
    if (candidate->runs.count >= MOST_RUNS || candidate->refusal)
        return 0;
    if (candidate->runs.count > 0)
        return cost_between(tune, tune->best, candidate) -
               error_between(tune, tune->best, candidate);
    return change->with ? cost_between(tune, change->without, change->with) - HOPE_FOR_RETRIED
                        : -HOPE_FOR_UNTRIED;
}

/* Until the best fits in the memory, any command that needs less is better. */
static bool wins(const struct tune *tune, const struct candidate *candidate, double chance)
{
    if (candidate->refusal || candidate->runs.count == 0)
        return false;
    if (is_over_memory(tune, tune->best))
        return !is_over_memory(tune, candidate) ||
               trial_median(candidate, METRIC_MEMORY) * (1 + DEFAULT_MARGIN) <
                   trial_median(tune->best, METRIC_MEMORY);
    double cost = cost_between(tune, tune->best, candidate);
    return tune->best->runs.count > (tune->best == tune->own) && cost < -log1p(DEFAULT_MARGIN) &&
           cost + reach_of_noise(tune, tune->best, candidate, chance) < 0;
}

/* The one to take if no more runs follow, or NULL. */
static struct change *likeliest_winner(struct tune *tune)
{
    struct change *likeliest = NULL;
    double lowest = 0;
    vector_each (change, &tune->changes) {
        const struct candidate *candidate = candidate_with(tune, change);
        if (is_open(tune, change) && wins(tune, candidate, LIKELY) &&
            cost_between(tune, tune->best, candidate) < lowest) {
            likeliest = change;
            lowest = cost_between(tune, tune->best, candidate);
        }
    }
    return likeliest;
}

/* The confirmation gets what it needs, up to half of the time. While there is nothing to confirm,
 * a first run may have that too. */
static bool has_time_for(struct tune *tune, const struct change *change)
{
    double kept = tune->best == tune->own && !change->with && !likeliest_winner(tune)
                      ? 0
                      : fmin((double)pairs_wanted(tune, NAN) * pair_ns(tune),
                             (double)tune->options->time_ns / 2);
    return time_left(tune) > (double)tune->best->run_ns + kept;
}

/* Those that are untried go in the plan's order, but after one that may gain more than they. */
struct change *search_next(struct tune *tune)
{
    struct change *next = NULL;
    double lowest = -log1p(DEFAULT_MARGIN);
    vector_each (change, &tune->changes) {
        double hope =
            is_open(tune, change) && has_time_for(tune, change) ? hope_for(tune, change) : 0;
        if (hope < lowest) {
            next = change;
            lowest = hope;
        }
    }
    return next;
}

static bool take_if_better(struct tune *tune, struct change *change, double chance)
{
    struct candidate *candidate = candidate_with(tune, change);
    if (!wins(tune, candidate, chance) || !trial_verified(tune, candidate))
        return false;
    change->with = candidate;
    change->without = tune->best;
    /* Its gain is over having none of its group, as that of the one that it replaces was. */
    vector_each (other, &tune->changes) {
        if (has_change(tune, tune->best, other) && !has_change(tune, candidate, other) &&
            other->with == tune->best)
            change->without = other->without;
    }
    tune->best = candidate;
    return true;
}

static bool drafts(const struct candidate *candidate)
{
    return trial_median(candidate, "drafted") > 0 || trial_median(candidate, "draft_ns") > 0;
}

/* The best is run again in between, so that a machine that drifts affects both. */
static void race(struct tune *tune, struct change *change)
{
    struct candidate *candidate = candidate_with(tune, change);
    struct candidate *best = tune->best;
    if (candidate->runs.count > 0 && best->last_run < candidate->last_run) {
        trial_timed(tune, best, true);
    } else {
        if (!trial_timed(tune, candidate, true) && !candidate->refusal)
            return;
        change->with = candidate;
        change->without = best;
    }
    if (!candidate->refusal && is_over_memory(tune, candidate) && !is_over_memory(tune, best)) {
        candidate->refusal = REFUSAL_MEMORY;
        candidate->reason =
            format("needs %s of memory", show_scaled(trial_median(candidate, METRIC_MEMORY), "B"));
    }
    if (!candidate->refusal && change->is_draft && !(trial_median(candidate, "drafted") > 0) &&
        !drafts(best)) {
        candidate->refusal = REFUSAL_NO_EFFECT;
        candidate->reason = "drafted nothing";
    }
    if (!best->refusal)
        take_if_better(tune, change, SURE);
}

/* One that was taken may still fail in a later run. The change that made it is then undone. */
static void step_back(struct tune *tune)
{
    while (tune->best != tune->own && tune->best->refusal) {
        struct candidate *before = tune->own;
        vector_each (change, &tune->changes)
            before = change->with == tune->best ? change->without : before;
        tune->best = before;
    }
}

void search(struct tune *tune)
{
    json_t *run = trial_timed(tune, tune->own, true);
    if (!run)
        return;
    /* The first run counts too, unless a cold start or the profiling slowed it. */
    if (fabs(log(member_number(tune->first, tune->metric) / member_number(run, tune->metric))) <
        HOPE_FOR_UNTRIED)
        *vector_push(&tune->own->runs) = tune->first;
    for (struct change *change;
         !spawn_interruption() && !tune->own->refusal && (change = search_next(tune));) {
        race(tune, change);
        step_back(tune);
    }
    struct change *likeliest = likeliest_winner(tune);
    if (likeliest && !tune->own->refusal)
        take_if_better(tune, likeliest, LIKELY);
}
