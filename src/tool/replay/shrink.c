/* Bisects the length of one dimension after another, until none gets shorter. */
#include "tool/replay/shrink.h"

#include "core/ring/clock.h"

struct search {
    struct runner *runner;
    const struct outcome *whole;
    uint64_t deadline;
    struct shrunk best;
};

bool fails_alike(const struct outcome *outcome, const struct outcome *whole)
{
    return outcome->verdict == whole->verdict &&
           (whole->verdict == REPLAYED_WRONG || strcmp(outcome->words, whole->words) == 0);
}

/* Keeps the cut if the case still fails. */
static bool try_stretch(struct search *search, const struct dimension *dimension,
                        struct stretch stretch)
{
    search->best.is_finished &= clock_ns(CLOCK_MONOTONIC) < search->deadline;
    if (!search->best.is_finished)
        return false;
    struct trial trial = {search->best.cut};
    cut_to(&trial.cut, dimension, stretch);
    struct outcome outcome = runner_try(search->runner, &trial);
    search->best.trials++;
    if (!fails_alike(&outcome, search->whole))
        return false;
    search->best.cut = trial.cut;
    return true;
}

/* A fault may need a length, or certain values. So each length is tried at both ends of what is
 * left, which together cover it. A length that must divide another rarely lies in the middle, so
 * the shortest comes first. Returns whether it got shorter. */
static bool shorten(struct search *search, const struct dimension *dimension)
{
    int64_t before = cut_along(&search->best.cut, dimension).length, unit = dimension->unit;
    int64_t passing = 0, failing = before / unit; /* in units */
    for (int64_t units = 1; units < failing; units = (passing + failing + 1) / 2) {
        struct stretch left = cut_along(&search->best.cut, dimension);
        struct stretch start = {left.first, units * unit};
        struct stretch end = {left.first + left.length - start.length, start.length};
        if (try_stretch(search, dimension, start) || try_stretch(search, dimension, end))
            failing = units;
        else
            passing = units;
        /* One unit was tried at the ends alone, and may yet be found between them. */
        passing = passing == 1 && failing > 2 ? 0 : passing;
    }
    return failing * unit < before;
}

struct shrunk shrink(struct runner_settings settings, const struct outcome *whole)
{
    struct search search = {runner_new(settings),
                            whole,
                            clock_ns(CLOCK_MONOTONIC) + settings.timeout_ns,
                            {cut_of_all(&settings.op_case->graph), .is_finished = true}};
    dimensions all = case_dimensions(settings.op_case);
    /* Those that have been tried since the last one got shorter, which is among them. */
    for (size_t settled = 0, next = 0; settled < all.count; next++)
        settled = shorten(&search, &all.items[next % all.count]) ? 1 : settled + 1;
    runner_stop(search.runner);
    return search.best;
}
