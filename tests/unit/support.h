/* What the unit tests share: cmocka, jobs, and traces made to order. */
#ifndef TESTS_UNIT_SUPPORT_H
#define TESTS_UNIT_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* the tool has its own */

#include "core/format/writer.h"
#include "tool/analysis/report/views.h"

/* A test that runs as a job. */
void run_as_job(void **test);
#define TEST(function)                                      \
    {                                                       \
#function, run_as_job, NULL, NULL, (void *)function \
    }

#define RUN_TESTS(...)                                    \
    int main(void)                                        \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

void assert_text(struct text actual, const char *expected);

/* A trace in memory, uncompressed, whose tick is a nanosecond. Thread 1 is selected at time 0. */
struct draft {
    struct writer *writer;
    struct origin origin;
    string_builder bytes;
    uint32_t last_id;
};

struct draft *draft_new(void);
uint32_t draft_define(struct draft *draft, enum event_kind kind, const void *fields);
uint32_t draft_name(struct draft *draft, const char *name);
void draft_add(struct draft *draft, uint64_t time, enum event_kind kind, uint32_t id,
               const void *fields);

#define ADD(draft, time, kind, name, id, ...) \
    draft_add(draft, time, EVENT_##kind, id, &(struct name##_event){__VA_ARGS__})

/* Marks the trace as complete, and returns it. */
struct text draft_finish(struct draft *draft);

/* The path of a file with these bytes, which lasts as long as the job. */
const char *file_of(struct text bytes);

struct result *report_of(struct text trace, const struct view *view);

/* The first row of a table whose first column holds `name`; any row, if that is NULL. */
struct value cell_of(const struct result *result, const char *table, const char *name,
                     const char *column);

#endif
