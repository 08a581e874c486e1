/* The choices of tune's search, on made-up runs that take hours, so that the clock has no say. */
#include <math.h>

#include "core/ring/clock.h"
#include "support.h"
#include "tool/driver/tune/session.h"

static const uint64_t HOUR_NS = 3600000000000;

static void add_run(struct tune *tune, struct candidate *candidate, double hours)
{
    json_t *run = json_object();
    member_set(run, METRIC_TOTAL, document_number(hours * (double)HOUR_NS));
    member_set(run, "number", document_number((double)++tune->runs));
    *vector_push(&candidate->runs) = run;
    candidate->run_ns = (uint64_t)(hours * (double)HOUR_NS);
}

/* The user's command takes an hour. The first of two changes has had a run. */
static struct tune *searching(double changed_hours, uint64_t hours_left)
{
    documents_use_jobs();
    struct tune_options *options = NEW(struct tune_options);
    struct tune *tune = NEW(struct tune);
    options->time_ns = 20 * HOUR_NS;
    *tune = (struct tune){options, .metric = METRIC_TOTAL,
                          .start = clock_ns(CLOCK_MONOTONIC) - (20 - hours_left) * HOUR_NS};
    tune->best = tune->own = *vector_push(&tune->candidates) = NEW(struct candidate);
    add_run(tune, tune->own, 1.01);
    add_run(tune, tune->own, 0.99);
    vector_push(&tune->changes);
    vector_push(&tune->changes);
    struct change *first = tune->changes.items;
    first->without = tune->own;
    first->with = candidate_with(tune, first);
    add_run(tune, first->with, changed_hours);
    return tune;
}

static void test_a_loss_is_named_only_where_noise_cannot_explain_it(void)
{
    struct tune *tune = searching(2.95, 15);
    assert_true(search_has_lost(tune, tune->changes.items));
    tune = searching(1.05, 15);
    assert_false(search_has_lost(tune, tune->changes.items));
    tune = searching(0.5, 15);
    assert_false(search_has_lost(tune, tune->changes.items));
}

static void test_a_first_run_may_have_the_time_of_a_confirmation_that_is_not_needed(void)
{
    struct tune *tune = searching(0.9, 15);
    assert_ptr_equal(search_next(tune), &tune->changes.items[0]);
    tune = searching(0.9, 5);
    assert_ptr_equal(search_next(tune), &tune->changes.items[1]);
    assert_null(search_next(searching(0.9, 1))); /* a run would only just fit */
}

static void test_the_confirmation_of_a_winner_keeps_its_time(void)
{
    struct tune *tune = searching(0.5, 5);
    assert_null(search_next(tune));
    tune->best = tune->changes.items[0].with;
    assert_null(search_next(tune));
}

RUN_TESTS(TEST(test_a_loss_is_named_only_where_noise_cannot_explain_it),
          TEST(test_a_first_run_may_have_the_time_of_a_confirmation_that_is_not_needed),
          TEST(test_the_confirmation_of_a_winner_keeps_its_time))
