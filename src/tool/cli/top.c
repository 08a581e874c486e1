/* sonde top */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/format/paths.h"
#include "core/quantity.h"
#include "core/ring/clock.h"
#include "tool/analysis/live/live.h"
#include "tool/base/files.h"
#include "tool/base/units.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"
#include "tool/render/screen.h"
#include "tool/trace/running.h"

/* The recorder writes once a second, so the screen is at most that and one poll behind. */
enum {
    POLL_MS = 250,
    IDLE_REDRAW_NS = 1000000000,
    USUAL_TAIL = 48 << 20,
    LOW_PRIORITY = 10
};

static const struct option options[] = {
    {"once", 0, NULL, "print the present state and exit, as also with --format, -o or a pipe"},
    {"tail", 0, "SIZE",
     "how much of a long recording's events to read at the start, or all (default: 48M)"},
    PRESENT_OPTIONS,
    {0},
};

struct top {
    const char *name;
    int file; /* which stays the recording's, whatever becomes of its name */
    uint64_t tail_size;
    bool is_once;
    struct presentation presentation;

    /* Of one reading. */
    struct trace *trace;
    struct live *live;
    bool is_running;
    bool is_behind;
    uint64_t shown_at;
    uint64_t shown_size;
    uint64_t earlier_bytes; /* of the parts before this file, under --keep */
    enum {
        READING,
        DONE,
        TOO_FAR_BEHIND
    } outcome;
};

static const char *only_recording(void)
{
    running_recordings found = running_find();
    if (found.count == 1)
        return found.items->path;
    if (found.count == 0)
        fail("no recording of yours is running\n"
             "Start one with `sonde record -- COMMAND` in another terminal, or name a trace.");
    string_builder list = {0};
    vector_each (recording, &found)
        append_format(&list, "\nsonde top %s  # recorded by process %" PRIu64,
                      shell_quoted(recording->path), recording->pid);
    fail("%zu recordings are running; name one:%s", found.count, list.items);
}

static void close_file(void *context)
{
    close(((struct top *)context)->file);
}

