/* The views' figures, on traces whose times are known by arithmetic. */
#include "support.h"

static void test_self_time_leaves_out_children(void)
{
    struct draft *draft = draft_new();
    uint32_t outer = draft_name(draft, "outer");
    draft_add(draft, 100, EVENT_BEGIN, outer, NULL);
    draft_add(draft, 110, EVENT_BEGIN, draft_name(draft, "first"), NULL);
    draft_add(draft, 130, EVENT_NEXT, draft_name(draft, "second"), NULL);
    draft_add(draft, 170, EVENT_END, 0, NULL);
    draft_add(draft, 200, EVENT_END, 0, NULL);
    draft_add(draft, 300, EVENT_END, 0, NULL); /* one too many */
    draft_add(draft, 400, EVENT_BEGIN, outer, NULL);

    struct result *result = report_of(draft_finish(draft), &spans_view);
    assert_int_equal(cell_of(result, "spans", "outer", "total_ns").u, 100);
    assert_int_equal(cell_of(result, "spans", "outer", "self_ns").u, 40);
    assert_int_equal(cell_of(result, "spans", "outer", "count").u, 1);
    assert_int_equal(cell_of(result, "spans", "outer", "unfinished").u, 1);
    assert_int_equal(cell_of(result, "spans", "first", "total_ns").u, 20);
    assert_int_equal(cell_of(result, "spans", "second", "total_ns").u, 40);
}

static void test_spans_are_not_paired_across_a_gap(void)
{
    struct draft *draft = draft_new();
    draft_add(draft, 0, EVENT_BEGIN, draft_name(draft, "outer"), NULL);
    draft_add(draft, 10, EVENT_BEGIN, draft_name(draft, "inner"), NULL);
    ADD(draft, 50, GAP, gap, 0, .closed = 1, .opened = 1);
    draft_add(draft, 60, EVENT_END, 0, NULL);
    draft_add(draft, 90, EVENT_END, 0, NULL);

    struct result *result = report_of(draft_finish(draft), &spans_view);
    assert_int_equal(cell_of(result, "spans", "outer", "total_ns").u, 90);
    assert_int_equal(cell_of(result, "spans", "inner", "count").u, 0);
    assert_int_equal(cell_of(result, "spans", "inner", "total_ns").type, VALUE_NULL);
}

struct engine {
    struct draft *draft;
    uint32_t name;
    uint32_t nodes[2];
    uint64_t now;
};

static struct engine start_engine(void)
{
    struct engine engine = {draft_new()};
    engine.name = draft_name(engine.draft, "step");
    const char *weights[] = {"blk.0.ffn_up.weight", "blk.1.ffn_down.weight"};
    for (int layer = 0; layer < 2; layer++) {
        struct node_event node = {text_of("node"), text_of("MUL_MAT"), layer,
                                  text_of(weights[layer])};
        engine.nodes[layer] = draft_define(engine.draft, EVENT_NODE, &node);
        ADD(engine.draft, 0, SHAPE, shape, engine.nodes[layer], .flops = 1000, .bytes = UNKNOWN);
    }
    return engine;
}

/* Takes 100 ns and the two nodes' time. */
static void run_batch(struct engine *engine, enum phase phase, uint64_t tokens, uint64_t down_ns,
                      int status)
{
    struct draft *draft = engine->draft;
    ADD(draft, engine->now, BATCH, batch, engine->name, 1, phase, tokens);
    ADD(draft, engine->now, SEQUENCE, sequence, 0, .phase = phase, .position = UNKNOWN,
        .count = tokens);
    draft_add(draft, engine->now += 100, EVENT_NODE_BEGIN, engine->nodes[0], NULL);
    draft_add(draft, engine->now += 400, EVENT_NODE_NEXT, engine->nodes[1], NULL);
    draft_add(draft, engine->now += down_ns, EVENT_END, 0, NULL);
    ADD(draft, engine->now, BATCH_END, batch_end, 0, status);
}

static void sample(struct engine *engine, const char *text)
{
    ADD(engine->draft, engine->now += 50, TOKEN, token, 0, 1, 0, {(int64_t[]){7}, 1});
    ADD(engine->draft, engine->now, DECODED, decoded, 0, 1, 0, {(int64_t[]){7}, 1}, text_of(text));
}

/* A warm-up, a prompt of 12 in two batches, and five tokens, of which "slow" is. */
static struct text generation(void)
{
    struct engine engine = start_engine();
    run_batch(&engine, PHASE_WARMUP, 2, 90000, 0);
    run_batch(&engine, PHASE_PREFILL, 8, 1500, 0);
    run_batch(&engine, PHASE_PREFILL, 4, 1500, 0);
    sample(&engine, "first");
    for (int i = 1; i <= 4; i++) {
        run_batch(&engine, PHASE_DECODE, 1, i == 3 ? 4500 : 500, 0);
        sample(&engine, i == 3 ? "slow" : "quick");
    }
    return draft_finish(engine.draft);
}

