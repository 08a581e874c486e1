/* What the unit tests share. */
#include "support.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/format/payload.h"

static void call(void *test)
{
    ((void (*)(void))test)();
}

void run_as_job(void **test)
{
    struct failure failure;
    if (!job_run(call, *test, &failure))
        assert_string_equal(failure.message, "");
}

void assert_text(struct text actual, const char *expected)
{
    assert_string_equal(text_copy(actual).bytes, expected);
    assert_int_equal(actual.size, strlen(expected));
}

static int keep_bytes(void *context, const void *bytes, size_t size)
{
    append(&((struct draft *)context)->bytes, (struct text){bytes, size});
    return 0;
}

static uint64_t one_nanosecond(void *context)
{
    return 1ULL << 32;
}

static void free_writer(void *writer)
{
    writer_free(writer);
}

struct draft *draft_new(void)
{
    struct draft *draft = NEW(struct draft);
    draft->writer = writer_new((struct writer_output){keep_bytes, NULL, one_nanosecond, draft});
    defer(free_writer, draft->writer);
    draft->origin = (struct origin){.process = 1, .thread = 1, .tid = 100, .name = "main"};
    writer_select(draft->writer, &draft->origin, 0);
    return draft;
}

static struct text encoded(enum event_kind kind, const void *fields)
{
    static uint8_t bytes[EVENT_MAX_PAYLOAD];
    struct encoder encoder = {.out = bytes, .capacity = sizeof bytes};
    if (fields)
        payload_encode(&encoder, kind, fields);
    return (struct text){(const char *)bytes, encoder.size};
}

uint32_t draft_define(struct draft *draft, enum event_kind kind, const void *fields)
{
    writer_define(draft->writer, 1, tag_of(kind, ++draft->last_id), encoded(kind, fields));
    return draft->last_id;
}

uint32_t draft_name(struct draft *draft, const char *name)
{
    return draft_define(draft, EVENT_NAME, &(struct name_event){text_of(name)});
}

void draft_add(struct draft *draft, uint64_t time, enum event_kind kind, uint32_t id,
               const void *fields)
{
    writer_add(draft->writer, tag_of(kind, id), time - writer_ticks(draft->writer),
               encoded(kind, fields));
}

struct text draft_finish(struct draft *draft)
{
    writer_finish(draft->writer);
    return built(&draft->bytes);
}

static void close_file(void *file)
{
    close(*(int *)file);
}

const char *file_of(struct text bytes)
{
    int *file = NEW(int);
    *file = memfd_create("test", MFD_CLOEXEC);
    defer(close_file, file);
    assert_int_equal(write(*file, bytes.bytes, bytes.size), bytes.size);
    return format("/proc/self/fd/%d", *file);
}

struct result *report_of(struct text trace, const struct view *view)
{
    return analyze(file_of(trace), view, NEW(struct query));
}

static struct value cell_in(const struct table *table, const char *name, const char *column)
{
    for (size_t row = 0; row < table_rows(table); row++) {
        const struct value *cells = table_row(table, row);
        for (size_t i = 0; i < table->width; i++) {
            if (strcmp(table->columns[i].key, column) == 0 &&
                (!name || text_equal(cells->text, text_of(name))))
                return cells[i];
        }
    }
    return NO_VALUE;
}

struct value cell_of(const struct result *result, const char *table, const char *name,
                     const char *column)
{
    vector_each (candidate, &result->tables) {
        if ((*candidate)->key && strcmp((*candidate)->key, table) == 0)
            return cell_in(*candidate, name, column);
    }
    return NO_VALUE;
}
