/* Causal predictions from traces made to order, where the right gain is known exactly. */
#include "support.h"

enum {
    ROUNDS = 200,
    US = 1000
};

static void on_thread(struct draft *draft, uint32_t thread, uint64_t time)
{
    draft->origin.thread = draft->origin.tid = thread;
    writer_select(draft->writer, &draft->origin, time);
}

static void mark(struct draft *draft, uint32_t thread, uint64_t us, enum event_kind kind,
                 uint32_t name)
{
    on_thread(draft, thread, us * US);
    draft_add(draft, us * US, kind, name, NULL);
}

static void work(struct draft *draft, uint32_t thread, uint32_t name, uint64_t start, uint64_t us)
{
    mark(draft, thread, start, EVENT_BEGIN, name);
    mark(draft, thread, start + us, EVENT_END, 0);
}

static void assert_gain(const struct result *result, const char *span, double percent)
{
    double gain = 100 * value_number(cell_of(result, "causal", span, "gain"));
    assert_true(gain > percent - 0.5 && gain < percent + 0.5);
}

/* A leader sets up, works beside a helper, and waits for it. */
static struct result *fork_and_join(uint64_t light_us, bool has_new_threads)
{
    struct draft *draft = draft_new();
    uint32_t setup = draft_name(draft, "setup");
    uint32_t light = draft_name(draft, "light");
    uint32_t heavy = draft_name(draft, "heavy");
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t start = 1 + round * 3000;
        uint32_t helper = has_new_threads ? 2 + (uint32_t)round : 2;
        work(draft, 1, setup, start, 980);
        work(draft, 1, light, start + 990, light_us);
        work(draft, helper, heavy, start + 990, 2000);
        if (has_new_threads)
            mark(draft, helper, start + 2991, EVENT_THREAD_END, 0);
        mark(draft, 1, start + 2999, EVENT_PROGRESS, setup);
    }
    return report_of(draft_finish(draft), &causal_view);
}

static void test_only_the_longer_branch_of_a_fork_gains(void)
{
    for (int has_new_threads = 0; has_new_threads < 2; has_new_threads++) {
        const struct result *result = fork_and_join(1000, has_new_threads);
        assert_gain(result, "setup", 20 * 980 / 3000.0);
        assert_gain(result, "heavy", 20 * 2000 / 3000.0);
        assert_gain(result, "light", 0);
    }
}

static void test_a_gain_ends_where_another_path_is_the_longer(void)
{
    assert_gain(fork_and_join(1850, false), "heavy", 100 * 150 / 3000.0);
}

static void test_a_thread_that_nothing_waits_for_gains_nothing(void)
{
    struct draft *draft = draft_new();
    uint32_t compute = draft_name(draft, "compute");
    uint32_t background = draft_name(draft, "background");
    for (uint64_t round = 0; round < ROUNDS; round++) {
        work(draft, 1, compute, 1 + round * 2000, 1500);
        mark(draft, 1, 1990 + round * 2000, EVENT_PROGRESS, compute);
        work(draft, 2, background, 1 + round * 1931, 1930);
    }
    const struct result *result = report_of(draft_finish(draft), &causal_view);
    assert_gain(result, "compute", 15);
    assert_gain(result, "background", 0);
}

/* Its items arrive too long after they are sent for timing to give the wait away. */
static void test_flows_tie_a_pipeline(void)
{
    struct draft *draft = draft_new();
    uint32_t produce = draft_name(draft, "produce");
    uint32_t consume = draft_name(draft, "consume");
    for (uint64_t item = 0; item < ROUNDS; item++) {
        uint64_t made = (item + 1) * 2000;
        work(draft, 1, produce, made - 1999, 1999);
        ADD(draft, made * US, FLOW_BEGIN, flow_begin, produce, item);
        on_thread(draft, 2, (made + 300) * US);
        ADD(draft, (made + 300) * US, FLOW_END, flow_end, produce, item);
        work(draft, 2, consume, made + 300, 1000);
        mark(draft, 2, made + 1300, EVENT_PROGRESS, consume);
    }
    const struct result *result = report_of(draft_finish(draft), &causal_view);
    assert_gain(result, "produce", 20);
    assert_gain(result, "consume", 0);
}

static struct result *experiments_with(uint64_t running_us)
{
    struct draft *draft = draft_new();
    uint32_t span = draft_name(draft, "span");
    for (uint64_t pair = 0; pair < 8; pair++) {
        ADD(draft, 2 * pair, EXPERIMENT, experiment, span, pair, 0, span, 10, 1000 * US, 0, 10,
            500 * US);
        ADD(draft, 2 * pair + 1, EXPERIMENT, experiment, span, pair, 0.2, span, 10, 1030 * US,
            100 * US, 10, running_us * US);
    }
    return report_of(draft_finish(draft), &causal_view);
}

static void test_a_live_gain_is_the_time_less_the_pauses_against_the_control(void)
{
    const struct result *result = experiments_with(500);
    assert_gain(result, "span", 7);
    assert_false(result_finds(result, "causal-invalid"));
}

static void test_threads_that_spin_through_the_pauses_get_no_prediction(void)
{
    const struct result *result = experiments_with(600);
    assert_int_equal(cell_of(result, "causal", "span", "gain").type, VALUE_NULL);
    assert_true(result_finds(result, "causal-invalid"));
}

RUN_TESTS(TEST(test_only_the_longer_branch_of_a_fork_gains),
          TEST(test_a_gain_ends_where_another_path_is_the_longer),
          TEST(test_a_thread_that_nothing_waits_for_gains_nothing), TEST(test_flows_tie_a_pipeline),
          TEST(test_a_live_gain_is_the_time_less_the_pauses_against_the_control),
          TEST(test_threads_that_spin_through_the_pauses_get_no_prediction))
