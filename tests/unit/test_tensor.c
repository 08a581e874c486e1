/* The vector paths, merging, and the top values. test_tensor_stats.py compares with numpy. */
#include "support.h"

#include <math.h>
#include <stdlib.h>

#include "core/tensor/sketch.h"
#include "core/tensor/top.h"
#include "core/tensor/value.h"
#include "tensor_checks.h"

enum {
    ROW_LENGTH = 1000
};

/* Not a job, because skip() does not return. */
static void check_path(void **name)
{
    for (size_t i = 0; tensor_paths[i]; i++) {
        if (strcmp(tensor_paths[i]->name, *name) == 0 && tensor_path_can_run(tensor_paths[i])) {
            assert_true(path_agrees_with_scalar(tensor_paths[i]));
            return;
        }
    }
    print_message("this CPU cannot run %s\n", (const char *)*name);
    skip();
}

#define PATH_TEST(name)                                                            \
    {                                                                              \
        "test_" name "_agrees_with_scalar", check_path, NULL, NULL, (void *)(name) \
    }

static void test_the_programs_float_mode_is_ignored_and_kept(void)
{
    assert_true(float_mode_is_ignored_and_kept());
}

static void test_shares_merge_into_the_whole(void)
{
    float values[ROW_LENGTH + 3] = {NAN, -INFINITY, INFINITY};
    for (int i = 0; i < ROW_LENGTH; i++)
        values[3 + i] = (float)i;
    const double count = ROW_LENGTH;
    sonde_tensor_stats expected = {.count = COUNT_OF(values),
                                   .max = count - 1,
                                   .mean = (count - 1) / 2,
                                   .std = sqrt((count * count - 1) / 12),
                                   .l2 = sqrt((count - 1) * count * (2 * count - 1) / 6),
                                   .nan_count = 1,
                                   .inf_count = 2,
                                   .neg_inf_count = 1,
                                   .zero_count = 1};
    for (size_t cut = 0; cut <= COUNT_OF(values); cut++) {
        struct accumulator shares[2] = {0};
        accumulator_add(&shares[0], SONDE_F32, values, cut);
        accumulator_add(&shares[1], SONDE_F32, values + cut, COUNT_OF(values) - cut);
        for (size_t first = 0; first < 2; first++) {
            struct accumulator total = shares[first];
            accumulator_combine(&total, &shares[1 - first]);
            assert_true(stats_agree(accumulator_finish(&total), expected));
        }
    }
}

static int by_rank(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void assert_top_is_head_of_sorted(sonde_tensor row)
{
    struct ranked sorted[ROW_LENGTH];
    size_t count = 0;
    int64_t stride = row.strides[0] ? row.strides[0] : (int64_t)value_size(row.type);
    for (int64_t i = 0; i < row.shape[0]; i++) {
        float value = value_at(row.type, (const char *)row.data + i * stride);
        if (!isnan(value))
            sorted[count++] = (struct ranked){i, value};
    }
    qsort(sorted, count, sizeof *sorted, by_rank);

    static const size_t mosts[] = {0, 1, 2, 10, 100, ROW_LENGTH};
    for (size_t i = 0; i < COUNT_OF(mosts); i++) {
        struct ranked top[ROW_LENGTH];
        assert_int_equal(tensor_top(&row, top, mosts[i]), MIN(mosts[i], count));
        for (size_t place = 0; place < MIN(mosts[i], count); place++) {
            assert_int_equal(top[place].index, sorted[place].index);
            assert_true(top[place].value == sorted[place].value);
        }
    }
}

static void test_top_values_are_the_head_of_a_sort(void)
{
    /* Any bits; many ties; a few ties; rising. */
    static const uint16_t masks[] = {0xFFFF, 0x8300, 0xFFC0, 0};
    uint16_t words[2 * ROW_LENGTH];
    uint32_t state = 1;
    for (size_t kind = 0; kind < COUNT_OF(masks); kind++) {
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            state = state * 1664525 + 1013904223;
            words[i] = (uint16_t)(masks[kind] ? state >> 16 & masks[kind] : i);
        }
        for (uint32_t type = SONDE_F32; type <= SONDE_BF16; type++) {
            int64_t size = (int64_t)value_size(type);
            const char *first = (const char *)words;
            const char *last = first + (ROW_LENGTH - 1) * size;
            assert_top_is_head_of_sorted((sonde_tensor){first, type, 1, {ROW_LENGTH}});
            assert_top_is_head_of_sorted((sonde_tensor){first + 1, type, 1, {99}, {size}});
            assert_top_is_head_of_sorted((sonde_tensor){first, type, 1, {300}, {3 * size}});
            assert_top_is_head_of_sorted((sonde_tensor){last, type, 1, {ROW_LENGTH}, {-size}});
        }
    }
}

