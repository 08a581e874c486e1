/* The table of a server over time, on a constructed trace. */
#include <math.h>

#include "support.h"

static const uint64_t MS = 1000000;

/* Its token is sampled a microsecond after it. */
static void add_pass(struct draft *draft, int64_t position, uint64_t start, uint64_t end)
{
    uint32_t name = draft_name(draft, "name");
    enum phase phase = position ? PHASE_DECODE : PHASE_PREFILL;
    ADD(draft, start, BATCH, batch, name, 1, phase, 1);
    ADD(draft, start, SEQUENCE, sequence, 0, 0, phase, position, 1);
    ADD(draft, end - 1000, BATCH_END, batch_end, 0, 0);
    ADD(draft, end - 1000, STEP, step, name, 1, 0, STEP_SAMPLE, UNKNOWN);
    ADD(draft, end, TOKEN, token, 0, 1);
    draft_add(draft, end, EVENT_STEP_END, 0, NULL);
}

/* A prompt of 300 ms, a pause until 700 ms, and a token each 5 ms until 1 ms into the ninth period
 * of 128 ms. */
static const struct table *traffic(void)
{
    struct draft *draft = draft_new();
    add_pass(draft, 0, 0, 300 * MS);
    int64_t position = 1;
    for (uint64_t start = 700 * MS; start < 1025 * MS; start += 5 * MS)
        add_pass(draft, position++, start, start + 5 * MS);
    struct result *result = report_of(draft_finish(draft), &requests_view);
    vector_each (table, &result->tables) {
        if ((*table)->key && strcmp((*table)->key, "traffic") == 0)
            return *table;
    }
    fail("there is no such table");
}

static struct value cell(const struct table *table, size_t row, const char *key)
{
    size_t column = 0;
    while (strcmp(table->columns[column].key, key) != 0)
        column++;
    return table->cells.items[row * table->width + column];
}

static void test_no_period_is_skipped_and_only_an_idle_one_has_no_request(void)
{
    const struct table *table = traffic();
    const uint64_t requests[] = {1, 1, 1, 0, 0, 1, 1, 1};
    assert_int_equal(table->cells.count, COUNT_OF(requests) * table->width);
    for (size_t row = 0; row < COUNT_OF(requests); row++) {
        assert_int_equal(cell(table, row, "start_ns").u, row * 128 * MS);
        assert_int_equal(cell(table, row, "requests").u, requests[row]);
    }
}

static void test_the_rest_of_a_run_has_no_rate_of_its_own(void)
{
    const struct table *table = traffic();
    size_t last = table->cells.count / table->width - 1;
    assert_int_equal(cell(table, last, "duration_ns").u, 129 * MS);
    assert_int_equal(lround(cell(table, last, "generated_tokens_per_s").real * 129), 26 * 1000);
}

RUN_TESTS(TEST(test_no_period_is_skipped_and_only_an_idle_one_has_no_request),
          TEST(test_the_rest_of_a_run_has_no_rate_of_its_own))