static void test_speed_leaves_out_the_warm_up(void)
{
    struct result *result = report_of(generation(), &summary_view);
    assert_int_equal(result_get(result, "warmup_ns").u, 90500);
    assert_int_equal(result_get(result, "prompt_tokens").u, 12);
    assert_int_equal(result_get(result, "generated_tokens").u, 5);
    assert_int_equal(result_get(result, "ttft_ns").u, 2 * 2000 + 50);
    assert_int_equal(result_get(result, "token_p50_ns").u, 1050);
    assert_int_equal(result_get(result, "token_p99_ns").u, 5050);
    assert_true(result_get(result, "tokens_per_s").real == 4 / 8000e-9);
    assert_true(result_get(result, "op_coverage").real == 11400.0 / 12000);
}

static void test_the_slowest_token_names_its_cause(void)
{
    struct result *result = report_of(generation(), &tokens_view);
    assert_text(cell_of(result, "slowest_tokens", NULL, "text").text, "slow");
    assert_int_equal(cell_of(result, "slowest_tokens", NULL, "token").i, 3);
    assert_text(cell_of(result, "slowest_tokens", NULL, "cause").text,
                "MUL_MAT ffn_down in layer 1");
    assert_int_equal(cell_of(result, "slowest_tokens", NULL, "cause_ns").u, 4000);
}

static void test_filters_select_tokens_and_layers(void)
{
    struct query query = {.tokens = {true, 3, 4}, .layers = {true, 1, 1}};
    struct result *result = analyze(file_of(generation()), &ops_view, &query);
    assert_text(cell_of(result, "ops", NULL, "weight").text, "ffn_down");
    assert_int_equal(cell_of(result, "ops", NULL, "total_ns").u, 4500 + 500);
    assert_int_equal(cell_of(result, "ops", NULL, "flops").u, 2000);
    assert_int_equal(cell_of(result, "ops", NULL, "bytes").type, VALUE_NULL);
}

static void test_a_failed_batch_counts_no_tokens(void)
{
    struct engine engine = start_engine();
    run_batch(&engine, PHASE_PREFILL, 512, 500, 1);
    run_batch(&engine, PHASE_PREFILL, 256, 500, 0);
    struct result *result = report_of(draft_finish(engine.draft), &summary_view);
    assert_int_equal(result_get(result, "prompt_tokens").u, 256);
    assert_int_equal(result_get(result, "tokens_per_s").type, VALUE_NULL);
    assert_int_equal(result_get(result, "ttft_ns").type, VALUE_NULL);
}

static void test_a_workers_work_is_its_time_in_the_node_less_its_wait(void)
{
    struct engine engine = start_engine();
    ADD(engine.draft, 0, SPLIT, split, engine.name, 1);
    draft_add(engine.draft, 0, EVENT_NODE_BEGIN, engine.nodes[0], NULL);
    draft_add(engine.draft, 1000, EVENT_END, 0, NULL);
    ADD(engine.draft, 1000, WORK, work, 0, .worker = 1, .workers = 2, .unit = 10,
        .wait = {(int64_t[]){30}, 1}, .longer = {(int64_t[]){-5}, 1});

    struct result *result = report_of(draft_finish(engine.draft), &threads_view);
    assert_int_equal(cell_of(result, "workers", NULL, "wait_ns").u, 300);
    assert_int_equal(cell_of(result, "workers", NULL, "work_ns").u, 1000 - 50 - 300);
}

static void test_unknown_kinds_are_skipped_and_counted(void)
{
    struct draft *draft = draft_new();
    draft_add(draft, 0, EVENT_BEGIN, draft_name(draft, "work"), NULL);
    writer_add(draft->writer, 0, 30, text_of("from the future"));
    draft_add(draft, 70, EVENT_END, 0, NULL);

    struct result *result = report_of(draft_finish(draft), &spans_view);
    assert_int_equal(cell_of(result, "spans", "work", "total_ns").u, 70);
    assert_true(result_finds(result, "unknown-events") && result_get(result, "complete").u);
}

RUN_TESTS(TEST(test_self_time_leaves_out_children), TEST(test_spans_are_not_paired_across_a_gap),
          TEST(test_speed_leaves_out_the_warm_up), TEST(test_the_slowest_token_names_its_cause),
          TEST(test_filters_select_tokens_and_layers), TEST(test_a_failed_batch_counts_no_tokens),
          TEST(test_a_workers_work_is_its_time_in_the_node_less_its_wait),
          TEST(test_unknown_kinds_are_skipped_and_counted))
