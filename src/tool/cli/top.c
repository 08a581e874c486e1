/* sonde top */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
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
#include "tool/trace/kept_folder.h"
#include "tool/trace/running.h"

/* The recorder writes once a second, so the screen is at most that and one poll behind. */
enum {
    POLL_MS = 200,
    REDRAW_MS = 1000,
    USUAL_TAIL = 48 << 20,
    COMPRESSION = 4, /* of events, roughly */
    MOST_LOSSES = 10,
    LOW_PRIORITY = 10
};

static const struct option options[] = {
    {"once", 0, NULL,
     "Print the present state and exit. This also happens with --format or -o, and when the input "
     "or the output is not a terminal."},
    {"tail", 0, "SIZE",
     "Begin by reading only the last SIZE of a long recording's events, or every event with "
     "`--tail all`. The default is 48M."},
    PRESENT_OPTIONS,
    {0},
};

enum outcome {
    READING,
    DONE,
    AGAIN /* from the newest events of whatever now runs under that name */
};

struct top {
    const struct arguments *arguments;
    uint64_t tail_size;
    bool is_once;
    char path[PATH_MAX]; /* that the recording is known by */
    unsigned losses; /* under --keep: the times that the next part was gone before it was reached */

    /* Of one reading. */
    const char *name; /* that its file had at first */
    int file;
    struct presentation presentation;
    struct trace *trace;
    struct live *live;
    uint64_t shown_at;
    uint64_t ended_at; /* the last time that it reached the end of the file */
    bool has_news;
    uint64_t least_ahead; /* the closest that it has come to the end of the file, in bytes */
    enum outcome outcome;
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

static void open_recording(struct top *top)
{
    top->name = format("%s", running_under(top->path) ?: top->path);
    const char *folder = top->losses == 0 ? kept_folder_of(top->name) : NULL;
    const char *part = folder ? kept_part_to_follow(folder, top->tail_size / COMPRESSION) : NULL;
    top->file = part ? open(part, O_RDONLY | O_CLOEXEC) : -1;
    if (top->file < 0)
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

/* A recording takes the name of the earlier one when it ends. */
static const char *present_name(const struct top *top)
{
    if (access(top->name, F_OK) == 0)
        return top->name;
    const char *now = followed_path(own_path(top));
    return starts_with(now, "/proc/self/") ? top->name
           : is_same_file(now, top->path)  ? top->path
                                           : now;
}

static void show(void *context)
{
    struct top *top = context;
    struct result *result = live_result(top->live, present_name(top));
    if (top->is_once)
        present(top->presentation, result);
    else
        screen_show(result);
    top->shown_at = clock_ns(CLOCK_MONOTONIC);
    top->has_news = false;
}

static void look_for_successor(void *context)
{
    struct top *top = context;
    if (access(top->path, F_OK) != 0)
        snprintf(top->path, sizeof top->path, "%s", present_name(top));
    top->outcome = running_under(top->path) ? AGAIN : READING;
}

/* So that what each turn allocates does not pile up. */
static void run_apart(void (*work)(void *context), struct top *top)
{
    struct failure failure;
    if (!job_run(work, top, &failure))
        fail("%s", failure.message);
}

static _Noreturn void stop_reading(struct top *top, enum outcome outcome)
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

static bool is_long_ago(uint64_t time)
{
    return clock_ns(CLOCK_MONOTONIC) - time >= REDRAW_MS * 1000000ULL;
}

static bool wait_for_more(void *state)
{
    struct top *top = state;
    if (!top->trace->file.is_running)
        return false;
    if (top->is_once || top->has_news || is_long_ago(top->shown_at))
        run_apart(show, top);
    if (top->is_once)
        stop_reading(top, DONE);
    if (getpriority(PRIO_PROCESS, 0) < LOW_PRIORITY)
        setpriority(PRIO_PROCESS, 0, LOW_PRIORITY);
    serve_screen(top, POLL_MS);
    top->ended_at = clock_ns(CLOCK_MONOTONIC);
    return true;
}

/* While there is more to read. A program may record faster than this can follow. */
static void on_block(void *state)
{
    struct top *top = state;
    const struct file_state *file = &top->trace->file;
    top->least_ahead = MIN(top->least_ahead, file->bytes_ahead);
    bool is_lost = file->is_running &&
                   file->bytes_ahead - top->least_ahead > MAX(top->tail_size, (uint64_t)USUAL_TAIL);
    if (is_lost && !top->is_once)
        stop_reading(top, AGAIN);
    if (is_lost) {
        run_apart(show, top);
        stop_reading(top, DONE);
    }
    if (!top->is_once && is_long_ago(MAX(top->shown_at, top->ended_at))) {
        run_apart(show, top);
        serve_screen(top, 0);
    }
    top->has_news = true;
}

static void follow(void *context)
{
    struct top *top = context;
    top->outcome = READING;
    open_recording(top);
    if (top->is_once)
        top->presentation = present_prepare(top->arguments, top->name);
    top->trace = trace_new(own_path(top));
    top->trace->follower = (struct follower){wait_for_more, top, top->tail_size};
    top->least_ahead = UINT64_MAX;
    top->live = live_begin(top->trace);
    top->shown_at = clock_ns(CLOCK_MONOTONIC);
    trace_observe(top->trace, (struct observer){top, .on_block = on_block});
    trace_read(top->trace);
    if (kept_folder_of(top->path) && running_under(top->path) && top->losses++ < MOST_LOSSES)
        stop_reading(top, AGAIN);

    run_apart(show, top);
    top->outcome = top->is_once ? DONE : READING;
    while (top->outcome == READING) {
        serve_screen(top, REDRAW_MS);
        run_apart(show, top);
        run_apart(look_for_successor, top);
    }
}

static uint64_t tail_size_from(const struct arguments *arguments)
{
    const char *word = option_value(arguments, "tail");
    uint64_t size = word ? quantity_of_bytes(word) : USUAL_TAIL;
    if (word && strcmp(word, "all") == 0)
        return UINT64_MAX;
    if (size == 0)
        fail("--tail takes a size, such as 16M or 1G, or 'all', not '%s'", word);
    return size;
}

static int run(struct arguments *arguments)
{
    struct top *top = NEW(struct top);
    top->arguments = arguments;
    top->tail_size = tail_size_from(arguments);
    top->is_once = option_value(arguments, "once") || option_value(arguments, "format") ||
                   option_value(arguments, "output") || !isatty(STDOUT_FILENO) ||
                   !isatty(STDIN_FILENO);
    const char *path = single_operand(arguments, NULL) ?: only_recording();
    output_spare(option_value(arguments, "output"), path);
    if (snprintf(top->path, sizeof top->path, "%s", path) >= PATH_MAX)
        fail("cannot open %s: %s", path, strerror(ENAMETOOLONG));
    if (!top->is_once)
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
    .about = "Show what a program that is being recorded is doing now",
    .details = "Run this in another terminal while `sonde record` runs, and press q to quit. It "
               "shows the requests in flight, those that ended last, and the busiest operations. "
               "Without TRACE, it finds the one recording that you are running. See docs/top.md.",
    .usage = "[TRACE] [OPTIONS]",
    .options = options,
    .examples = "  sonde top\n"
                "  sonde top server.sonde\n"
                "  sonde top --once --format json\n",
    .run = run,
};
