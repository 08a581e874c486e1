/* Each bottleneck on a constructed trace, on both sides of its threshold. */
#include "support.h"
#include "tool/analysis/requests/token_waits.h"

static const uint64_t MS = 1000000;

enum {
    TOKENS = 40,
    MB = 1000000
};

/* A run of 40 tokens of 20 ms on two workers, with what is wrong with it. Times are in ms. */
struct ailments {
    const char *features;
    uint64_t wait;   /* of each token, for each worker */
    uint64_t build;  /* in each token */
    uint64_t sample; /* after each */
    uint64_t hiccup; /* in the sampling of token 3 */
    uint64_t stall;  /* before token 30 */
    int64_t cpus;
    int64_t queued; /* for each token, over both workers */
    int64_t throttled;
    int64_t growth; /* MB, for each of the first `growing` tokens */
    int64_t growing;
    int64_t uncached;    /* percent */
    uint64_t fetched;    /* percent, of a file whose cached part is not known */
    uint64_t mapped;     /* kB of a weight, in token 7 */
    uint64_t read;       /* kB from the disk, meanwhile */
    uint64_t other_read; /* kB of something else, in token 0 */
    int64_t disk;        /* the wait for that */
    int64_t preempted;   /* in many short waits, in one more node of token 33 */
    int64_t held;        /* in token 20's first node, for this reason: */
    unsigned reason;     /* a kind of wait, or WAIT_LIMIT if it computed */
    bool stops_recorder; /* too, as Ctrl-Z does, just before it takes a sample */
    bool samples_waits;  /* only the first ten tokens have each worker's */
    bool jumps_twice;    /* memory does, by 40 MB, in a run that has three samples */
    bool starts_on_cpu;
    bool returns_to_cpu;
    bool is_cut;             /* in a last pass, after a node of 5 s */
    bool is_released_format; /* without `off_cpu` events */
};

static void add_off_cpu(struct draft *draft, uint64_t now, const struct ailments *ill, int64_t ms,
                        int64_t running_ms, unsigned reason)
{
    int64_t wall = (ms + running_ms) * MB;
    if (!ill->is_released_format)
        ADD(draft, now, OFF_CPU, off_cpu, 0, (uint64_t)wall,
            reason == OFF_CPU_RECORDER ? (uint64_t)ms * MS : 0, wall, running_ms * MB,
            2 * running_ms * MB, reason != OFF_CPU_QUEUED, reason == OFF_CPU_DISK);
}

static void add_stop(struct draft *draft, uint64_t now, uint64_t ns, bool stops_recorder)
{
    uint32_t process = draft->origin.process;
    if (stops_recorder) {
        writer_note(draft->writer, process, now + ns, EVENT_SYSTEM,
                    &(struct system_event){.cpus = 2});
        writer_note(draft->writer, process, now + ns, EVENT_STOPPED, &(struct stopped_event){ns});
    } else {
        writer_note(draft->writer, process, now + ns / 2, EVENT_STOPPED,
                    &(struct stopped_event){0});
    }
    writer_select(draft->writer, &draft->origin, now);
}

/* Returns its end. It has one node of 10 ms, and `held` more. */
static uint64_t add_split(struct draft *draft, uint64_t now, const char *backend,
                          const struct ailments *ill, int64_t token, int64_t held)
{
    uint64_t end = now + (10 + (uint64_t)held) * MS;
    ADD(draft, now, SPLIT, split, draft_name(draft, backend), 1, 500, 0);
    if (strcmp(backend, "CPU") == 0) {
        struct node_event node = {text_of("node"), text_of("MUL_MAT"), 0,
                                  .backend = text_of("CPU")};
        draft_add(draft, now, EVENT_NODE_BEGIN, draft_define(draft, EVENT_NODE, &node), NULL);
        if (held && ill->reason == OFF_CPU_STOPPED)
            add_stop(draft, now, (uint64_t)held * MS, ill->stops_recorder);
        if (held && ill->reason < OFF_CPU_LIMIT)
            add_off_cpu(draft, end, ill, held, 10, ill->reason);
        draft_add(draft, end, EVENT_END, 0, NULL);
        int64_t wait = (int64_t)ill->wait / 2 + (ill->reason < WAIT_LIMIT ? held : 0);
        bool is_timed = !ill->samples_waits || token < 10;
        if (!is_timed)
            ADD(draft, end, WORK, work, 0, 0, 2, 0, MS, .waited = (uint64_t)wait);
        for (uint64_t worker = 0; is_timed && worker < 2; worker++)
            ADD(draft, end, WORK, work, 0, worker, 2, 0, MS, {&wait, 1});
    }
    draft_add(draft, end, EVENT_END, 0, NULL);
    return end;
}

