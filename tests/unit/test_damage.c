/* A trace that is cut or changed at any byte gives all that can be read, and says so. */
#include "support.h"

enum {
    SPANS = 300,
    SPAN_NS = 10
};

struct reading {
    struct text bytes;
    bool complete;
    bool warns;
    uint64_t spans;
    uint64_t total_ns;
};

static struct text whole_trace(void)
{
    struct draft *draft = draft_new();
    uint32_t name = draft_name(draft, "work");
    for (uint64_t i = 0; i < SPANS; i++) {
        draft_add(draft, i * 100, EVENT_BEGIN, name, NULL);
        draft_add(draft, i * 100 + SPAN_NS, EVENT_END, 0, NULL);
    }
    return draft_finish(draft);
}

static void read_once(void *context)
{
    struct reading *reading = context;
    struct result *result = report_of(reading->bytes, &spans_view);
    reading->complete = result_get(result, "complete").u;
    reading->warns = result_has(result, SEVERITY_WARNING);
    reading->spans = cell_of(result, "spans", NULL, "count").u;
    reading->total_ns = cell_of(result, "spans", NULL, "total_ns").u;
}

static struct reading read_trace(struct text bytes)
{
    struct reading reading = {bytes};
    struct failure failure;
    assert_true(job_run(read_once, &reading, &failure));
    assert_int_equal(reading.total_ns, reading.spans * SPAN_NS);
    return reading;
}

/* Walks the blocks that end before `size`, as the specification lays them out. */
static uint64_t ends_before(struct text trace, size_t size)
{
    uint64_t ends = 0;
    for (size_t at = sizeof(struct file_header); at + sizeof(struct block_header) <= size;) {
        struct block_header header;
        memcpy(&header, trace.bytes + at, sizeof header);
        const char *tags = trace.bytes + at + sizeof header;
        at += sizeof header + header.size[0] + header.size[1] + header.size[2];
        for (size_t i = 0; at <= size && i < header.size[COLUMN_TAGS]; i += 4)
            ends += tags[i] == EVENT_END;
    }
    return ends;
}

static void test_a_whole_trace_is_complete(void)
{
    struct reading reading = read_trace(whole_trace());
    assert_true(reading.complete && !reading.warns);
    assert_int_equal(reading.spans, SPANS);
}

static void test_a_cut_at_any_byte_keeps_every_block_before_it(void)
{
    struct text trace = whole_trace();
    for (size_t size = 1; size < trace.size; size++) {
        struct reading reading = read_trace((struct text){trace.bytes, size});
        assert_true(reading.warns && !reading.complete);
        assert_int_equal(reading.spans, ends_before(trace, size));
    }
}

static void test_a_change_of_any_byte_costs_one_block(void)
{
    enum {
        SPANS_IN_LARGEST_BLOCK = 2 * SPANS / 8 / 2
    };
    struct text trace = whole_trace();
    char *bytes = (char *)trace.bytes;
    for (size_t at = sizeof(struct file_header); at < trace.size; at++) {
        bytes[at] ^= 0x10;
        struct reading reading = read_trace(trace);
        bytes[at] ^= 0x10;
        assert_true(reading.warns && !reading.complete);
        assert_in_range(reading.spans, SPANS - SPANS_IN_LARGEST_BLOCK - 1, SPANS);
    }
}

RUN_TESTS(TEST(test_a_whole_trace_is_complete),
          TEST(test_a_cut_at_any_byte_keeps_every_block_before_it),
          TEST(test_a_change_of_any_byte_costs_one_block))
