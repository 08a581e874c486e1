/* Where samples of call stacks belong, on traces whose times are known by arithmetic. */
#include "support.h"

enum {
    US = 1000,
    PID = 7,
    TID = 8,
    TOKEN_NS = 100 * US
};

enum {
    BETWEEN = 1, /* frames */
    IN_PASS,
    IN_GRAPH,
    IDLE
};

static struct draft *begin(void)
{
    static const char *const names[] = {"", "between", "in_pass", "in_graph", "idle"};
    struct draft *draft = draft_new();
    writer_note(draft->writer, 0, 0, EVENT_STACK_SAMPLING, &(struct stack_sampling_event){0});
    writer_note(draft->writer, 1, 0, EVENT_PROCESS, &(struct process_event){PID});
    for (uint64_t frame = BETWEEN; frame <= IDLE; frame++)
        draft_define(draft, EVENT_STACK_FRAME,
                     &(struct stack_frame_event){frame, 0, text_of(names[frame])});
    return draft;
}

static void add_sample(struct draft *draft, uint64_t now, uint64_t time, uint64_t frame)
{
    writer_note(draft->writer, 0, now, EVENT_STACK_SAMPLE,
                &(struct stack_sample_event){PID, TID, frame, now - time, US});
}

/* The pass takes the last 80 µs of a token's time, and its graph the last 60. */
static void add_pass(struct draft *draft, uint64_t from, enum phase phase, int64_t first_request,
                     int64_t requests)
{
    writer_select(draft->writer, &(struct origin){1, 1, TID}, from);
    ADD(draft, from + TOKEN_NS / 5, BATCH, batch, 0, 1, phase, (uint64_t)requests);
    for (int64_t request = first_request; request < first_request + requests; request++)
        ADD(draft, from + TOKEN_NS / 5, SEQUENCE, sequence, 0, request, phase, UNKNOWN, 1,
            .request = request, .context = 1);
    ADD(draft, from + 2 * TOKEN_NS / 5, STAGE, stage, 0, STAGE_GRAPH);
    draft_add(draft, from + TOKEN_NS, EVENT_END, 0, NULL);
    ADD(draft, from + TOKEN_NS, BATCH_END, batch_end, 0, 0);
}

static void add_samples(struct draft *draft, uint64_t now, uint64_t from, uint64_t first_frame)
{
    add_sample(draft, now, from + TOKEN_NS / 10, first_frame);
    add_sample(draft, now, from + 3 * TOKEN_NS / 10, IN_PASS);
    add_sample(draft, now, from + TOKEN_NS / 2, IN_GRAPH);
}

static uint64_t time_in(const struct result *result, const char *phase)
{
    return cell_of(result, "stack_phases", phase, "time_ns").u;
}

/* There are more than the reader holds at once, and they come long before or after their passes. */
static void test_samples_far_from_their_events_find_their_phase(void)
{
    const uint64_t tokens = 100000;
    const uint64_t burst = 5000;
    struct draft *draft = begin();
    for (uint64_t first = 0; first < tokens; first += burst) {
        for (uint64_t turn = 0; turn < 2; turn++) {
            for (uint64_t token = first; token < first + burst; token++) {
                if (turn == first / burst % 2)
                    add_pass(draft, token * TOKEN_NS, token ? PHASE_DECODE : PHASE_PREFILL, 0, 1);
                else
                    add_samples(draft, (first + burst) * TOKEN_NS, token * TOKEN_NS,
                                token ? BETWEEN : IDLE);
            }
        }
    }
    const struct result *result = report_of(draft_finish(draft), &stacks_view);
    assert_int_equal(time_in(result, "other"), US);
    assert_int_equal(time_in(result, "prefill"), US);
    assert_int_equal(time_in(result, "decode"), (tokens - 1) * 2 * US);
    assert_int_equal(cell_of(result, "stack_phases", "decode", "elapsed_ns").u,
                     (tokens - 1) * TOKEN_NS);
    assert_int_equal(cell_of(result, "stack_requests", NULL, "decode_ns").u, (tokens - 1) * 2 * US);
}

static void test_time_that_requests_share_is_charged_to_neither(void)
{
    static const struct {
        enum phase phase;
        int64_t first_request;
        int64_t requests;
    } passes[] = {
        {PHASE_PREFILL, 0, 2}, {PHASE_DECODE, 0, 2}, {PHASE_DECODE, 1, 1}, {PHASE_DECODE, 1, 1}};
    struct draft *draft = begin();
    for (uint64_t i = 0; i < COUNT_OF(passes); i++) {
        add_pass(draft, i * TOKEN_NS, passes[i].phase, passes[i].first_request, passes[i].requests);
        add_samples(draft, (i + 1) * TOKEN_NS, i * TOKEN_NS, BETWEEN);
    }
    const struct result *result = report_of(draft_finish(draft), &stacks_view);
    assert_int_equal(time_in(result, "decode"), 6 * US);
    assert_int_equal(table_rows(result_table_named(result, "stack_requests")), 1);
    assert_int_equal(cell_of(result, "stack_requests", NULL, "request").u, 1);
    /* Its two passes, and the time between those. */
    assert_int_equal(cell_of(result, "stack_requests", NULL, "time_ns").u, 3 * US);
}

/* A decode pass of a ggml program, with so much sampled time before it. */
static bool finds_outside_graph(uint64_t pass_ms, uint64_t outside_us)
{
    struct draft *draft = begin();
    draft_define(draft, EVENT_LIBRARY, &(struct library_event){text_of("ggml")});
    for (uint64_t token = 0, now = 1; token < 100; token++) {
        enum phase phase = token ? PHASE_DECODE : PHASE_PREFILL;
        writer_note(draft->writer, 0, now + 1, EVENT_STACK_SAMPLE,
                    &(struct stack_sample_event){PID, TID, BETWEEN, 0, outside_us * US});
        writer_select(draft->writer, &(struct origin){1, 1, TID}, now += outside_us * US);
        ADD(draft, now, BATCH, batch, 0, 1, phase, 1);
        ADD(draft, now, SEQUENCE, sequence, 0, 0, phase, UNKNOWN, 1, .context = 1);
        ADD(draft, now += pass_ms * 1000 * US, BATCH_END, batch_end, 0, 0);
    }
    return result_finds(report_of(draft_finish(draft), &summary_view), "outside-graph");
}

static void test_the_finding_takes_a_tenth_of_decode_and_a_millisecond_a_token(void)
{
    assert_true(finds_outside_graph(10, 1200));
    assert_false(finds_outside_graph(12, 1200));
    assert_false(finds_outside_graph(1, 900));
}

RUN_TESTS(TEST(test_samples_far_from_their_events_find_their_phase),
          TEST(test_time_that_requests_share_is_charged_to_neither),
          TEST(test_the_finding_takes_a_tenth_of_decode_and_a_millisecond_a_token))
