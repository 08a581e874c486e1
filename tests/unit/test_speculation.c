/* Whether speculation paid, on traces whose times are known by arithmetic. */
#include "support.h"

enum {
    MS = 1000000,
    TARGET = 1, /* contexts */
    SMALL = 2,
    ROUNDS = 20
};

/* A pass takes 10 ms, and `check_ms` more for each drafted token. */
struct server {
    uint64_t check_ms;
    const char *drafter; /* NULL for a draft model, whose pass takes `draft_ms` */
    uint64_t draft_ms;
    uint64_t pause_ms; /* in the next pass */

    struct draft *trace;
    uint32_t models[SMALL + 1];
    uint64_t now;
    int64_t position;
};

static void add_pass(struct server *server, uint64_t context, int64_t sequence, enum phase phase,
                     uint64_t count, uint64_t ms)
{
    struct draft *trace = server->trace;
    ADD(trace, server->now, BATCH, batch, draft_name(trace, "pass"), context, phase, count,
        server->models[context], context == SMALL);
    ADD(trace, server->now, SEQUENCE, sequence, 0, sequence, phase, sequence ? 0 : server->position,
        count, .request = sequence + 1, .context = TARGET);
    ADD(trace, server->now += (ms + server->pause_ms) * MS, BATCH_END, batch_end, 0, 0);
    server->pause_ms = 0;
}

static void add_token(struct server *server)
{
    ADD(server->trace, server->now, TOKEN, token, 0, TARGET, 0, .request = 1,
        .position = server->position++);
}

static void begin(struct server *server)
{
    server->trace = draft_new();
    for (uint64_t context = TARGET; context <= SMALL; context++)
        server->models[context] =
            draft_define(server->trace, EVENT_MODEL,
                         &(struct model_event){
                             text_of(context == SMALL ? "small" : "large"), text_of("llama.cpp"),
                             .role = context == SMALL ? MODEL_DRAFT : MODEL_MAIN});
    add_pass(server, TARGET, 0, PHASE_PREFILL, 1, 10);
    add_token(server);
}

static void add_round(struct server *server, uint64_t drafted, uint64_t accepted)
{
    if (server->drafter) {
        ADD(server->trace, server->now, STAGE, stage, draft_name(server->trace, server->drafter),
            STAGE_DRAFT);
        draft_add(server->trace, server->now, EVENT_END, 0, NULL);
    }
    for (uint64_t i = 0; !server->drafter && i < drafted; i++)
        add_pass(server, SMALL, 0, PHASE_DECODE, 1, server->draft_ms);
    add_pass(server, TARGET, 0, PHASE_DECODE, 1 + drafted, 10 + drafted * server->check_ms);
    for (uint64_t i = 0; i <= accepted; i++)
        add_token(server);
}

/* Every fifth round has no draft, if `has_plain`. */
static struct result *run(struct server server, uint64_t drafted, uint64_t accepted, bool has_plain)
{
    begin(&server);
    for (int round = 0; round < ROUNDS; round++) {
        bool is_plain = has_plain && round % 5 == 0;
        add_round(&server, is_plain ? 0 : drafted, is_plain ? 0 : accepted);
    }
    return report_of(draft_finish(server.trace), &requests_view);
}

static const struct finding *loss_in(const struct result *result)
{
    vector_each (finding, &result->findings) {
        if (strcmp(finding->code, "speculation-loss") == 0)
            return finding;
    }
    return NULL;
}

static void assert_figure(const struct result *result, const char *key, double expected)
{
    assert_int_not_equal(result_get(result, key).type, VALUE_NULL);
    assert_float_equal((float)value_number(result_get(result, key)), (float)expected, 1e-4F);
}

static void test_long_drafts_lose_and_the_favoured_length_pays(void)
{
    const struct server server = {.check_ms = 4, .drafter = "ngram-mod"};
    struct result *result = run(server, 16, 2, true);
    assert_figure(result, "estimated_speculation_speedup", (4 + 16 * 3) * 10.0 / (40 + 16 * 74));
    assert_figure(result, "estimated_draft_length", 2);
    assert_int_equal(result_get(result, "verify_ns").u, 16ULL * 74 * MS);
    assert_non_null(strstr(loss_in(result)->hint, "--spec-ngram-mod-n-max 2 "));
    assert_non_null(strstr(loss_in(result)->hint, "up to 1.6 times"));

    result = run(server, 2, 2, true);
    assert_figure(result, "estimated_speculation_speedup", 520.0 / (40 + 16 * 18)); /* 1.59 */
    assert_null(loss_in(result));
}