static void open_recording(struct top *top, const char *path)
{
    top->name = running_replacement(path) ?: path;
    top->file = open(top->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (top->file < 0)
        fail("cannot open %s: %s", top->name, strerror(errno));
    defer(close_file, top);
    if (file_size(top->name) < 0 ||
        (!is_trace_file(top->name) && !running_holds(top->name, top->file)))
        fail("%s is not a file that Sonde has recorded", top->name);
}

static const char *own_path(const struct top *top)
{
    return format("/proc/self/fd/%d", top->file);
}

static struct stat status_of(const struct top *top)
{
    struct stat status = {0};
    fstat(top->file, &status);
    return status;
}

/* A recording takes the name of the earlier one when it ends. */
static const char *present_name(const struct top *top)
{
    struct stat named;
    bool is_same = stat(top->name, &named) == 0 && named.st_ino == status_of(top).st_ino;
    const char *now = is_same ? top->name : followed_path(own_path(top));
    return starts_with(now, "/proc/self/") ? top->name : now;
}

static void show(void *context)
{
    struct top *top = context;
    struct timespec written = status_of(top).st_mtim;
    uint64_t written_ns = (uint64_t)written.tv_sec * 1000000000 + (uint64_t)written.tv_nsec;
    uint64_t silent_ns = MAX(clock_ns(CLOCK_REALTIME), written_ns) - written_ns;
    struct result *result =
        live_result(top->live, (struct live_file){present_name(top), top->is_running, silent_ns,
                                                  top->is_behind});
    if (top->is_once)
        present(top->presentation, result);
    else
        screen_show(result);
    top->shown_at = clock_ns(CLOCK_MONOTONIC);
    top->shown_size = top->trace->file.size;
}

static void check_running(void *context)
{
    struct top *top = context;
    top->is_running = !top->trace->file.has_end && running_holds(own_path(top), top->file);
}

/* So that what each turn allocates does not pile up. */
static void run_apart(void (*work)(void *context), struct top *top)
{
    struct failure failure;
    if (!job_run(work, top, &failure))
        fail("%s", failure.message);
}

static _Noreturn void stop_reading(struct top *top, int outcome)
{
    top->outcome = outcome;
    fail("stopped");
}

static void serve_screen(struct top *top, int ms)
{
    enum screen_event event = screen_wait(ms);
    if (event == SCREEN_QUIT)
        stop_reading(top, DONE);
    if (event == SCREEN_STALE)
        run_apart(show, top);
}

static bool is_screen_old(const struct top *top)
{
    return clock_ns(CLOCK_MONOTONIC) - top->shown_at >= IDLE_REDRAW_NS;
}

static bool wait_for_more(void *state)
{
    struct top *top = state;
    run_apart(check_running, top);
    if (!top->is_running)
        return false;
    top->is_behind = false;
    if (top->is_once || top->trace->file.size != top->shown_size || is_screen_old(top))
        run_apart(show, top);
    if (top->is_once)
        stop_reading(top, DONE);
    setpriority(PRIO_PROCESS, 0, LOW_PRIORITY);
    serve_screen(top, POLL_MS);
    return true;
}

/* While there is more to read. A program may record faster than this can follow. */
static void on_block(void *state)
{
    struct top *top = state;
    const struct file_state *file = &top->trace->file;
    if (!is_screen_old(top))
        return;
    uint64_t size = top->earlier_bytes + (uint64_t)status_of(top).st_size;
    uint64_t unread = size - MIN(file->size + file->unread_bytes, size);
    bool is_lost = top->tail_size > 0 && unread / 2 > MAX(top->tail_size, (uint64_t)USUAL_TAIL);
    top->is_behind = unread > 0;
    if (is_lost && !top->is_once)
        stop_reading(top, TOO_FAR_BEHIND);
    if (!top->is_once || is_lost)
        run_apart(show, top);
    if (!top->is_once)
        serve_screen(top, 0);
    else if (is_lost)
        stop_reading(top, DONE);
}

static void on_next_file(void *state, int descriptor)
{
    struct top *top = state;
    dup3(descriptor, top->file, O_CLOEXEC);
    top->earlier_bytes = top->trace->file.size + top->trace->file.unread_bytes;
}

static void follow(void *context)
{
    struct top *top = context;
    top->trace = trace_new(own_path(top));
    top->trace->follower =
        (struct follower){wait_for_more, top, top->tail_size, .on_next_file = on_next_file};
    top->earlier_bytes = 0;
    top->live = live_begin(top->trace);
    top->shown_at = clock_ns(CLOCK_MONOTONIC);
    top->outcome = READING;
    check_running(top);
    trace_observe(top->trace, (struct observer){top, .on_block = on_block});
    trace_read(top->trace);

    top->is_running = top->is_behind = false;
    run_apart(show, top);
    while (!top->is_once) {
        serve_screen(top, IDLE_REDRAW_NS / 1000000);
        run_apart(show, top);
    }
    top->outcome = DONE;
}

static uint64_t tail_size_from(const struct arguments *arguments)
{
    const char *word = option_value(arguments, "tail");
    uint64_t size = word ? quantity_of_bytes(word) : USUAL_TAIL;
    if (size == 0 && strcmp(word, "all") != 0)
        fail("--tail takes a size, such as 16M or 1G, or 'all', not '%s'", word);
    return size;
}

static int run(struct arguments *arguments)
{
    struct top *top = NEW(struct top);
    top->tail_size = tail_size_from(arguments);
    top->is_once = option_value(arguments, "once") || option_value(arguments, "format") ||
                   option_value(arguments, "output") || !isatty(STDOUT_FILENO) ||
                   !isatty(STDIN_FILENO);
    const char *path = single_operand(arguments, NULL) ?: only_recording();
    output_spare(option_value(arguments, "output"), path);
    open_recording(top, path);
    if (top->is_once)
        top->presentation = present_prepare(arguments, top->name);
    else
        screen_open();
    do {
        struct failure failure;
        if (!job_run(follow, top, &failure) && top->outcome == READING)
            fail("%s", failure.message);
    } while (top->outcome != DONE);
    return STATUS_FINE;
}

const struct command top_command = {
    .name = "top",
    .about = "Show what a running recording is doing now",
    .usage = "[TRACE] [OPTIONS]",
    .options = options,
    .examples = "  sonde top\n"
                "  sonde top server.sonde\n"
                "  sonde top --once --format json\n",
    .run = run,
};
