/* Percentiles. */
#include "support.h"

static void test_few_values_give_exact_percentiles(void)
{
    struct distribution distribution = {0};
    for (uint64_t i = 0; i < 200; i++)
        distribution_add(&distribution, 1000003 * (i * 77 % 200 + 1));
    assert_int_equal(distribution_percentile(&distribution, 50), 100 * 1000003);
    assert_int_equal(distribution_percentile(&distribution, 99), 198 * 1000003);
}

static void test_many_values_give_percentiles_within_the_stated_error(void)
{
    for (uint64_t scale = 1; scale < 1ULL << 44; scale *= 7) {
        struct distribution distribution = {0};
        for (uint64_t i = 1; i <= 10000; i++)
            distribution_add(&distribution, i * scale);
        for (unsigned percent = 1; percent <= 100; percent++) {
            uint64_t exact = percent * scale * 100;
            assert_in_range(distribution_percentile(&distribution, percent), exact - exact / 250,
                            exact + exact / 250);
        }
    }
}

static void test_no_percentile_exceeds_the_maximum(void)
{
    struct distribution distribution = {0};
    for (int i = 0; i < 5000; i++)
        distribution_add(&distribution, 1 << 20);
    assert_int_equal(distribution_percentile(&distribution, 99), 1 << 20);
}

RUN_TESTS(TEST(test_few_values_give_exact_percentiles),
          TEST(test_many_values_give_percentiles_within_the_stated_error),
          TEST(test_no_percentile_exceeds_the_maximum))
