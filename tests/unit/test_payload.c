/* Fields to bytes and back. */
#include "support.h"

#include "core/format/payload.h"

static uint8_t bytes[EVENT_MAX_PAYLOAD];
static struct list_space space;

static struct encoder encode(enum event_kind kind, const void *fields, bool omit_content)
{
    struct encoder encoder = {.out = bytes, .capacity = sizeof bytes, .omit_content = omit_content};
    payload_encode(&encoder, kind, fields);
    return encoder;
}

static union event_fields decode(enum event_kind kind, size_t size)
{
    union event_fields fields;
    assert_true(payload_decode(kind, (struct text){(char *)bytes, size}, &fields, &space));
    return fields;
}

static void test_bytes_are_those_of_the_specification(void)
{
    struct sequence_event event = {-2, 300, UNKNOWN, 1, {(int64_t[]){1, -1}, 2}, 4, 7};
    static const uint8_t expected[] = {3, 0xAC, 0x02, 0, 1, 2, 2, 1, 5, 7};
    assert_int_equal(encode(EVENT_SEQUENCE, &event, false).size, sizeof expected);
    assert_memory_equal(bytes, expected, sizeof expected);
}

static void test_extreme_numbers_survive(void)
{
    int64_t items[] = {INT64_MIN, INT64_MAX, 0};
    struct sequence_event event = {INT64_MIN, UINT64_MAX, INT64_MAX - 1, 0, {items, 3}};
    struct sequence_event back =
        decode(EVENT_SEQUENCE, encode(EVENT_SEQUENCE, &event, false).size).sequence;
    assert_memory_equal(&back, &event, offsetof(struct sequence_event, tokens));
    assert_int_equal(back.tokens.count, 3);
    assert_memory_equal(back.tokens.items, items, sizeof items);
}

static void test_missing_fields_are_empty_and_extra_bytes_ignored(void)
{
    bytes[0] = 7;
    struct exit_event short_one = decode(EVENT_EXIT, 1).exit;
    assert_int_equal(short_one.status, 6);
    assert_int_equal(short_one.signal, UNKNOWN);

    memcpy(bytes, "\x01\x02\xFF\xFF\xFF", 6);
    assert_int_equal(decode(EVENT_EXIT, 5).exit.signal, 1);
}

static void test_lengths_past_the_end_are_refused(void)
{
    union event_fields fields;
    assert_false(payload_decode(EVENT_NAME, text_of("\x05xy"), &fields, &space));
    assert_false(payload_decode(EVENT_TOKENIZED, text_of("\x01x\x7F\x01"), &fields, &space));
    assert_false(payload_decode(EVENT_BEGIN, text_of("\x02\x01n\x01\x02"), &fields, &space));
    assert_false(payload_decode(EVENT_SPLIT, text_of("\x80"), &fields, &space));
}

static void test_content_can_be_left_out(void)
{
    struct decoded_event event = {4, 2, {(int64_t[]){99}, 1}, text_of("secret")};
    struct decoded_event back =
        decode(EVENT_DECODED, encode(EVENT_DECODED, &event, true).size).decoded;
    assert_int_equal(back.sequence, 2);
    assert_int_equal(back.id.count + back.text.size, 0);
}

static void test_long_text_is_cut_between_characters(void)
{
    string_builder text = {0};
    for (int i = 0; i < 1000; i++)
        append(&text, text_of("世"));
    struct encoder encoder = encode(EVENT_NAME, &(struct name_event){built(&text)}, false);
    assert_true(encoder.cut);
    assert_int_equal(decode(EVENT_NAME, encoder.size).name.text.size, EVENT_MAX_TEXT / 3 * 3);
}

static void test_the_most_arguments_fit_one_event(void)
{
    char *long_text = memset(allocate(5000, 1), 'x', 4999);
    sonde_arg args[EVENT_MAX_ARGS + 1];
    for (size_t i = 0; i < COUNT_OF(args); i++)
        args[i] = sonde_text(long_text, long_text);
    struct encoder encoder = encode(EVENT_BEGIN, &(struct args){args, COUNT_OF(args)}, false);
    assert_true(encoder.cut && encoder.size <= EVENT_MAX_PAYLOAD);
    assert_int_equal(decode(EVENT_BEGIN, encoder.size).begin.args.count, EVENT_MAX_ARGS);
}

RUN_TESTS(TEST(test_bytes_are_those_of_the_specification), TEST(test_extreme_numbers_survive),
          TEST(test_missing_fields_are_empty_and_extra_bytes_ignored),
          TEST(test_lengths_past_the_end_are_refused), TEST(test_content_can_be_left_out),
          TEST(test_long_text_is_cut_between_characters),
          TEST(test_the_most_arguments_fit_one_event))
