/* What an import is made of: its sorter, its scanner, and the jobs that feed each other. */
#include "support.h"

#include "tool/base/producer.h"
#include "tool/trace/import/scanner.h"
#include "tool/trace/import/sorter.h"

static uint64_t draw(uint64_t *state)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return *state >> 33;
}

static struct sort_key by_thread_and_start(const struct item *item)
{
    return (struct sort_key){item->thread, key_of_time(item->start)};
}

static int by_name(const struct item *a, const struct item *b)
{
    return ORDER(a->name, b->name);
}

static int as_expected(const void *first, const void *second)
{
    const struct item *a = first;
    const struct item *b = second;
    int orders[] = {ORDER(a->thread, b->thread), ORDER(a->start, b->start), by_name(a, b),
                    ORDER(a->serial, b->serial)};
    return first_order(orders, COUNT_OF(orders));
}

static void assert_sorts(size_t count, size_t memory)
{
    uint64_t seed = count;
    char bytes[2 * EVENT_MAX_PAYLOAD];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)draw(&seed);
    struct sorter *sorter = sorter_new((struct sort_order){by_thread_and_start, by_name}, memory);
    VECTOR(struct item) all = {0};
    for (uint32_t i = 0; i < count; i++) {
        struct item item = {(uint16_t)(i % 100 ? draw(&seed) % 12 : EVENT_MAX_PAYLOAD),
                            .serial = i};
        item.thread = (uint16_t)(draw(&seed) % 3);
        item.name = (uint32_t)(draw(&seed) % 2);
        item.start = (int64_t)(draw(&seed) % 200) - 100;
        item.end = i % 7 ? item.start : NEVER;
        item.correlation = seed >> i % 64;
        *vector_push(&all) = item;
        sorter_add(sorter, &item, bytes + i % EVENT_MAX_PAYLOAD);
    }
    vector_sort(&all, as_expected);
    for (int reading = 0; reading < 2; reading++) {
        sorter_rewind(sorter);
        vector_each (expected, &all) {
            const struct item *item = sorter_next(sorter);
            assert_non_null(item);
            assert_memory_equal(item, expected, sizeof *item);
            assert_memory_equal(sorted_payload(item), bytes + item->serial % EVENT_MAX_PAYLOAD,
                                item->payload_size);
        }
        assert_null(sorter_next(sorter));
    }
    sorter_clear(sorter);
}

static void test_items_come_out_as_qsort_has_them_in_any_memory(void)
{
    for (size_t count = 0; count < 70; count++)
        assert_sorts(count, SORTER_MEMORY);
    assert_sorts(300, 1);
    assert_sorts(5000, 10000);
    assert_sorts(20000, 600000);
    assert_sorts(5000, SORTER_MEMORY);
}

struct pieces {
    struct text rest;
    size_t size;
    char *copy;
};

/* Each piece takes the place of the last, as in a file's buffer. */
static struct text next_piece(void *state)
{
    struct pieces *pieces = state;
    size_t size = MIN(pieces->size, pieces->rest.size);
    release(pieces->copy);
    pieces->copy = memcpy(allocate(size, 1), pieces->rest.bytes, size);
    pieces->rest = text_after(pieces->rest, size);
    return (struct text){pieces->copy, size};
}

static void test_keys_and_numbers_are_the_same_wherever_the_input_breaks(void)
{
    static const char *const numbers[] = {"0",
                                          "-0",
                                          "-12.5",
                                          "7.",
                                          "1e3",
                                          "0.1",
                                          "1695835542532491.123",
                                          "0.30000000000000004",
                                          "9223372036854775807",
                                          "9223372036854775808",
                                          "123456789012345678901"};
    string_builder json = {0};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        append_format(&json, "\"é plain key %zu\" : %s, \"\\t\":\"%s\",", i, numbers[i],
                      numbers[i]);
    append(&json, text_of("}"));
    for (size_t size = 1; size <= json.count; size++) {
        struct scanner scanner = {{next_piece, &(struct pieces){built(&json), size}}, "test"};
        size_t members = 0;
        scanner_members (&scanner) {
            size_t i = members / 2;
            scanner_peek(&scanner);
            assert_text(scanner.key, members++ % 2 ? "\t" : format("é plain key %zu", i));
            long double number = number_value(scanner_number(&scanner));
            long double expected = strtold(numbers[i], NULL);
            assert_true(number == expected && !signbit(number) == !signbit(expected));
            assert_text(scanner.value.text, numbers[i]);
        }
        assert_int_equal(members, 2 * COUNT_OF(numbers));
    }
}

enum {
    /* Of a kilobyte each: more than the batches between two jobs hold. */
    PIECES = 30000
};

struct exchange {
    size_t fails_after; /* the producer */
    size_t wanted;      /* by the consumer, which then fails */
    size_t got;
};

static void count_up(struct producer *producer, void *context)
{
    const struct exchange *exchange = context;
    for (size_t piece[128] = {0}; piece[0] < PIECES; piece[0]++) {
        if (piece[0] == exchange->fails_after)
            fail("the producer failed");
        append(producer_batch(producer), (struct text){(char *)piece, sizeof piece});
        producer_may_send(producer);
    }
}

static void consume(void *context)
{
    struct exchange *exchange = context;
    struct producer *producer = producer_start(count_up, exchange);
    for (struct text batch; (batch = producer_next(producer)).size > 0;) {
        for (; batch.size > 0; batch = text_after(batch, 128 * sizeof(size_t))) {
            if (exchange->got == exchange->wanted)
                fail("the consumer failed");
            if (memcmp(batch.bytes, &exchange->got, sizeof exchange->got) != 0)
                fail("a piece is out of order");
            exchange->got++;
        }
    }
}

static void test_either_of_two_jobs_may_fail(void)
{
    struct failure failure;
    struct exchange exchange = {SIZE_MAX, SIZE_MAX};
    assert_true(job_run(consume, &exchange, &failure));
    assert_int_equal(exchange.got, PIECES);
    for (size_t at = 0; at < PIECES; at += PIECES / 3 - 1) {
        assert_false(job_run(consume, &(struct exchange){at, SIZE_MAX}, &failure));
        assert_string_equal(failure.message, "the producer failed");
        assert_false(job_run(consume, &(struct exchange){SIZE_MAX, at}, &failure));
        assert_string_equal(failure.message, "the consumer failed");
    }
}

RUN_TESTS(TEST(test_items_come_out_as_qsort_has_them_in_any_memory),
          TEST(test_keys_and_numbers_are_the_same_wherever_the_input_breaks),
          TEST(test_either_of_two_jobs_may_fail))
