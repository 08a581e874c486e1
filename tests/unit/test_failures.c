/* Each allocation fails in turn. The job must say so, and leave nothing open. Under
 * AddressSanitizer this also shows that nothing leaks. */
#include <dirent.h>

#include "support.h"
#include "tool/diff/diff.h"
#include "tool/export/otlp/otlp.h"
#include "tool/page/page.h"
#include "tool/render/render.h"

static _Atomic long allocations_left = -1;

/* The linker sends Sonde's own calls here. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define FAILING(name, parameters, arguments)                             \
    void *__real_##name parameters;                                      \
    void *__wrap_##name parameters;                                      \
    void *__wrap_##name parameters                                       \
    {                                                                    \
        return allocations_left-- == 0 ? NULL : __real_##name arguments; \
    }
FAILING(malloc, (size_t size), (size))
FAILING(calloc, (size_t count, size_t size), (count, size))
FAILING(realloc, (void *old, size_t size), (old, size))
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int open_files(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void fail_each_in_turn(void (*work)(void *context), void *context)
{
    int files = open_files();
    for (long nth = 0;; nth++) {
        struct failure failure = {""};
        allocations_left = nth;
        bool has_succeeded = job_run(work, context, &failure);
        bool has_met_it = allocations_left < 0;
        allocations_left = -1;
        assert_int_equal(open_files(), files);
        if (!has_met_it) {
            assert_string_equal(failure.message, "");
            assert_in_range(nth, 20, 100000);
            return;
        }
        assert_false(has_succeeded);
        assert_non_null(strstr(failure.message, "memory"));
    }
}

static const char *small_trace(void)
{
    struct draft *draft = draft_new();
    uint32_t name = draft_name(draft, "decode");
    uint32_t node =
        draft_define(draft, EVENT_NODE, &(struct node_event){text_of("a"), text_of("ADD")});
    for (uint64_t time = 0; time < 20; time += 10) {
        ADD(draft, time, BATCH, batch, name, 1, time ? PHASE_DECODE : PHASE_PREFILL, 1);
        ADD(draft, time, SEQUENCE, sequence, 0, 0, time ? PHASE_DECODE : PHASE_PREFILL, 0, 1);
        draft_add(draft, time + 1, EVENT_NODE_BEGIN, node, NULL);
        ADD(draft, time + 2, COUNTER, counter, name, 0.5);
        draft_add(draft, time + 3, EVENT_END, 0, NULL);
        ADD(draft, time + 4, BATCH_END, batch_end, 0, 0);
        ADD(draft, time + 5, TOKEN, token, 0, 1);
    }
    return file_of(draft_finish(draft));
}

struct task {
    const char *path;
    void (*export)(const struct export_job *job);
};

static void write_export(void *context)
{
    const struct task *task = context;
    task->export(&(struct export_job){trace_new(task->path), output_open("/dev/null", NULL)});
}

static void write_page(void *path)
{
    render_html(output_open("/dev/null", NULL)->stream, analyze_all(path, &(struct query){0}));
}

static void write_steps(void *path)
{
    render_text(output_open("/dev/null", NULL)->stream,
                analyze(path, &steps_view, &(struct query){0}));
}

static void write_diff(void *path)
{
    render_markdown(output_open("/dev/null", NULL)->stream,
                    diff(&(struct diff_options){path, path}, &(enum verdict){0}));
}

static void test_in_reports(void)
{
    fail_each_in_turn(write_page, (void *)small_trace());
    fail_each_in_turn(write_steps, (void *)small_trace());
    fail_each_in_turn(write_diff, (void *)small_trace());
}

static void test_in_exports(void)
{
    void (*const exports[])(const struct export_job *) = {
        export_perfetto, export_chrome, export_jsonl,         export_folded,
        export_sqlite,   export_otlp,   export_inference_json};
    for (size_t i = 0; i < COUNT_OF(exports); i++)
        fail_each_in_turn(write_export, &(struct task){small_trace(), exports[i]});
}

static void test_in_an_import(void)
{
    const char *path =
        file_of(text_of("[{\"ph\":\"X\",\"name\":\"a\",\"ts\":1,\"dur\":2,\"args\":{\"n\":1}}]"));
    fail_each_in_turn(write_export, &(struct task){path, export_jsonl});
}

RUN_TESTS(TEST(test_in_reports), TEST(test_in_exports), TEST(test_in_an_import))
