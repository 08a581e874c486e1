/* Launches meet their executions, and frees their allocations, in whatever order threads come. */
#include "support.h"

static const struct text RUNTIME = {"Toy", 3};
static const struct text SUCCESS = {"success", 7};

static void select_thread(struct draft *draft, uint32_t thread)
{
    draft->origin.thread = draft->origin.tid = thread;
    writer_select(draft->writer, &draft->origin, 0);
}

static void launch(struct draft *draft, uint64_t time, uint32_t name, uint64_t correlation)
{
    ADD(draft, time, ENQUEUE, enqueue, name, RUNTIME, correlation, 0, 1, UNKNOWN);
}

static void execute(struct draft *draft, uint64_t time, uint32_t name, uint64_t correlation,
                    int64_t start, int64_t end)
{
    ADD(draft, time, KERNEL_EXECUTION, kernel_execution, name, RUNTIME, correlation, 0, 0,
        (int64_t)time - start, end - start);
}

static void test_an_execution_that_is_read_before_its_launch_gets_its_span(void)
{
    struct draft *draft = draft_new();
    uint32_t kernel = draft_name(draft, "kernel");
    uint32_t span = draft_name(draft, "attention");
    execute(draft, 900, kernel, 2, 105, 115);
    execute(draft, 900, kernel, 1, 100, 110);
    execute(draft, 900, kernel, 2, 200, 201);
    select_thread(draft, 2);
    draft_add(draft, 10, EVENT_BEGIN, span, NULL);
    launch(draft, 20, kernel, 1);
    launch(draft, 30, kernel, 2);
    draft_add(draft, 40, EVENT_END, 0, NULL);
    struct result *result = report_of(draft_finish(draft), &kernels_view);
    assert_int_equal(cell_of(result, "launchers", "attention", "count").u, 3);
    assert_int_equal(cell_of(result, "kernels", "kernel", "launch_delay_ns").u,
                     (80 + 75 + 170) / 3);
    assert_int_equal(result_get(result, "kernel_ns").u, 21);
    assert_int_equal(result_get(result, "device_busy_ns").u, 16);
    assert_int_equal(result_get(result, "device_idle_ns").u, 85);
    assert_int_equal(result->findings.count, 0);
}

static void test_a_run_longer_than_the_readers_tables_loses_nothing(void)
{
    enum {
        KERNELS = 400000
    };
    struct draft *draft = draft_new();
    uint32_t kernel = draft_name(draft, "kernel");
    launch(draft, 0, kernel, UINT64_MAX);
    for (int64_t i = 1; i <= KERNELS; i++) {
        launch(draft, (uint64_t)i * 10, kernel, (uint64_t)i << 12);
        execute(draft, (uint64_t)i * 10 + 9, kernel, (uint64_t)i << 12, i * 10 + 2, i * 10 + 9);
    }
    execute(draft, KERNELS * 20ULL, kernel, UINT64_MAX, KERNELS * 20LL - 1, KERNELS * 20LL);
    struct result *result = report_of(draft_finish(draft), &kernels_view);
    assert_int_equal(result_get(result, "kernels").u, KERNELS + 1);
    assert_int_equal(result_get(result, "device_busy_ns").u, 7 * KERNELS + 1);
    assert_int_equal(result_get(result, "launch_delay_p99_ns").u, 2);
    assert_false(result_finds(result, "never-completed"));
}

/* One thread frees an address twice, and the other has allocated it once or twice. */
static struct result *free_twice(int allocations, uint64_t dropped)
{
    struct draft *draft = draft_new();
    for (uint64_t time = 20; time <= 40; time += 20)
        ADD(draft, time, MEMORY_FREE, memory_free, 0, RUNTIME, RUNTIME, UNKNOWN, 64, SUCCESS);
    ADD(draft, 50, RUNTIME_SHUTDOWN, runtime_shutdown, 0, RUNTIME, 0);
    ADD(draft, 50, LOSS, loss, 0, dropped);
    select_thread(draft, 2);
    for (uint64_t time = 10; allocations-- > 0; time += 20)
        ADD(draft, time, MEMORY_ALLOCATE, memory_allocate, 0, RUNTIME, RUNTIME, 100, 64, SUCCESS);
    return report_of(draft_finish(draft), &devices_view);
}

static void test_an_address_that_is_used_again_is_no_double_free(void)
{
    struct result *result = free_twice(2, 0);
    assert_int_equal(result->findings.count, 0);
    assert_int_equal(result_get(result, "device_peak_bytes").u, 100);
    assert_true(result_finds(free_twice(1, 0), "double-free"));
}

static void test_a_lossy_trace_accuses_nobody(void)
{
    struct result *result = free_twice(1, 1);
    assert_false(result_finds(result, "double-free"));
    assert_int_equal(result_get(result, "device_peak_bytes").type, VALUE_NULL);
}

/* It takes 100 bytes for weights, and never frees them. */
static void begin_process(struct draft *draft, uint32_t process, uint64_t time)
{
    draft->origin.process = process;
    select_thread(draft, 0);
    ADD(draft, time, PROCESS, process, 0, process);
    select_thread(draft, 1);
    ADD(draft, time, MEMORY_ALLOCATE, memory_allocate, 0, RUNTIME, RUNTIME, 100, 64, SUCCESS);
    ADD(draft, time, BUFFER, buffer, 0, 64, 100, text_of("CUDA0"), UNKNOWN, UNKNOWN);
}

static void test_what_a_process_left_behind_is_not_held_beside_the_next_ones(void)
{
    struct draft *draft = draft_new();
    begin_process(draft, 1, 10);
    begin_process(draft, 2, 20);
    select_thread(draft, 0);
    draft_add(draft, 30, EVENT_PROCESS_END, 0, NULL);
    begin_process(draft, 3, 40);
    struct text trace = draft_finish(draft);
    struct result *result = report_of(trace, &gpu_view);
    assert_int_equal(result_get(result, "device_peak_bytes").u, 200);
    assert_int_equal(result_get(result, "device_live_bytes").u, 300);
    assert_int_equal(cell_of(result, "device_buffers", "CUDA0", "held_bytes").u, 200);
    result = report_of(trace, &heap_view);
    assert_int_equal(cell_of(result, "buffers", NULL, "peak_bytes").u, 200);
    assert_int_equal(cell_of(result, "buffers", NULL, "live_bytes").u, 300);
}

RUN_TESTS(TEST(test_an_execution_that_is_read_before_its_launch_gets_its_span),
          TEST(test_a_run_longer_than_the_readers_tables_loses_nothing),
          TEST(test_an_address_that_is_used_again_is_no_double_free),
          TEST(test_a_lossy_trace_accuses_nobody),
          TEST(test_what_a_process_left_behind_is_not_held_beside_the_next_ones))
