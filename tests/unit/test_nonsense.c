/* Every view reads well-formed events that make no sense, in any order and with any numbers. */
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
    for (const struct field_schema *field = event_schemas[kind].fields; field->name; field++) {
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

RUN_TESTS(TEST(test_no_view_fails_on_nonsense))
