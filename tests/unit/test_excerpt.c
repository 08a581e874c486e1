/* The events that a kept recording saves around a slow request. */
#include "support.h"

#include "tool/base/files.h"
#include "tool/collect/excerpt.h"
#include "tool/trace/kept_folder.h"

enum {
    US = 1000,
    REQUESTS = 60,
    SLOW = 40,
    ROOM = 1000 /* for a few blocks */
};

static uint64_t start_of(int64_t request)
{
    return (uint64_t)(request + 1) * 10 * US;
}

/* Each request has a block. In one of them the recorder, which lags, notes the time of the last. */
static const char *part_with_late_note(int64_t noted_after)
{
    struct draft *draft = draft_new();
    uint32_t name = draft_name(draft, "prefill");
    writer_flush(draft->writer);
    for (int64_t request = 0; request < REQUESTS; request++) {
        uint64_t now = start_of(request);
        writer_select(draft->writer, &draft->origin, now);
        ADD(draft, now, REQUEST, request, 0, 1, 0, request, .shares = UNKNOWN,
            .waited_ns = UNKNOWN);
        ADD(draft, now, BATCH, batch, name, 1, PHASE_PREFILL, 1);
        ADD(draft, now, SEQUENCE, sequence, 0, 0, PHASE_PREFILL, 0, (uint64_t)request + 1,
            .request = request, .context = 1);
        ADD(draft, now + US, BATCH_END, batch_end, 0, 0);
        ADD(draft, now + US, TOKEN, token, 0, 1, 0, .request = request, .position = request);
        ADD(draft, now + US, BATCH, batch, name, 1, PHASE_DECODE, 1);
        ADD(draft, now + US, SEQUENCE, sequence, 0, 0, PHASE_DECODE, request + 1, 1,
            .request = request, .context = 1);
        ADD(draft, now + US + US, BATCH_END, batch_end, 0, 0);
        ADD(draft, now + US + US, TOKEN, token, 0, 1, 0, .request = request,
            .position = request + 1);
        if (request == noted_after)
            writer_note(draft->writer, 1, start_of(REQUESTS), EVENT_SYSTEM,
                        &(struct system_event){0});
        writer_flush(draft->writer);
    }
    return file_of(draft_finish(draft));
}

static struct result *report_of_excerpt(int64_t noted_after, uint64_t room)
{
    const char *part = part_with_late_note(noted_after);
    struct trace *trace = trace_new(part);
    struct pass_ends *ends = pass_ends_begin(trace);
    trace_read(trace);
    const char *folder = folder_for_scratch();
    struct slow_request slow = {SLOW, .process = 1, .context = 1, .began = start_of(SLOW),
                                .end = start_of(SLOW) + US};
    excerpt_write(folder, part, ends, &slow, room);
    return analyze(kept_request_path(folder, SLOW), &requests_view, NEW(struct query));
}

static void test_an_excerpt_begins_with_its_request_however_the_recorder_lags(void)
{
    for (int64_t noted_after = -1; noted_after < SLOW - 1; noted_after += 10) {
        struct result *result = report_of_excerpt(noted_after, ROOM);
        assert_int_equal(cell_of(result, "requests", NULL, "request").u, SLOW);
        assert_int_equal(cell_of(result, "requests", NULL, "prompt_tokens").u, SLOW + 1);
    }
}

static void test_an_excerpt_that_is_cut_within_its_request_invents_no_prompt(void)
{
    struct result *result = report_of_excerpt(-1, 1);
    bool has_first_token = false;
    vector_each (line, &result->headlines) {
        has_first_token |= strstr(*line, "first token") != NULL;
        assert_null(strstr(*line, "0 in prompt"));
    }
    assert_true(has_first_token);
    bool is_explained = false;
    vector_each (finding, &result->findings)
        is_explained |= strstr(finding->message, "no whole requests") != NULL;
    assert_true(is_explained);
}

RUN_TESTS(TEST(test_an_excerpt_begins_with_its_request_however_the_recorder_lags),
          TEST(test_an_excerpt_that_is_cut_within_its_request_invents_no_prompt))