static uint64_t add_token(struct draft *draft, uint64_t now, int64_t token,
                          const struct ailments *ill)
{
    uint32_t name = draft_name(draft, "name");
    int64_t grown = ill->jumps_twice ? token / 19 * 40 : MIN(token, ill->growing) * ill->growth;
    if (!ill->jumps_twice || token % 19 == 0)
        ADD(draft, now, SYSTEM, system, 0, 900L * MB, (100 + grown) * MB, 0, 0, 0,
            token * (40 - ill->queued) * MB, token * ill->queued * MB, ill->cpus ? ill->cpus : 2,
            ill->throttled ? 1500 : UNKNOWN,
            ill->throttled ? token * ill->throttled * MB : UNKNOWN);
    now += token == 30 ? ill->stall * MS : 0;
    ADD(draft, now, BATCH, batch, name, 1, PHASE_DECODE, 1);
    ADD(draft, now, SEQUENCE, sequence, 0, 0, PHASE_DECODE, token, 1);
    if (ill->build) {
        ADD(draft, now, STAGE, stage, name, STAGE_BUILD);
        draft_add(draft, now += ill->build * MS, EVENT_END, 0, NULL);
    }
    bool has_gpu = ill->starts_on_cpu || ill->returns_to_cpu;
    now = add_split(draft, now, ill->returns_to_cpu ? "CUDA0" : "CPU", ill, token,
                    token == 20 ? ill->held : 0);
    now = add_split(draft, now, has_gpu && !ill->returns_to_cpu ? "CUDA0" : "CPU", ill, token, 0);
    if (ill->preempted && token == 33) {
        now = add_split(draft, now, "CPU", &(struct ailments){.reason = WAIT_LIMIT}, token,
                        ill->preempted);
        ADD(draft, now, OFF_CPU, off_cpu, 0, 0, 0, (ill->preempted + 30) * MB, 30L * MB,
            ill->preempted * MB, .sleeps = 1, .preemptions = ill->preempted / 4);
    }
    if (ill->queued)
        add_off_cpu(draft, now, ill, ill->queued / 2, 20 - ill->queued / 2, OFF_CPU_QUEUED);
    bool pages = ill->read && token == 7;
    if (pages)
        add_off_cpu(draft, now += (uint64_t)ill->disk * MS, ill, ill->disk, 0, OFF_CPU_DISK);
    ADD(draft, now, USAGE, usage, 0, .major_faults = pages,
        .disk_read = 1000 * (pages        ? ill->read
                             : token == 0 ? ill->other_read
                                          : 0));
    ADD(draft, now, BATCH_END, batch_end, 0, 0);
    if (pages)
        ADD(draft, now, PAGED_IN, paged_in, draft_name(draft, "output.weight"), ill->mapped * 1000);
    ADD(draft, now, STEP, step, name, 1, 0, STEP_SAMPLE, UNKNOWN);
    ADD(draft, now += (ill->sample + (token == 3 ? ill->hiccup : 0)) * MS, TOKEN, token, 0, 1);
    draft_add(draft, now, EVENT_STEP_END, 0, NULL);
    return now;
}

static struct text trace_of(struct ailments ill)
{
    struct draft *draft = draft_new();
    draft_define(draft, EVENT_LIBRARY,
                 &(struct library_event){text_of("ggml"), text_of(""),
                                         text_of(ill.features ? ill.features : "NEON DOTPROD"),
                                         text_of("DOTPROD")});
    ADD(draft, 0, STAGE, stage, draft_name(draft, "load"), STAGE_LOAD);
    ADD(draft, 0, MODEL_FILE, model_file, draft_name(draft, "model.gguf"), 1000,
        ill.fetched ? UNKNOWN : 100, 100 - ill.uncached);
    uint64_t now = 200 * MS;
    add_off_cpu(draft, now, &ill, 150, 50, OFF_CPU_BLOCKED);
    ADD(draft, now, USAGE, usage, 0, .disk_read = 10 * ill.fetched);
    draft_add(draft, now, EVENT_END, 0, NULL);
    for (int64_t token = 0; token < TOKENS; token++)
        now = add_token(draft, now, token, &ill);
    if (ill.is_cut) {
        ADD(draft, now, BATCH, batch, draft_name(draft, "name"), 1, PHASE_DECODE, 1);
        ADD(draft, now, SEQUENCE, sequence, 0, 0, PHASE_DECODE, TOKENS, 1);
        now = add_split(draft, now, ill.returns_to_cpu ? "CUDA0" : "CPU", &ill, TOKENS, 0);
        add_split(draft, now, "CPU", &(struct ailments){.reason = WAIT_LIMIT}, TOKENS, 4990);
    }
    return draft_finish(draft);
}

