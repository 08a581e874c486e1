/* libsonde-read: the calls of sonde/read.h. */
#include <errno.h>
#include <locale.h>

#include <sonde/read.h>

#include "core/sized.h"
#include "tool/export/events.h"
#include "tool/page/page.h"
#include "tool/render/render.h"

static _Thread_local struct failure last_failure;

struct call {
    const char *path;
    locale_t programs_locale;

    bool (*visit)(const sonde_event *event, void *user_data);
    void *user_data;
    bool was_stopped;

    const sonde_report_options *options;
    FILE *out;
};

/* The program may have a locale with decimal commas. */
static int run_call(void (*work)(void *context), struct call *call)
{
    struct failure failure = {"out of memory"};
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    bool succeeded = false;
    if (plain) {
        call->programs_locale = uselocale(plain);
        succeeded = job_run(work, call, &failure) || call->was_stopped;
        uselocale(call->programs_locale);
        freelocale(plain);
    }
    if (!succeeded)
        last_failure = failure;
    return succeeded ? 0 : -1;
}

static void pass_on(const sonde_event *event, void *context)
{
    struct call *call = context;
    locale_t plain = uselocale(call->programs_locale);
    call->was_stopped = !call->visit(event, call->user_data);
    uselocale(plain);
    if (call->was_stopped)
        fail("stopped");
}

static void read_events(void *context)
{
    struct call *call = context;
    if (!call->path || !call->visit)
        fail("sonde_read_events needs a path and a function");
    struct trace *trace = trace_new(call->path);
    events_observe(trace, (struct event_visitor){pass_on, call});
    trace_read(trace);
}

int sonde_read_events(const char *path, bool (*visit)(const sonde_event *event, void *user_data),
                      void *user_data)
{
    return run_call(read_events, &(struct call){path, .visit = visit, .user_data = user_data});
}

static void write_report(void *context)
{
    const struct call *call = context;
    if (!call->path || !call->out)
        fail("sonde_read_report needs a path and a stream");
    sonde_report_options options;
    if (!copy_sized(&options, sizeof options, call->options))
        fail(SIZED_REFUSAL ". " SIZED_ADVICE, "sonde_report_options");
    struct report_options request = parse_report_options(&options);
    const struct renderer *renderer = renderer_for(options.format, NULL);
    renderer->render(call->out, make_report(call->path, &request, renderer->render == render_html));
    if (fflush(call->out) != 0 || ferror(call->out))
        fail("cannot write the report: %s", strerror(errno));
}

int sonde_read_report(const char *path, const sonde_report_options *options, FILE *out)
{
    struct call call = {path, .options = options, .out = out};
    return run_call(write_report, &call);
}

const char *sonde_read_error(void)
{
    return last_failure.message;
}
