/* The reading library, called from several threads at once. ThreadSanitizer runs this too. */
#include "support.h"

#include <pthread.h>

#include <sonde/read.h>

#include "tool/analysis/report/views.h"

enum {
    THREADS = 3
};

struct caller {
    pthread_t thread;
    pthread_barrier_t *start;
    const char *path;
    sonde_report_options options;
    char *report;
    int status;
};

static void *call(void *context)
{
    struct caller *caller = context;
    size_t size = 0;
    FILE *out = open_memstream(&caller->report, &size);
    if (caller->start)
        pthread_barrier_wait(caller->start);
    caller->status = sonde_read_report(caller->path, &caller->options, out);
    fclose(out);
    return NULL;
}

/* The threads go first, since it is a first use that sets things up. */
static void assert_same_as_alone(const char *path, const char *view, const char *form)
{
    struct caller alone = {.path = path, .options = {sizeof alone.options, view, form}};
    struct caller callers[THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    for (struct caller *caller = callers; caller < callers + THREADS; caller++) {
        *caller = alone;
        caller->start = &start;
        assert_int_equal(pthread_create(&caller->thread, NULL, call, caller), 0);
    }
    for (struct caller *caller = callers; caller < callers + THREADS; caller++) {
        pthread_join(caller->thread, NULL);
        defer(free, caller->report);
    }
    pthread_barrier_destroy(&start);
    call(&alone);
    defer(free, alone.report);
    assert_int_equal(alone.status, 0);
    for (struct caller *caller = callers; caller < callers + THREADS; caller++)
        assert_string_equal(caller->report, alone.report);
}

static void test_threads_may_import_and_show_wide_names_at_once(void)
{
    const char *json = "[{\"ph\": \"X\", \"name\": \"世界\", \"ts\": 0, \"dur\": 1}]";
    assert_same_as_alone(file_of(text_of(json)), "spans", "text");
}

static void test_threads_may_report_every_view_at_once(void)
{
    static const char *const traces[] = {"causal", "devices", "llama", "memory"};
    for (size_t i = 0; i < COUNT_OF(traces); i++) {
        const char *path = format("%s/v1-%s.sonde", GOLDEN, traces[i]);
        for (const struct view *const *view = views; *view; view++)
            assert_same_as_alone(path, (*view)->name, "text");
        assert_same_as_alone(path, NULL, "html");
    }
}

RUN_TESTS(TEST(test_threads_may_import_and_show_wide_names_at_once),
          TEST(test_threads_may_report_every_view_at_once))
