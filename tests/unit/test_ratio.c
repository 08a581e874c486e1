/* Verdicts on seeded timings with the faults of a shared machine: drift, spells and heavy tails. */
#include <math.h>

#include "core/random.h"
#include "support.h"
#include "tool/stats/ratio.h"

enum {
    COMPARISONS = 1000,
    PAIRS = 20,
    MOST_COMMANDS = 6
};

struct machine {
    struct dice dice;
    double noise;
    double drift;
    double spell;
};

static double uniform(struct machine *machine)
{
    return ((double)dice_below(&machine->dice, 1 << 30) + 0.5) / (1 << 30);
}

static double normal(struct machine *machine)
{
    double radius = sqrt(-2 * log(uniform(machine)));
    return radius * cos(2 * M_PI * uniform(machine));
}

/* It slows down steadily, wanders, has slow spells, and now and then stalls with a Pareto tail. */
static double next_time(struct machine *machine)
{
    machine->drift += machine->noise * (0.1 + 0.3 * normal(machine));
    if (uniform(machine) < 0.05)
        machine->spell = machine->spell > 0 ? 0 : 5 * machine->noise;
    double stall = uniform(machine) < 0.1 ? pow(uniform(machine), -1 / 1.5) : 0;
    return exp(machine->drift + machine->spell + machine->noise * normal(machine)) *
           (1 + 3 * machine->noise * stall);
}

struct trial {
    size_t commands;
    double truth; /* of all but the first, to the first */
    double noise;
    double margin;
    size_t pairs;
    bool plans;        /* how many pairs are needed, which is slow */
    bool is_in_blocks; /* all of one command, and then all of the next */
};

struct tally {
    size_t verdicts[RATIO_HIGHER + 1]; /* of the second command */
    size_t with_a_difference;          /* in any command */
    size_t covered;
    size_t covered_by_median;
    sample pairs_needed;
};

static void run_commands(struct trial trial, uint64_t seed, sample *times)
{
    struct machine machine = {{seed}, trial.noise};
    size_t order[MOST_COMMANDS];
    for (size_t run = 0; run < trial.pairs * trial.commands; run++) {
        if (run % trial.commands == 0)
            dice_shuffle(&machine.dice, order, trial.commands);
        size_t command = trial.is_in_blocks ? run / trial.pairs : order[run % trial.commands];
        *vector_push(&times[command]) = next_time(&machine) * (command ? trial.truth : 1);
    }
}

static struct tally tally_of(struct trial trial)
{
    struct tally tally = {0};
    for (uint64_t seed = 0; seed < COMPARISONS; seed++) {
        sample times[MOST_COMMANDS] = {0};
        struct ratio ratios[MOST_COMMANDS] = {0};
        struct ratio *judged[MOST_COMMANDS] = {0};
        run_commands(trial, seed, times);
        for (size_t i = 1; i < trial.commands; i++) {
            ratios[i] = (trial.is_in_blocks ? ratio_of_groups : ratio_of_pairs)(times, times + i);
            judged[i - 1] = &ratios[i];
        }
        ratios_judge(judged, trial.commands - 1, trial.margin);
        bool differs = false;
        for (size_t i = 1; i < trial.commands; i++)
            differs |= ratios[i].verdict >= RATIO_LOWER;
        const struct ratio *second = &ratios[1];
        tally.verdicts[second->verdict]++;
        tally.with_a_difference += differs;
        tally.covered += second->low <= trial.truth && trial.truth <= second->high;
        tally.covered_by_median +=
            second->raw.low <= trial.truth && trial.truth <= second->raw.high;
        if (trial.plans)
            *vector_push(&tally.pairs_needed) = (double)ratio_pairs_needed(second, trial.margin);
    }
    print_message("%zu differ, %zu equivalent, %zu covered, %zu by the median\n",
                  tally.with_a_difference, tally.verdicts[RATIO_EQUIVALENT], tally.covered,
                  tally.covered_by_median);
    return tally;
}

static void test_equals_get_at_most_5_percent_false_verdicts(void)
{
    for (const double *noise = (double[]){0.005, 0.03, 0.15, 0}; *noise > 0; noise++) {
        assert_in_range(tally_of((struct trial){2, 1, *noise, 0.02, PAIRS}).with_a_difference, 0,
                        50);
        assert_in_range(tally_of((struct trial){2, 1, *noise, 0, PAIRS}).with_a_difference, 0, 50);
    }
}

/* Else the test above would prove nothing. */
static void test_the_same_timings_fool_a_comparison_in_blocks(void)
{
    struct trial trial = {2, 1, 0.03, 0.02, PAIRS, .is_in_blocks = true};
    assert_in_range(tally_of(trial).with_a_difference, 300, COMPARISONS);
}

/* Of 1,000 intervals at 95%, 936 to 964 cover by chance. Heavy tails make a t interval too wide. */
static void test_intervals_cover_at_their_stated_rate(void)
{
    for (const double *truth = (double[]){0.5, 1, 1.1, 0}; *truth > 0; truth++) {
        struct tally tally = tally_of((struct trial){2, *truth, 0.03, 0.02, PAIRS});
        assert_in_range(tally.covered, 936, 980);
        assert_in_range(tally.covered_by_median, 936, 980);
    }
}

static void test_six_equals_get_no_more_false_verdicts_than_two(void)
{
    assert_in_range(tally_of((struct trial){6, 1, 0.03, 0, PAIRS}).with_a_difference, 0, 50);
}

static void test_a_change_beyond_the_margin_is_found_and_never_called_equivalent(void)
{
    struct tally slower = tally_of((struct trial){2, 1.1, 0.01, 0.02, PAIRS});
    assert_in_range(slower.verdicts[RATIO_HIGHER], 900, COMPARISONS);
    assert_int_equal(slower.verdicts[RATIO_EQUIVALENT] + slower.verdicts[RATIO_LOWER], 0);
    struct tally barely = tally_of((struct trial){2, 1.0201, 0.005, 0.02, PAIRS});
    assert_in_range(barely.verdicts[RATIO_EQUIVALENT], 0, 50);
}

static void test_the_runs_that_are_asked_for_mostly_settle_it(void)
{
    struct trial trial = {2, 1.06, 0.03, 0.02, PAIRS, .plans = true};
    struct tally first = tally_of(trial);
    assert_in_range(first.verdicts[RATIO_HIGHER], 0, 500);
    trial.plans = false;
    trial.pairs = (size_t)summary_of(&first.pairs_needed).median;
    assert_in_range(tally_of(trial).verdicts[RATIO_HIGHER], 600, COMPARISONS);
}

static void test_one_pair_has_no_interval_and_no_verdict(void)
{
    struct ratio ratio = ratio_of_pairs(&(sample){(double[]){1}, 1}, &(sample){(double[]){9}, 1});
    ratios_judge((struct ratio *[]){&ratio}, 1, 0.02);
    assert_true(isnan(ratio.low) && isnan(ratio.high));
    assert_int_equal(ratio.verdict, RATIO_INCONCLUSIVE);
}

RUN_TESTS(TEST(test_equals_get_at_most_5_percent_false_verdicts),
          TEST(test_the_same_timings_fool_a_comparison_in_blocks),
          TEST(test_intervals_cover_at_their_stated_rate),
          TEST(test_six_equals_get_no_more_false_verdicts_than_two),
          TEST(test_a_change_beyond_the_margin_is_found_and_never_called_equivalent),
          TEST(test_the_runs_that_are_asked_for_mostly_settle_it),
          TEST(test_one_pair_has_no_interval_and_no_verdict))