static void test_no_length_is_favoured_where_a_drafted_token_costs_a_whole_pass(void)
{
    struct result *result = run((struct server){.check_ms = 1, .draft_ms = 9}, 4, 1, true);
    assert_figure(result, "estimated_draft_length", 0);
    assert_figure(result, "tokens_per_s", (4 + 16 * 2) * 1000.0 / (40 + 16 * 50));
    assert_non_null(strstr(loss_in(result)->hint, "leave out -md"));
}

static void test_without_plain_passes_only_a_certain_loss_is_told(void)
{
    struct result *result = run((struct server){.check_ms = 10, .draft_ms = 1}, 8, 1, false);
    assert_int_equal(result_get(result, "estimated_speculation_speedup").type, VALUE_NULL);
    assert_null(loss_in(result));

    result = run((struct server){.check_ms = 1, .draft_ms = 20}, 8, 1, false);
    assert_int_equal(result_get(result, "estimated_draft_length").type, VALUE_NULL);
    assert_non_null(strstr(loss_in(result)->message, "at most 720 ms"));
}

static void test_one_slow_pass_is_no_loss(void)
{
    struct server server = {.check_ms = 1, .drafter = "ngram-simple"};
    begin(&server);
    for (int round = 0; round < ROUNDS; round++) {
        server.pause_ms = round == 7 ? 5000 : 0;
        add_round(&server, round % 2 ? 3 : 0, round % 2 ? 1 : 0);
    }
    assert_null(loss_in(report_of(draft_finish(server.trace), &requests_view)));
}

static void test_a_token_that_waits_for_the_draft_of_another_request_says_so(void)
{
    struct server server = {.check_ms = 1, .draft_ms = 1};
    begin(&server);
    for (int round = 0; round < ROUNDS; round++) {
        if (round == 7)
            add_pass(&server, SMALL, 1, PHASE_PREFILL, 100, 900);
        add_round(&server, 2, 1);
    }
    struct result *result = report_of(draft_finish(server.trace), &tokens_view);
    assert_text(cell_of(result, "slowest_tokens", NULL, "cause").text, "drafting");
    assert_int_equal(cell_of(result, "slowest_tokens", NULL, "cause_ns").u, 900 * MS);
}

static bool warns_of_contexts_that_take_turns(bool tells_limits)
{
    struct draft *trace = draft_new();
    for (uint64_t context = TARGET; tells_limits && context <= SMALL; context++)
        draft_define(trace, EVENT_CONTEXT, &(struct context_event){context, .size = 256});
    for (uint64_t turn = 0; turn < ROUNDS; turn++) {
        uint64_t context = TARGET + turn % 2;
        ADD(trace, turn * MS, BATCH, batch, draft_name(trace, "pass"), context, PHASE_DECODE, 1);
        ADD(trace, turn * MS, SEQUENCE, sequence, 0, 0, PHASE_DECODE, UNKNOWN, 1,
            .request = UNKNOWN);
        ADD(trace, (turn + 1) * MS, BATCH_END, batch_end, 0, 0);
        ADD(trace, (turn + 1) * MS, TOKEN, token, 0, context, 0, .request = UNKNOWN);
    }
    return result_finds(report_of(draft_finish(trace), &requests_view), "old-trace");
}

static void test_only_an_old_trace_may_hide_a_draft_model(void)
{
    assert_true(warns_of_contexts_that_take_turns(false));
    assert_false(warns_of_contexts_that_take_turns(true));
}

RUN_TESTS(TEST(test_only_an_old_trace_may_hide_a_draft_model),
          TEST(test_long_drafts_lose_and_the_favoured_length_pays),
          TEST(test_no_length_is_favoured_where_a_drafted_token_costs_a_whole_pass),
          TEST(test_without_plain_passes_only_a_certain_loss_is_told),
          TEST(test_one_slow_pass_is_no_loss),
          TEST(test_a_token_that_waits_for_the_draft_of_another_request_says_so))
