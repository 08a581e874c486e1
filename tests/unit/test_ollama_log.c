/* The lines are Ollama 0.24's own, but for those of llama-server, which follow 0.33's source. */
#include "support.h"
#include "tool/dialect/ollama_log.h"

#define LINE(message) "time=2026-05-01T09:30:47.811Z level=INFO source=server.go:433 msg=" message
#define START(path) LINE("\"starting runner\" cmd=\"/bin/ollama runner --model " path " --port 1\"")
#define READY(seconds) LINE("\"llama runner started in " seconds " seconds\"")
#define ANSWER(status, duration, route) \
    "[GIN] 2026/05/01 - 09:30:49 | " status " | " duration " | 127.0.0.1 | POST     \"" route "\""

static const char COMMIT[] =
    LINE("load request=\"{Operation:commit LoraPath:[] Parallel:2 BatchSize:512 "
         "FlashAttention:Auto KvSize:1024 KvCacheType: NumThreads:1 GPULayers:31[ID:GPU-1 "
         "Layers:31(0..30)] MultiUserCache:false ProjectorPath: MainGPU:0 UseMmap:false}\"");
static const char LLAMA_SERVER[] =
    LINE("\"starting llama-server\" cmd=\"/lib/llama-server --model /m/a --port 1 -c 8192 -np 1 "
         "--lora /m/blobs/sha256-0123456789abcdef -b 512 -ub 512 -t 4\"");
static const char CUT[] = LINE("\"truncating input prompt\" limit=64 prompt=101 keep=4 new=64");

static const uint64_t SECOND = 1000000000;

static struct ollama_log state;
static struct log_entry entry;

static bool reads(const char *line, uint64_t now_ns)
{
    return ollama_log_read(&state, line, now_ns, &entry);
}

static void test_durations_are_read_in_each_of_gos_units(void)
{
    static const struct {
        const char *line;
        uint64_t ns;
    } cases[] = {
        {ANSWER("200", " 3.689112868s", "/api/generate"), 3689112868},
        {ANSWER("200", "482.725465ms", "/api/chat"), 482725465},
        {ANSWER("200", "     61.5µs", "/v1/messages?beta=true"), 61500},
        {ANSWER("200", "     1h2m3s", "/v1/chat/completions"), 3723000000000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(reads(cases[i].line, 0));
        assert_int_equal(entry.duration_ns, cases[i].ns);
    }
}

static void test_other_answers_and_quoted_prompts_say_nothing(void)
{
    assert_false(reads(ANSWER("500", "200 ms", "/api/generate"), 0));
    assert_false(reads(ANSWER("200", "1s", "/api/show"), 0));
    assert_false(reads(ANSWER("200", "1s", "/api/chatter"), 0));
    assert_false(reads(LINE("request prompt=\"" ANSWER("200", "1s", "/api/chat") "\""), 0));
    assert_false(
        reads(LINE("request prompt=\" msg=\"truncating input prompt\" prompt=9 new=1"), 0));
}

static void test_loads_that_overlap_are_told_apart_and_told_once(void)
{
    state = (struct ollama_log){0};
    reads(START("/a b/\\\"one"), 0);
    reads(COMMIT, 0);
    reads(START("/two"), 4 * SECOND);
    reads(COMMIT, 4 * SECOND);
    assert_true(reads(READY("5.01"), 5 * SECOND));
    assert_string_equal(entry.path, "/a b/\"one");
    assert_int_equal(entry.duration_ns, 5010000000);
    assert_string_equal(entry.settings,
                        "num_ctx=512\nnum_batch=512\nnum_thread=1\nnum_gpu=31\nmain_gpu=0\n"
                        "use_mmap=false\nthe adapter=none\nthe projector=none\n");
    assert_false(reads(READY("5.01"), 5 * SECOND));
    assert_true(reads(READY("2.00"), 6 * SECOND));
    assert_string_equal(entry.path, "/two");
}

static void test_llama_servers_flags_become_ollamas_options(void)
{
    state = (struct ollama_log){0};
    reads(LLAMA_SERVER, 0);
    assert_true(reads(LINE("\"llama-server started in 1.00 seconds\""), SECOND));
    assert_int_equal(entry.slot_size, 8192);
    assert_non_null(strstr(entry.settings, "\nnum_thread=4\nnum_gpu=the default\n"));
    assert_non_null(strstr(entry.settings, "\nthe adapter=0123456789ab\n"));
}

/* Each lies at the end of its memory, where the sanitizer sees a read too many. */
static void test_a_line_may_be_cut_anywhere(void)
{
    const char *const lines[] = {START("/a\\"), COMMIT,        LLAMA_SERVER,
                                 CUT,           READY("1.00"), ANSWER("200", "1s", "/api/chat")};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        for (size_t size = 0; size <= strlen(lines[i]); size++) {
            char *start = strndup(lines[i], size);
            if (reads(start, 0) && entry.kind == EVENT_LOGGED_CUT)
                assert_int_equal(entry.sent, 101);
            free(start);
        }
    }
}

RUN_TESTS(TEST(test_durations_are_read_in_each_of_gos_units),
          TEST(test_other_answers_and_quoted_prompts_say_nothing),
          TEST(test_loads_that_overlap_are_told_apart_and_told_once),
          TEST(test_llama_servers_flags_become_ollamas_options),
          TEST(test_a_line_may_be_cut_anywhere))