static struct result *report_on(struct ailments ill)
{
    return report_of(trace_of(ill), &summary_view);
}

static const char *codes_of(const struct result *result)
{
    string_builder codes = {0};
    vector_each (finding, &result->findings)
        append_format(&codes, "%s%s", codes.count ? " " : "", finding->code);
    return built(&codes).bytes;
}

static struct value evidence_of(const struct finding *finding, const char *key)
{
    vector_each (fact, &finding->evidence) {
        if (strcmp(fact->key, key) == 0)
            return fact->value;
    }
    fail("%s has no %s", finding->code, key);
}

static const struct finding *finding_of(const struct result *result, const char *code)
{
    vector_each (finding, &result->findings) {
        if (strcmp(finding->code, code) == 0)
            return finding;
    }
    fail("there is no %s", code);
}

static void test_what_is_nearly_wrong_raises_nothing(void)
{
    const struct ailments healthy[] = {
        {0},
        {.features = ""},
        {.wait = 6},
        {.wait = 6, .samples_waits = true},
        {.sample = 2},
        {.hiccup = 95},
        {.stall = 90},
        {.queued = 8},
        {.throttled = 1},
        {.growth = 100, .growing = 3},
        {.jumps_twice = true},
        {.uncached = 40},
        {.fetched = 40},
        {.starts_on_cpu = true},
        {.mapped = 30000, .read = 94, .disk = 50},
        {.mapped = 30000, .read = 94, .disk = 50, .other_read = 512},
        {.mapped = 30000, .read = 8000, .disk = 10},
        {.mapped = 30000, .read = 94, .disk = 50, .is_released_format = true},
    };
    for (size_t i = 0; i < COUNT_OF(healthy); i++)
        assert_string_equal(codes_of(report_on(healthy[i])), "");
}

