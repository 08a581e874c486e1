/* Predictions from pairs of experiments, and the check on whether those were valid. */
#include <math.h>

#include "tool/analysis/causal/causal.h"
#include "tool/base/units.h"
#include "tool/stats/ratio.h"

/* A thread's own time for each run of a span should not depend on the others' pauses. Where it does
 * by more than this, the experiment measured something else. */
static const double RUNNING_MARGIN = 0.05;

/* From so many pairs on, the median has an interval of 95%. */
enum {
    ENOUGH_PAIRS = 6
};

struct level {
    double speedup;
    sample gains;
};

struct subject {
    uint32_t span;
    VECTOR(struct level) levels;
    sample running[2]; /* for each run of the span, in the controls and beside them */
    struct ratio disturbance;
    double slope; /* the mean gain for each unit of speed-up */
};

typedef VECTOR(struct subject) subjects;

static int by_pair(const void *first, const void *second)
{
    const struct experiment *a = first;
    const struct experiment *b = second;
    int orders[] = {ORDER(a->process, b->process), ORDER(a->event.pair, b->event.pair),
                    ORDER(a->event.speedup, b->event.speedup)};
    return first_order(orders, COUNT_OF(orders));
}

static int by_speedup(const void *first, const void *second)
{
    return ORDER(((const struct level *)first)->speedup, ((const struct level *)second)->speedup);
}

static int by_slope(const void *first, const void *second)
{
    return ORDER(((const struct subject *)second)->slope, ((const struct subject *)first)->slope);
}

static double period_of(const struct experiment_event *event)
{
    return (double)virtual_ns(event) / (double)event->points;
}

static void add_pair(struct subject *subject, const struct experiment_event *control,
                     const struct experiment_event *tried)
{
    size_t level = 0;
    while (level < subject->levels.count && subject->levels.items[level].speedup != tried->speedup)
        level++;
    vector_at(&subject->levels, level)->speedup = tried->speedup;
    *vector_push(&subject->levels.items[level].gains) = 1 - period_of(tried) / period_of(control);
    if (control->count && tried->count && control->running_ns && tried->running_ns) {
        *vector_push(&subject->running[0]) = (double)control->running_ns / (double)control->count;
        *vector_push(&subject->running[1]) = (double)tried->running_ns / (double)tried->count;
    }
}

static subjects pair_up(experiments *list)
{
    struct map spans = {0};
    subjects all = {0};
    vector_sort(list, by_pair);
    for (size_t i = 0; i + 1 < list->count; i++) {
        const struct experiment *control = &list->items[i];
        const struct experiment *tried = control + 1;
        if (control->process != tried->process || control->event.pair != tried->event.pair ||
            control->event.speedup > 0 || tried->event.speedup == 0)
            continue;
        struct subject *subject = vector_at(&all, map_number_of(&spans, tried->span));
        subject->span = tried->span;
        add_pair(subject, &control->event, &tried->event);
    }
    return all;
}

static void judge(subjects *all)
{
    VECTOR(struct ratio *) ratios = {0};
    vector_each (subject, all) {
        vector_sort(&subject->levels, by_speedup);
        vector_each (level, &subject->levels)
            subject->slope +=
                summary_of(&level->gains).median / level->speedup / (double)subject->levels.count;
    }
    vector_sort(all, by_slope);
    vector_each (subject, all) {
        subject->disturbance = ratio_of_pairs(&subject->running[0], &subject->running[1]);
        *vector_push(&ratios) = &subject->disturbance;
    }
    ratios_judge(ratios.items, ratios.count, RUNNING_MARGIN);
}

static void explain_disturbance(const struct analysis *analysis, const struct subject *subject)
{
    bool waits = subject->disturbance.verdict == RATIO_HIGHER;
    struct text name = trace_name(analysis->trace, subject->span);
    struct finding *finding = result_finding(
        analysis->result, SEVERITY_WARNING, "causal-invalid",
        format(
            "There is no prediction for %s: its threads ran %s %s while the others were paused. So "
            "%s.",
            name.bytes,
            show_share(waits ? subject->disturbance.estimate - 1
                             : 1 - subject->disturbance.estimate),
            waits ? "longer" : "shorter",
            waits
                ? "they wait for those where Sonde cannot see it, as at a spin barrier or on a pipe"
                : "they compete with those for cores or memory"),
        waits ? "Wait with locks, condition variables, semaphores or pthread's barriers. The other "
                "spans' "
                "predictions may be off too."
              : "Give each busy thread a core of its own.");
    finding_fact(finding, "span", text_value(name));
}

void predict_from_experiments(const struct analysis *analysis, experiments *list,
                              struct table *table)
{
    subjects all = pair_up(list);
    judge(&all);
    size_t most_pairs = 0;
    vector_each (subject, &all) {
        struct text name = trace_name(analysis->trace, subject->span);
        bool has_run = subject->running[0].count > 0;
        bool is_valid = has_run && subject->disturbance.verdict < RATIO_LOWER;
        if (!has_run)
            result_finding(analysis->result, SEVERITY_NOTE, "causal-unmeasured",
                           format("No span named %s ended during its experiments.", name.bytes),
                           "Check the name. A rare span needs a longer --experiment.");
        else if (!is_valid)
            explain_disturbance(analysis, subject);
        vector_each (level, &subject->levels) {
            struct summary gains = summary_of(is_valid ? &level->gains : &(sample){0});
            most_pairs = MAX(most_pairs, level->gains.count);
            if (analysis->query->speedup == 0 ||
                fabs(analysis->query->speedup - level->speedup) < 0.001)
                table_add(table, text_value(name), real_value(level->speedup),
                          finite_value(gains.median), finite_value(gains.low),
                          finite_value(gains.high), finite_value(gains.confidence),
                          uint_value(level->gains.count));
        }
    }
    if (most_pairs < ENOUGH_PAIRS)
        result_finding(
            analysis->result, SEVERITY_NOTE, "few-experiments",
            format("No prediction rests on more than %s.", show_plural(most_pairs, "pair")),
            "Run the program for longer, or narrow the search with --spans and --speedup.");
    table->title = format("measured live: the time saved for each %s, if a span took less",
                          list->items[0].progress.bytes);
}
