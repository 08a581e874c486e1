/* The progress bar. */
#include "tool/render/progress.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "core/ring/clock.h"
#include "tool/base/unicode.h"
#include "tool/render/cell.h"
#include "tool/render/terminal.h"

enum {
    BAR_WIDTH = 20
};

/* Drawing wakes the terminal, which takes a core from what is measured. */
static const uint64_t PAUSE_NS = 100000000;

struct progress {
    uint64_t total;
    uint64_t done;
    uint64_t start;
    uint64_t drawn_at; /* 0 while it is not there */
    bool is_wanted;
};

void progress_clear(struct progress *progress)
{
    if (progress->drawn_at)
        fputs("\r\033[K", stderr);
    progress->drawn_at = 0;
}

static void clear(void *progress)
{
    progress_clear(progress);
}

struct progress *progress_begin(uint64_t total)
{
    const char *terminal = getenv("TERM");
    struct progress *progress = NEW(struct progress);
    *progress = (struct progress){total, .start = clock_ns(CLOCK_MONOTONIC),
                                  .is_wanted = isatty(STDERR_FILENO) &&
                                               !(terminal && strcmp(terminal, "dumb") == 0)};
    defer(clear, progress);
    return progress;
}

static const char *time_left(const struct progress *progress, uint64_t now)
{
    if (progress->done == 0 || progress->done > progress->total)
        return "";
    uint64_t seconds =
        (uint64_t)ceil((double)(now - progress->start) / 1e9 / (double)progress->done *
                       (double)(progress->total - progress->done));
    return format(" · %" PRIu64 ":%02" PRIu64 " left", seconds / 60, seconds % 60);
}

void progress_show(struct progress *progress, const char *what)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!progress->is_wanted || (progress->drawn_at && now - progress->drawn_at < PAUSE_NS))
        return;
    const char *bar = bar_of((double)progress->done / (double)MAX(progress->total, 1), BAR_WIDTH);
    const char *line = format("▕%s%*s▏ %" PRIu64 "/%" PRIu64 "%s · %s", bar,
                              (int)(BAR_WIDTH - display_width(bar)), "", progress->done,
                              progress->total, time_left(progress, now), printable(text_of(what)));
    struct text fitting = prefix_of_width(line, terminal_of(stderr).width - 1);
    fprintf(stderr, "\r%.*s\033[K", (int)fitting.size, fitting.bytes);
    progress->drawn_at = now;
}

void progress_show_share(struct progress *progress, double share, const char *what)
{
    progress->done = (uint64_t)(MIN(share, 1) * (double)progress->total);
    if (clock_ns(CLOCK_MONOTONIC) - progress->start > 5 * PAUSE_NS)
        progress_show(progress, what);
}

void progress_advance(struct progress *progress, uint64_t steps)
{
    progress->done += steps;
}