static void test_each_bottleneck_comes_alone_with_its_measured_share(void)
{
    const struct {
        const char *code;
        struct ailments ill;
        double share;
    } cases[] = {
        {"slow-build", {.features = "NEON DOTPROD2"}, 1},
        {"cpu-fallback", {.returns_to_cpu = true}, 0.5},
        {"barrier-wait", {.wait = 12}, 0.6},
        /* Worker 0 waits 12 ms of each token. So does worker 1 in the sample, a quarter of them;
         * but at most 2 ms of each of its two waits count for the rest. */
        {"barrier-wait", {.wait = 12, .samples_waits = true}, (12 + (12 + 3 * 4) / 4.0) / 2 / 20},
        {"oversubscribed", {.cpus = 1, .queued = 20, .wait = 12}, 0.6},
        {"oversubscribed", {.queued = 20}, 0.5},
        {"oversubscribed", {.queued = 20, .is_released_format = true}, UNKNOWN},
        {"throttled", {.throttled = 20, .queued = 20, .wait = 10}, 0.5},
        {"cold-load", {.uncached = 90}, 150 / 1000.0},
        {"cold-load", {.fetched = 90}, 150 / 1000.0},
        {"cold-load", {.uncached = 90, .is_released_format = true}, UNKNOWN},
        {"paging", {.mapped = 30000, .read = 30000, .disk = 50}, 50 / 850.0},
        {"paging", {.read = 90000, .disk = 50, .is_released_format = true}, UNKNOWN},
        {"graph-rebuilds", {.build = 5}, 0.2},
        {"slow-sampler", {.sample = 5}, 0.2},
        {"memory-growth", {.growth = 2, .growing = TOKENS}, UNKNOWN},
        {"latency-spike", {.stall = 220}, 220 / 1000.0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct result *result = report_on(cases[i].ill);
        assert_string_equal(codes_of(result), cases[i].code);
        struct value share = evidence_of(result->findings.items, "share");
        double found = share.type == VALUE_NULL ? UNKNOWN : share.real;
        assert_float_equal(found, cases[i].share, 1e-6);
    }
}

static void test_a_pass_that_never_ended_is_no_part_of_a_findings_time(void)
{
    struct result *slow = report_on((struct ailments){.features = "NEON", .is_cut = true});
    assert_int_equal(evidence_of(finding_of(slow, "slow-build"), "time_ns").u, TOKENS * 20 * MS);
    struct result *split = report_on((struct ailments){.returns_to_cpu = true, .is_cut = true});
    assert_int_equal(evidence_of(finding_of(split, "cpu-fallback"), "time_ns").u, TOKENS * 10 * MS);
}

static void test_no_finding_hides_another_cause(void)
{
    const struct {
        const char *codes;
        struct ailments ill;
    } cases[] = {
        {"paging latency-spike", {.mapped = 30000, .read = 30000, .disk = 50, .stall = 220}},
        {"paging barrier-wait", {.mapped = 30000, .read = 30000, .disk = 50, .wait = 12}},
        {"throttled oversubscribed", {.throttled = 4, .queued = 24}},
        {"throttled barrier-wait", {.throttled = 4, .queued = 4, .wait = 16}},
        {"memory-growth latency-spike", {.growth = 2, .growing = TOKENS, .stall = 60000}},
        {"oversubscribed latency-spike", {.queued = 20, .stall = 220}},
        {"slow-build slow-sampler latency-spike",
         {.features = "NEON", .sample = 5, .held = 60000, .reason = OFF_CPU_STOPPED}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(codes_of(report_on(cases[i].ill)), cases[i].codes);
    struct result *result =
        report_on((struct ailments){.stall = 220, .held = 10000, .reason = OFF_CPU_STOPPED});
    assert_text(evidence_of(result->findings.items, "other_spikes").text,
                "token 30 (240 ms) by the program, between its calls");
}

static void test_many_short_waits_are_a_cause_beside_a_far_longer_one(void)
{
    struct result *result =
        report_on((struct ailments){.preempted = 200, .held = 60000, .reason = OFF_CPU_QUEUED});
    assert_text(evidence_of(result->findings.items, "cause").text, "waiting for a CPU");
    assert_int_equal(evidence_of(result->findings.items, "other_spikes").type, VALUE_NULL);
    result =
        report_on((struct ailments){.preempted = 200, .held = 60000, .reason = OFF_CPU_STOPPED});
    assert_text(evidence_of(result->findings.items, "other_spikes").text,
                "token 33 (230 ms) by waiting for a CPU");
}

static void test_a_long_time_off_the_cpu_is_no_operations(void)
{
    const struct {
        unsigned reason;
        const char *cause;
        const char *fact;
    } cases[] = {
        {OFF_CPU_STOPPED, "the process being stopped", "stopped_ns"},
        {OFF_CPU_RECORDER, "waiting for Sonde", "recorder_wait_ns"},
        {OFF_CPU_QUEUED, "waiting for a CPU", "off_cpu_ns"},
        {OFF_CPU_BLOCKED, "time off the CPU (stopped, frozen or blocked)", "off_cpu_ns"},
        {WAIT_AT_BARRIER, "waiting for another worker"},
        {WAIT_LIMIT, "MUL_MAT in layer 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct result *result =
            report_on((struct ailments){.held = 10000, .reason = cases[i].reason});
        const struct finding *spike = &result->findings.items[result->findings.count - 1];
        assert_text(evidence_of(spike, "cause").text, cases[i].cause);
        if (!cases[i].fact)
            continue;
        assert_string_equal(codes_of(result), "latency-spike");
        assert_int_equal(result_get(result, cases[i].fact).u, 10000 * MS);
        assert_int_equal(cell_of(result, "ops", NULL, "total_ns").u, TOKENS * 20 * MS);
        assert_float_equal(result_get(result, "op_coverage").real, 1, 1e-9);
        struct text trace = trace_of((struct ailments){.held = 10000, .reason = cases[i].reason});
        struct value gain = cell_of(report_of(trace, &causal_view), "causal", "MUL_MAT", "gain");
        assert_float_equal(gain.real, 0.2F * 800 / 11000, 1e-6);
        struct value timed =
            cell_of(report_of(trace, &threads_view), "workers", NULL, "timed_share");
        assert_float_equal(timed.real, 1 - 1.0F / (2 * TOKENS), 1e-6);
    }
}

static void test_a_stop_is_known_though_the_recorder_takes_a_sample_before_it_tells(void)
{
    struct result *result = report_on(
        (struct ailments){.held = 10000, .reason = OFF_CPU_STOPPED, .stops_recorder = true});
    assert_int_equal(result_get(result, "stopped_ns").u, 10000 * MS);
}

RUN_TESTS(TEST(test_what_is_nearly_wrong_raises_nothing),
          TEST(test_each_bottleneck_comes_alone_with_its_measured_share),
          TEST(test_a_pass_that_never_ended_is_no_part_of_a_findings_time),
          TEST(test_no_finding_hides_another_cause),
          TEST(test_many_short_waits_are_a_cause_beside_a_far_longer_one),
          TEST(test_a_long_time_off_the_cpu_is_no_operations),
          TEST(test_a_stop_is_known_though_the_recorder_takes_a_sample_before_it_tells))
