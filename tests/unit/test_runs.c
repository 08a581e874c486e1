/* Blocks that are unpacked on other threads, and spans that are taken a run at a time, give what
 * one thread gives event by event. ThreadSanitizer runs this too. */
#include "support.h"

#include <sched.h>

#include "tool/model/trace.h"

enum {
    NAMES = 5,
    /* Enough for blocks that are worth a thread. */
    EVENTS = 250000
};

struct tally {
    uint64_t by_name[NAMES][4]; /* finished, duration, self time, unfinished */
    uint64_t mixed;             /* a sum of their hashes */
    uint64_t events;
    uint64_t too_deep;
    uint64_t damaged_bytes;
};

struct watcher {
    struct tally tally;
    const struct trace *trace;
    uint64_t in_runs;
};

static void count_span(struct watcher *watcher, uint32_t name, uint64_t duration, uint64_t self,
                       bool finished)
{
    uint64_t *sums = watcher->tally.by_name[trace_name(watcher->trace, name).bytes[0] % NAMES];
    sums[finished ? 0 : 3]++;
    sums[1] += duration;
    sums[2] += self;
    watcher->tally.mixed += hash_bytes((uint64_t[]){name, duration, self}, 3 * sizeof self);
}

static void on_span(void *state, const struct track *track, const struct span *span)
{
    count_span(state, span->subject, span->duration, span->duration - span->children,
               span->finished);
}

static void on_closed_spans(void *state, const struct track *track,
                            const struct closed_spans *groups, size_t count)
{
    for (const struct closed_spans *group = groups; group < groups + count; group++) {
        ((struct watcher *)state)->in_runs += group->count;
        for (uint32_t i = 0; i < group->count; i++)
            count_span(state, track_name(track, group->id), group->duration, group->self, true);
    }
}

static struct watcher read_with(const char *path, bool takes_runs)
{
    struct trace *trace = trace_new(path);
    struct watcher watcher = {.trace = trace};
    trace_observe(trace, (struct observer){&watcher, .on_span = on_span,
                                           .on_closed_spans = takes_runs ? on_closed_spans : NULL});
    trace_read(trace);
    watcher.tally.events = trace->events;
    watcher.tally.too_deep = trace->too_deep;
    watcher.tally.damaged_bytes = trace->file.damaged_bytes;
    return watcher;
}

static struct watcher assert_same_both_ways(struct text bytes)
{
    const char *path = file_of(bytes);
    cpu_set_t all;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    struct watcher slow = read_with(path, false);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    struct watcher fast = read_with(path, true);
    assert_memory_equal(&fast.tally, &slow.tally, sizeof slow.tally);
    return fast;
}

static uint32_t draw(uint64_t *state, uint32_t limit)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(*state >> 33) % limit;
}

/* Three threads in turns. Now and then time leaps or runs back, and other events come between. */
static struct text random_spans(uint64_t seed, uint32_t percent_begins)
{
    struct draft *draft = draft_new();
    for (int i = 0; i < NAMES; i++)
        draft_name(draft, format("%c", 'a' + i));
    uint64_t time = 1000000;
    for (int i = 0; i < EVENTS; i++) {
        uint32_t name = 1 + draw(&seed, NAMES + 1);
        uint32_t rare = draw(&seed, 2000);
        time += rare == 0 ? 1ULL << 32 : draw(&seed, i % 50000 < 25000 ? 3 : 300);
        if (rare < 5) {
            time -= rare == 1 ? 100000 : 0;
            draft->origin.thread = 1 + draw(&seed, 3);
            writer_select(draft->writer, &draft->origin, time);
        } else if (rare < 15) {
            ADD(draft, time, COUNTER, counter, name, 1);
        } else if (rare < 20) {
            draft_add(draft, time, EVENT_NEXT, name, NULL);
        } else if (rare < 100) {
            ADD(draft, time, BEGIN, begin, name, {(sonde_arg[]){sonde_int("i", i)}, 1});
        } else {
            bool begins = draw(&seed, 100) < percent_begins;
            draft_add(draft, time, begins ? EVENT_BEGIN : EVENT_END, begins ? name : 0, NULL);
        }
    }
    return draft_finish(draft);
}

static void test_runs_of_any_shape_give_the_same_spans(void)
{
    for (uint32_t percent = 40; percent <= 52; percent += 4)
        assert_in_range(assert_same_both_ways(random_spans(percent, percent)).in_runs, EVENTS / 4,
                        EVENTS / 2);
}

static void test_the_limit_on_depth_holds_within_runs(void)
{
    assert_true(assert_same_both_ways(random_spans(1, 95)).tally.too_deep > 0);
}

static void test_damage_and_cuts_cost_the_same_blocks(void)
{
    struct text whole = random_spans(2, 46);
    uint64_t seed = 3;
    for (int i = 0; i < 6; i++) {
        struct text copy = text_copy(whole);
        copy.size -= draw(&seed, (uint32_t)whole.size / 8);
        ((char *)copy.bytes)[whole.size / 2 + draw(&seed, (uint32_t)whole.size / 4)] ^= 1;
        assert_true(assert_same_both_ways(copy).tally.damaged_bytes > 0);
    }
}

static void give_up_late(void *trace)
{
    if (((struct trace *)trace)->events > EVENTS * 3 / 4)
        fail("enough");
}

static void read_until_failure(void *path)
{
    struct trace *trace = trace_new(path);
    trace_observe(trace, (struct observer){trace, .on_block = give_up_late});
    trace_read(trace);
}

/* The sanitizers would see a helper that outlived the job's memory. */
static void test_an_observer_may_fail_while_helpers_are_at_work(void)
{
    const char *path = file_of(random_spans(4, 46));
    for (int i = 0; i < 10; i++) {
        struct failure failure;
        assert_false(job_run(read_until_failure, (void *)path, &failure));
        assert_string_equal(failure.message, "enough");
    }
}

RUN_TESTS(TEST(test_runs_of_any_shape_give_the_same_spans),
          TEST(test_the_limit_on_depth_holds_within_runs),
          TEST(test_damage_and_cuts_cost_the_same_blocks),
          TEST(test_an_observer_may_fail_while_helpers_are_at_work))
