/* Jobs end at their first error, and clean up. */
#include "support.h"

static char order[8];

static void note(void *letter)
{
    order[strlen(order)] = *(const char *)letter;
}

static void fail_midway(void *context)
{
    defer(note, "a");
    defer(note, "b");
    fail("cannot do %d things", 2);
}

static void test_a_failure_runs_the_clean_ups_latest_first(void)
{
    struct failure failure;
    char *outer = format("kept");
    assert_false(job_run(fail_midway, NULL, &failure));
    assert_string_equal(failure.message, "cannot do 2 things");
    assert_string_equal(order, "ba");
    assert_string_equal(outer, "kept");
}

static void ask_too_much(void *context)
{
    allocate(SIZE_MAX / 2, 3);
}

static void test_a_size_that_overflows_is_out_of_memory(void)
{
    struct failure failure;
    assert_false(job_run(ask_too_much, NULL, &failure));
    assert_string_equal(failure.message, "out of memory");
}

RUN_TESTS(TEST(test_a_failure_runs_the_clean_ups_latest_first),
          TEST(test_a_size_that_overflows_is_out_of_memory))
