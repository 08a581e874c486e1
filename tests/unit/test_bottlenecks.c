/* Each bottleneck on a constructed trace, on both sides of its threshold. */
#include "support.h"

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
    uint64_t stall;  /* before token 30 */
    int64_t cpus;
    int64_t queued; /* for each token */
    int64_t throttled;
    int64_t growth; /* MB, for each of the first `growing` tokens */
    int64_t growing;
    int64_t uncached; /* percent */
    uint64_t fetched; /* percent, of a file whose cached part is not known */
    uint64_t paged;   /* MB, in token 7 */
    bool starts_on_cpu;
    bool returns_to_cpu;
};

static void add_split(struct draft *draft, uint64_t now, const char *backend, uint64_t ms,
                      uint64_t wait)
{
    ADD(draft, now, SPLIT, split, draft_name(draft, backend), 1, 500, 0);
    if (strcmp(backend, "CPU") == 0) {
        struct node_event node = {text_of("node"), text_of("MUL_MAT"), 0,
                                  .backend = text_of("CPU")};
        draft_add(draft, now, EVENT_NODE_BEGIN, draft_define(draft, EVENT_NODE, &node), NULL);
        draft_add(draft, now + ms * MS, EVENT_END, 0, NULL);
        for (uint64_t worker = 0; worker < 2; worker++)
            ADD(draft, now + ms * MS, WORK, work, 0, worker, 2, 0, MS,
                {&(int64_t){(int64_t)wait}, 1});
    }
    draft_add(draft, now + ms * MS, EVENT_END, 0, NULL);
}

static uint64_t add_token(struct draft *draft, uint64_t now, int64_t token,
                          const struct ailments *ill)
{
    uint32_t name = draft_name(draft, "name");
    ADD(draft, now, SYSTEM, system, 0, 900L * MB,
        (100 + MIN(token, ill->growing) * ill->growth) * MB, 0, 0, 0, token * 40 * MB,
        token * ill->queued * MB, ill->cpus ? ill->cpus : 2, ill->throttled ? 1500 : UNKNOWN,
        ill->throttled ? token * ill->throttled * MB : UNKNOWN);
    now += token == 30 ? ill->stall * MS : 0;
    ADD(draft, now, BATCH, batch, name, 1, PHASE_DECODE, 1);
    ADD(draft, now, SEQUENCE, sequence, 0, 0, PHASE_DECODE, token, 1);
    if (ill->build) {
        ADD(draft, now, STAGE, stage, name, STAGE_BUILD);
        draft_add(draft, now += ill->build * MS, EVENT_END, 0, NULL);
    }
    bool has_gpu = ill->starts_on_cpu || ill->returns_to_cpu;
    add_split(draft, now, ill->returns_to_cpu ? "CUDA0" : "CPU", 10, ill->wait / 2);
    add_split(draft, now + 10 * MS, has_gpu && !ill->returns_to_cpu ? "CUDA0" : "CPU", 10,
              ill->wait / 2);
    bool pages = ill->paged && token == 7;
    now += (pages ? 70 : 20) * MS;
    ADD(draft, now, USAGE, usage, 0, .major_faults = pages ? 9 : 0,
        .disk_read = pages ? ill->paged * MB : 0);
    ADD(draft, now, BATCH_END, batch_end, 0, 0);
    if (pages)
        ADD(draft, now, PAGED_IN, paged_in, draft_name(draft, "output.weight"), ill->paged * MB);
    ADD(draft, now, STEP, step, name, 1, 0, STEP_SAMPLE, UNKNOWN);
    ADD(draft, now += ill->sample * MS, TOKEN, token, 0, 1);
    draft_add(draft, now, EVENT_STEP_END, 0, NULL);
    return now;
}

static struct result *report_on(struct ailments ill)
{
    struct draft *draft = draft_new();
    draft_define(draft, EVENT_LIBRARY,
                 &(struct library_event){text_of("ggml"), text_of(""),
                                         text_of(ill.features ? ill.features : "NEON DOTPROD"),
                                         text_of("DOTPROD")});
    ADD(draft, 0, STAGE, stage, draft_name(draft, "load"), STAGE_LOAD);
    ADD(draft, 0, MODEL_FILE, model_file, draft_name(draft, "model.gguf"), 1000,
        ill.fetched ? UNKNOWN : 100, 100 - ill.uncached);
    ADD(draft, 0, USAGE, usage, 0, .disk_read = 10 * ill.fetched);
    uint64_t now = 200 * MS;
    draft_add(draft, now, EVENT_END, 0, NULL);
    for (int64_t token = 0; token < TOKENS; token++)
        now = add_token(draft, now, token, &ill);
    return report_of(draft_finish(draft), &summary_view);
}

static void test_what_is_nearly_wrong_raises_nothing(void)
{
    const struct ailments healthy[] = {
        {0},
        {.features = ""},
        {.wait = 6},
        {.sample = 2},
        {.stall = 90},
        {.queued = 10},
        {.throttled = 1},
        {.growth = 100, .growing = 3},
        {.uncached = 40},
        {.fetched = 40},
        {.starts_on_cpu = true},
    };
    for (size_t i = 0; i < COUNT_OF(healthy); i++) {
        struct result *result = report_on(healthy[i]);
        assert_string_equal(result->findings.count ? result->findings.items->code : "", "");
    }
}

static void test_each_bottleneck_comes_alone_with_its_share(void)
{
    const struct {
        const char *code;
        struct ailments ill;
        double share;
    } cases[] = {
        {"slow-build", {.features = "NEON DOTPROD2"}, 1},
        {"cpu-fallback", {.returns_to_cpu = true}, 0.5},
        {"barrier-wait", {.wait = 12}, 0.6},
        {"oversubscribed", {.cpus = 1, .wait = 12}, 0.6},
        {"oversubscribed", {.queued = 40}, 0.5},
        {"throttled", {.throttled = 20, .queued = 40, .wait = 12}, 39 * 10 / 800.0},
        {"cold-load", {.uncached = 90}, 200 / 1000.0},
        {"cold-load", {.fetched = 90}, 200 / 1000.0},
        {"paging", {.paged = 30}, 50 / 850.0},
        {"graph-rebuilds", {.build = 5}, 0.2},
        {"slow-sampler", {.sample = 5}, 0.2},
        {"memory-growth", {.growth = 2, .growing = TOKENS}, 39 / 40.0},
        {"latency-spike", {.stall = 220}, 220 / 1000.0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct result *result = report_on(cases[i].ill);
        assert_string_equal(result->findings.count ? result->findings.items->code : "",
                            cases[i].code);
        assert_int_equal(result->findings.count, 1);
        const struct fact *share = &result->findings.items->evidence.items[1];
        assert_string_equal(share->key, "share");
        assert_float_equal(share->value.real, cases[i].share, 1e-6);
    }
}

RUN_TESTS(TEST(test_what_is_nearly_wrong_raises_nothing),
          TEST(test_each_bottleneck_comes_alone_with_its_share))
