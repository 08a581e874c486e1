/* Every view reads well-formed events that make no sense, in any order and with any numbers. */
#include "core/format/payload.h"
#include "support.h"

enum {
    TRACES = 50,
    EVENTS = 400
};

static uint64_t state;

static uint64_t random_below(uint64_t limit)
{
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % limit;
}

static int64_t random_number(void)
{
    static const int64_t extremes[] = {-1, INT64_MAX - 1, INT64_MIN, 1000000000, 1LL << 32, 4097};
    return random_below(4) ? (int64_t)random_below(4) : extremes[random_below(COUNT_OF(extremes))];
}

static void fill(enum event_kind kind, union event_fields *fields)
{
    static const char *const words[] = {"",     "CPU",       "CUDA0",  "MUL_MAT",
                                        "AVX2", "/dev/null", "\xff %s"};
    static int64_t items[8];
    memset(fields, 0, sizeof *fields);
    char *value = (char *)fields;
    for (const struct field_schema *field = event_schemas[kind].fields; field->name[0]; field++) {
        items[random_below(COUNT_OF(items))] = random_number();
        if (field->type == FIELD_TEXT)
            *(struct text *)value = text_of(words[random_below(COUNT_OF(words))]);
        else if (field->type == FIELD_LIST)
            *(struct list *)value = (struct list){items, random_below(COUNT_OF(items))};
        else if (field->type < FIELD_REAL)
            *(int64_t *)value = random_number();
        value += field_size(field->type);
    }
}

static void read_nonsense(void *unused)
{
    struct draft *draft = draft_new();
    for (uint64_t now = 0, count = 0; count < EVENTS; now += random_below(3) * 100000000) {
        enum event_kind kind =
            (enum event_kind)(EVENT_RECORDING + random_below(EVENT_KIND_LIMIT - EVENT_RECORDING));
        union event_fields fields;
        if (!event_schemas[kind].name)
            continue;
        fill(kind, &fields);
        if (event_schemas[kind].role == ROLE_DEFINES)
            draft_define(draft, kind, &fields);
        else
            draft_add(draft, now, kind, (uint32_t)random_below(draft->last_id + 1), &fields);
        count++;
    }
    struct text trace = draft_finish(draft);
    for (const struct view *const *view = views; *view; view++)
        assert_true(result_get(report_of(trace, *view), "complete").u);
    assert_true(result_get(report_of(trace, &check_view), "complete").u);
}

static void test_no_view_fails_on_nonsense(void)
{
    for (uint64_t seed = 0; seed < TRACES; seed++) {
        struct failure failure = {""};
        state = seed;
        job_run(read_nonsense, NULL, &failure);
        assert_string_equal(failure.message, "");
    }
}

/* An event as bytes: its kind, its time and its fields. */
static void write_down(string_builder *log, enum event_kind kind, uint64_t time, const void *fields)
{
    uint8_t payload[EVENT_MAX_PAYLOAD];
    struct encoder encoder = {payload, sizeof payload};
    payload_encode(&encoder, kind, fields);
    append_format(log, "%d at %llu:", kind, (unsigned long long)time);
    append(log, (struct text){(char *)payload, encoder.size});
}

static void on_event(void *log, const struct track *track, const struct event *event)
{
    write_down(log, event->kind, track->now, event->fields);
}

static void test_any_events_come_back_as_they_were_written(void)
{
    struct draft *draft = draft_new();
    string_builder written = {0};
    string_builder read = {0};
    for (uint64_t now = state = 0, count = 0; count < 50000; count++) {
        enum event_kind kind =
            (enum event_kind)(EVENT_BEGIN + random_below(EVENT_KIND_LIMIT - EVENT_BEGIN));
        union event_fields fields;
        if (!event_schemas[kind].name)
            continue;
        fill(kind, &fields);
        now += random_below(1ULL << random_below(31));
        draft_add(draft, now, kind, 0, &fields);
        write_down(&written, kind, now, &fields);
    }
    struct trace *trace = trace_new(file_of(draft_finish(draft)));
    trace_observe(trace, (struct observer){&read, .on_event = on_event});
    trace_read(trace);
    assert_int_equal(read.count, written.count);
    assert_memory_equal(read.items, written.items, written.count);
}

RUN_TESTS(TEST(test_no_view_fails_on_nonsense),
          TEST(test_any_events_come_back_as_they_were_written))
