/* Work without kernels, on both sides of each threshold. */
#include "support.h"

static const uint64_t MS = 1000000;
static const struct text CUDA = {"CUDA", 4};

/* A piece of work every 100 ms. */
struct run {
    const char *backend; /* of a graph in each, or NULL */
    const char *op_backend;
    const char *call; /* in each, or NULL */
    int64_t executions;
    int pieces;
    int answered; /* the first so many have a kernel */
    int rest_s;   /* before the others */
    bool waits;
    bool is_cut;
    bool is_plain; /* recorded without --gpu */
    uint64_t dropped;
};

static void add_piece(struct draft *draft, const struct run *run, uint64_t now, uint64_t number)
{
    if (run->backend) {
        ADD(draft, now, SPLIT, split, draft_name(draft, run->backend), 5, UNKNOWN, UNKNOWN);
        draft_add(draft, now + MS, EVENT_END, 0, NULL);
    } else if (run->op_backend) {
        struct node_event node = {text_of("linear"), text_of("MUL_MAT"),
                                  .backend = text_of(run->op_backend)};
        ADD(draft, now, BATCH, batch, 0, 1, PHASE_DECODE, 1);
        draft_add(draft, now, EVENT_NODE_BEGIN, draft_define(draft, EVENT_NODE, &node), NULL);
        draft_add(draft, now + MS, EVENT_END, 0, NULL);
        ADD(draft, now + MS, BATCH_END, batch_end, 0, 0);
    } else if (run->call) {
        ADD(draft, now, ENQUEUE, enqueue, draft_name(draft, run->call), CUDA, number, 0,
            run->executions, UNKNOWN);
    }
    if (run->waits)
        ADD(draft, now + 2 * MS, ENQUEUE, enqueue, draft_name(draft, "cudaStreamSynchronize"), CUDA,
            1000 + number, 0, UNKNOWN, UNKNOWN);
}

static struct result *report_on(struct run run)
{
    struct draft *draft = draft_new();
    if (!run.is_plain)
        ADD(draft, 0, GPU_PROBE, gpu_probe, 0, CUDA, true);
    ADD(draft, 0, RUNTIME_INIT, runtime_init, 0, CUDA, 1);
    ADD(draft, 0, LOSS, loss, 0, run.dropped);
    for (int i = 1; i <= run.pieces; i++) {
        uint64_t now = (uint64_t)(i * 100 + (i > run.answered) * run.rest_s * 1000) * MS;
        add_piece(draft, &run, now, (uint64_t)i);
        if (i <= run.answered)
            ADD(draft, now + 50 * MS, KERNEL_EXECUTION, kernel_execution, 0, CUDA, (uint64_t)i, 0,
                0, 49000000, 1000);
    }
    writer_flush(draft->writer);
    return report_of(run.is_cut ? built(&draft->bytes) : draft_finish(draft), &kernels_view);
}

/* NULL if there is none. */
static const char *message_of(const struct result *result)
{
    vector_each (finding, &result->findings) {
        if (strcmp(finding->code, "kernels-missing") == 0)
            return finding->message;
    }
    return NULL;
}

#define MESSAGE(...) message_of(report_on((struct run){__VA_ARGS__}))

static void test_a_backend_without_kernels_is_named(void)
{
    assert_string_equal(MESSAGE(.backend = "ROCm0", .pieces = 2),
                        "Process 0 computed on ROCm0 from 100 ms to 200 ms, but none of its "
                        "kernels was recorded.");
    assert_non_null(MESSAGE(.op_backend = "CUDA0", .pieces = 1));
    assert_null(MESSAGE(.backend = "ROCm0", .pieces = 20, .answered = 20));
    assert_null(MESSAGE(.backend = "ROCm0", .pieces = 20, .is_plain = true));
    assert_null(MESSAGE(.backend = "CPU", .pieces = 20));
    assert_null(MESSAGE(.op_backend = "CPU", .pieces = 20));
}

static void test_kernels_that_stop_coming_are_missed(void)
{
    assert_string_equal(
        MESSAGE(.call = "cudaGraphLaunch", .executions = UNKNOWN, .pieces = 20, .answered = 5),
        "No kernel was recorded after 550 ms, but process 0 launched work on CUDA until 2.00 s. "
        "The device's times cover only the part before.");
    assert_non_null(MESSAGE(.backend = "CUDA0", .pieces = 20, .answered = 5));
    assert_null(MESSAGE(.backend = "CUDA0", .pieces = 20, .answered = 18));
}

static void test_launches_that_the_host_waited_for_are_not_called_stuck(void)
{
    struct run run = {.call = "saxpy", .executions = 1, .pieces = 20, .answered = 5};
    assert_null(message_of(report_on(run)));
    assert_true(result_finds(report_on(run), "never-completed"));
    run.waits = true;
    assert_non_null(message_of(report_on(run)));
    assert_false(result_finds(report_on(run), "never-completed"));
}

static void test_a_runtime_that_launched_nothing_lacks_nothing(void)
{
    assert_null(MESSAGE(.pieces = 20, .waits = true));
    assert_null(MESSAGE(.call = "cudaMemcpyAsync", .executions = UNKNOWN, .pieces = 20));
}

static void test_what_a_cut_or_a_loss_explains_is_not_missed(void)
{
    assert_null(MESSAGE(.backend = "CUDA0", .pieces = 90, .is_cut = true));
    assert_null(
        MESSAGE(.backend = "CUDA0", .pieces = 90, .answered = 5, .rest_s = 600, .is_cut = true));
    assert_non_null(MESSAGE(.backend = "CUDA0", .pieces = 250, .answered = 5, .is_cut = true));
    assert_null(MESSAGE(.backend = "CUDA0", .pieces = 250, .dropped = 1));
}

RUN_TESTS(TEST(test_a_backend_without_kernels_is_named),
          TEST(test_kernels_that_stop_coming_are_missed),
          TEST(test_launches_that_the_host_waited_for_are_not_called_stuck),
          TEST(test_a_runtime_that_launched_nothing_lacks_nothing),
          TEST(test_what_a_cut_or_a_loss_explains_is_not_missed))
