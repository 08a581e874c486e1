/* Text and quantities as people see them, and what a trace may say of a command. */
#include "support.h"
#include "tool/symbols/demangle.h"

#include "tool/base/unicode.h"
#include "tool/base/units.h"
#include "tool/collect/privacy.h"

static void test_only_well_formed_characters_are_printed(void)
{
    static const char *const cases[][2] = {
        {"naïve 世界 😀", "naïve 世界 😀"},
        {"\033[2J\n", "\\x1b[2J\\n"},
        {"\xE4\xB8", "\\xe4\\xb8"},
        {"\xC0\xAF", "\\xc0\\xaf"},
        {"\xED\xA0\x80", "\\xed\\xa0\\x80"},
        {"\xF4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},
        {"\xC2\x9B", "\\u009b"},
        {"\xE2\x80\xA8", "\\u2028"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(printable(text_of(cases[i][0])), cases[i][1]);
}

static void test_wide_characters_take_two_columns(void)
{
    assert_int_equal(display_width("a世界"), 5);
    assert_text(prefix_of_width("a世界", 4), "a世");
}

static void test_rounding_carries_into_the_next_unit(void)
{
    assert_string_equal(show_duration(999), "999 ns");
    assert_string_equal(show_duration(999600), "1.00 ms");
    assert_string_equal(show_duration(9996000), "10.0 ms");
    assert_string_equal(show_duration(7200e9), "7200 s");
    assert_string_equal(show_scaled(13.64e9, "B/s"), "13.6 GB/s");
    assert_string_equal(show_count(1234567), "1,234,567");
}

#define COMMAND(...) describe_command((char *[]){"run", __VA_ARGS__, NULL}, true)

static void test_secrets_are_masked(void)
{
    assert_string_equal(COMMAND("--api-key", "a b", "-n", "4"), "run --api-key *** -n 4");
    assert_string_equal(COMMAND("-hft", "x", "--hf-token=y z"), "run -hft *** '--hf-token=***'");
    assert_string_equal(COMMAND("HF_TOKEN=x"), "run 'HF_TOKEN=***'");
    assert_string_equal(COMMAND("-c", "serve --api-key \"a b\" -v"),
                        "run -c 'serve --api-key *** -v'");
    assert_string_equal(COMMAND("https://me:word@host/m"), "run 'https://***@host/m'");
    assert_string_equal(COMMAND("Authorization: Bearer x"), "run 'Authorization: Bearer ***'");
}

static void test_other_arguments_are_kept(void)
{
    assert_string_equal(COMMAND("--n-tokens", "4", "--keep", "1", "-p", "it's a key"),
                        "run --n-tokens 4 --keep 1 -p 'it'\\''s a key'");
}

static void test_only_allowed_variables_are_kept(void)
{
    char *variables[] = {"HOME=/home", "OMP_NUM_THREADS=2", "GGML_RPC_TOKEN=x", "GGML_A=1", NULL};
    assert_string_equal(describe_environment(variables), "OMP_NUM_THREADS=2\nGGML_A=1");
}

static void test_a_cpp_name_is_cut_down_to_what_people_say(void)
{
    const char *const names[][2] = {
        {"main", "main"},
        {"_Zbroken", "_Zbroken"},
        {"_Znam", "operator new[]"},
        {"_ZNSt6vectorIiSaIiEE6resizeEm", "std::vector::resize"},
        {"_ZSt4sortIPiEvT_S1_", "std::sort"},
        {"_ZNK5cacheltERKS_", "cache::operator<"},
        {"_ZN12_GLOBAL__N_14fillEi", "fill"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(short_name(names[i][0]), names[i][1]);
}

RUN_TESTS(TEST(test_a_cpp_name_is_cut_down_to_what_people_say),
          TEST(test_only_well_formed_characters_are_printed),
          TEST(test_wide_characters_take_two_columns),
          TEST(test_rounding_carries_into_the_next_unit), TEST(test_secrets_are_masked),
          TEST(test_other_arguments_are_kept), TEST(test_only_allowed_variables_are_kept))
