/* Adds up I/O events, and reconciles them with the kernel's totals. */
#include "tool/analysis/io/totals.h"

#include "tool/analysis/system/system.h"
#include "tool/base/units.h"

static struct io_row *row_of(struct io_rows *rows, struct io_subject subject)
{
    struct io_row *row = vector_at(&rows->rows, map_number_of(&rows->keys, subject));
    row->subject = subject;
    return row;
}

void io_rows_add(struct io_rows *rows, struct io_subject subject, const struct io_sum *sum)
{
    struct io_sum *total = &row_of(rows, subject)->sum;
    total->calls += sum->calls;
    total->bytes += sum->bytes;
    total->ns += sum->ns;
    for (int i = 0; i < IO_OUTCOME_LIMIT; i++)
        total->outcomes[i] += sum->outcomes[i];
    total->short_transfers += sum->short_transfers;
    total->queued += sum->queued;
    total->queued_ns += sum->queued_ns;
}

static void add_to_totals(struct io *io, const struct io_event *call)
{
    bool is_read = call->op == IO_FILE_READ || call->op == IO_NETWORK_READ;
    io->has_probe = true;
    if (!is_read && call->op != IO_FILE_WRITE && call->op != IO_NETWORK_WRITE)
        return;
    io->seen[!is_read] += call->bytes;
    io->counted[!is_read] += call->via == IO_VIA_UNCOUNTED ? 0 : call->bytes;
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct io *io = state;
    if (event->kind == EVENT_IO_START) {
        const struct io_start_event *start = &event->fields->io_start;
        row_of(&io->open, (struct io_subject){event->subject, start->op})->sum.calls++;
        return;
    }
    const struct io_event *call = &event->fields->io;
    bool is_monitored = call->via == IO_VIA_MONITOR;
    if (is_monitored)
        row_of(&io->open, (struct io_subject){event->subject, call->op})->sum.calls--;
    if (!query_covers_whole(io->query, track_place(track)))
        return;
    struct io_sum sum = {
        .calls = call->calls,
        .bytes = call->bytes,
        .ns = ticks_to_ns(call->duration, event->tick_length),
        .short_transfers = call->outcome == IO_DONE && call->expected > 0 &&
                           call->bytes < (uint64_t)call->expected,
        .queued = call->queued_ns >= 0,
        .queued_ns = (uint64_t)MAX(call->queued_ns, 0),
    };
    sum.outcomes[call->outcome < IO_OUTCOME_LIMIT ? call->outcome : IO_DONE] = call->calls;
    io_rows_add(&io->all,
                (struct io_subject){event->subject, call->op, call->device, is_monitored,
                                    activity_of(track)},
                &sum);
    if (!is_monitored)
        add_to_totals(io, call);
}

struct io *io_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_IO, EVENT_IO_START, 0};
    struct io *io = NEW(struct io);
    io->query = analysis->query;
    trace_observe(analysis->trace, (struct observer){io, .on_kind = on_kind, .kinds = kinds});
    return io;
}

/* Those that were still open when the trace ended. */
static void add_unended(struct io *io)
{
    vector_each (open, &io->open.rows) {
        uint64_t count = open->sum.calls;
        if ((int64_t)count > 0)
            io_rows_add(&io->all,
                        (struct io_subject){open->subject.path, open->subject.op, IO_DEVICE_UNKNOWN,
                                            true, ACTIVITY_OTHER},
                        &(struct io_sum){.calls = count, .outcomes[IO_ABANDONED] = count});
    }
}

static void add_findings(const struct analysis *analysis)
{
    struct {
        uint64_t count;
        struct text example;
    } cut_short = {0}, abandoned = {0};
    vector_each (row, &analysis->io->all.rows) {
        struct text path = trace_name(analysis->trace, (uint32_t)row->subject.path);
        cut_short.example = cut_short.count ? cut_short.example : path;
        abandoned.example = abandoned.count ? abandoned.example : path;
        cut_short.count += row->sum.short_transfers;
        abandoned.count += row->sum.outcomes[IO_ABANDONED];
    }
    if (cut_short.count > 0)
        result_finding(analysis->result, SEVERITY_WARNING, "short-transfer",
                       format("%s moved fewer bytes than expected, first on %s.",
                              show_plural(cut_short.count, "I/O operation"),
                              cut_short.example.bytes),
                       "A file may be cut short, or a read was not repeated. `--view io` counts "
                       "them by path.");
    if (abandoned.count > 0)
        result_finding(analysis->result, SEVERITY_WARNING, "abandoned-io",
                       format("%s began and never ended, first on %s.",
                              show_plural(abandoned.count, "I/O operation"),
                              abandoned.example.bytes),
                       "Finish, fail or cancel each, on error paths too. `--view io` counts them "
                       "by path.");
}

void io_finish(const struct analysis *analysis)
{
    struct io *io = analysis->io;
    struct result *result = analysis->result;
    const struct totals_event *totals = &analysis->system->totals;
    bool is_whole = trace_is_whole(analysis->trace) && !query_filters(analysis->query);
    if (is_whole && !analysis->trace->file.is_running)
        add_unended(io);
    const struct {
        const char *seen;
        const char *kernel;
        const char *unattributed;
        int64_t total;
        uint64_t own;
    } sides[] = {
        {"read_bytes", "kernel_read_bytes", "unattributed_read_bytes", totals->read,
         totals->own_read},
        {"written_bytes", "kernel_written_bytes", "unattributed_written_bytes", totals->written,
         totals->own_written},
    };
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        bool is_known = io->has_probe && is_whole && sides[i].total >= 0;
        uint64_t programs = (uint64_t)sides[i].total - MIN(sides[i].own, (uint64_t)sides[i].total);
        result_fact(result, sides[i].seen, value_if(io->has_probe, uint_value(io->seen[i])));
        result_fact(result, sides[i].kernel, value_if(is_known, uint_value(programs)));
        result_fact(result, sides[i].unattributed,
                    value_if(is_known, int_value((int64_t)(programs - io->counted[i]))));
    }
    add_findings(analysis);
}