static void test_top_values_include_infinities_but_not_nan(void)
{
    const float values[] = {NAN, -INFINITY, -0.0F, INFINITY, NAN, 0, -INFINITY};
    const int64_t expected[] = {3, 2, 5, 1, 6};
    struct ranked top[COUNT_OF(values)];
    sonde_tensor row = {values, SONDE_F32, 1, {COUNT_OF(values)}};
    assert_int_equal(tensor_top(&row, top, COUNT_OF(top)), COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(top[i].index, expected[i]);
}

static void test_one_pass_finds_the_top_values_and_the_statistics(void)
{
    enum {
        LENGTH = 4 * TENSOR_BLOCK + 5
    };
    static float values[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        values[i] = (float)-(i % 7);
    /* The infinity is alone in a block whose finite values are too small to be searched for. */
    const int64_t expected[] = {3 * TENSOR_BLOCK + 1, LENGTH - 1, TENSOR_BLOCK - 1, TENSOR_BLOCK};
    values[expected[0]] = INFINITY;
    values[expected[1]] = 3;
    values[expected[2]] = values[expected[3]] = 2;
    values[0] = values[2 * (size_t)TENSOR_BLOCK] = NAN;
    values[1] = -INFINITY;
    for (int64_t step = 1; step >= -1; step -= 2) {
        sonde_tensor row = {
            step > 0 ? values : values + LENGTH - 1, SONDE_F32, 1, {LENGTH}, {4 * step}};
        struct accumulator total = {0};
        struct accumulator plain = {0};
        struct ranked top[COUNT_OF(expected)];
        assert_int_equal(tensor_top_and_add(&row, top, COUNT_OF(top), &total), COUNT_OF(top));
        for (size_t i = 0; step > 0 && i < COUNT_OF(top); i++)
            assert_int_equal(top[i].index, expected[i]);
        assert_true(top[0].value == INFINITY && top[3].value == 2);
        tensor_scalar_path.add(&plain, SONDE_F32, (const char *)values, LENGTH);
        assert_true(stats_agree(accumulator_finish(&total), accumulator_finish(&plain)));
        assert_int_equal(total.nan_count, 2);
    }
}

static void test_a_malformed_row_has_no_top_values(void)
{
    const float values[] = {NAN, 1};
    const sonde_tensor rows[] = {{values, SONDE_F32, 1, {1}},  {values, SONDE_F32, 1, {0}},
                                 {values, SONDE_F32, 1, {-1}}, {values, SONDE_F32, 2, {2, 1}},
                                 {values, 3, 1, {2}},          {NULL, SONDE_F32, 1, {2}}};
    struct ranked top[2];
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_int_equal(tensor_top(&rows[i], top, COUNT_OF(top)), 0);
}

static void test_a_checksum_sees_any_two_flipped_signs(void)
{
    float values[ROW_LENGTH + 100];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = sinf((float)i + 1);
    sonde_tensor row = {values, SONDE_F32, 1, {COUNT_OF(values)}};
    struct row_summary plain;
    struct row_summary flipped;
    summarize_row(&row, &plain);
    for (size_t a = 0; a < 64; a++) {
        for (size_t b = a + 1; b < COUNT_OF(values); b++) {
            values[a] *= -1;
            values[b] *= -1;
            summarize_row(&row, &flipped);
            assert_int_not_equal(flipped.checksum, plain.checksum);
            values[a] *= -1;
            values[b] *= -1;
        }
    }
}

RUN_TESTS(TEST(test_a_checksum_sees_any_two_flipped_signs), PATH_TEST("avx2"), PATH_TEST("avx512"),
          PATH_TEST("neon"), TEST(test_the_programs_float_mode_is_ignored_and_kept),
          TEST(test_shares_merge_into_the_whole), TEST(test_top_values_are_the_head_of_a_sort),
          TEST(test_top_values_include_infinities_but_not_nan),
          TEST(test_one_pass_finds_the_top_values_and_the_statistics),
          TEST(test_a_malformed_row_has_no_top_values))
