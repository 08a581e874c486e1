/* Chrome's trace events.
 *
 * Tracy's importer sorts by time alone, and wants numbers for pid and tid. So a slice is a B and an
 * E, in their order, and a lane that is no thread gets a tid that no thread has. */
#include <inttypes.h>

#include "tool/base/json.h"
#include "tool/export/export.h"

static const uint32_t MADE_UP_TIDS = 1U << 30;

struct chrome {
    FILE *out;
    const char *separator;
    struct map pids;
};

static void open_event(struct chrome *chrome, char phase, const struct timeline_lane *lane,
                       uint64_t time, struct text name)
{
    fprintf(chrome->out,
            "%s{\"ph\":\"%c\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"ts\":%" PRIu64 ".%03u",
            chrome->separator, phase, lane->pid,
            lane->owns_tid ? lane->tid : MADE_UP_TIDS + lane->id, time / 1000,
            (unsigned)(time % 1000));
    chrome->separator = ",\n";
    if (name.bytes) {
        fputs(",\"name\":", chrome->out);
        json_write_text(chrome->out, name);
    }
}

static void close_event(struct chrome *chrome, const sonde_field *fields, size_t count)
{
    if (count > 0) {
        fputs(",\"args\":", chrome->out);
        json_write_fields(chrome->out, fields, count);
    }
    putc('}', chrome->out);
}

static void write_name(struct chrome *chrome, const struct timeline_lane *lane, const char *of,
                       struct text name)
{
    open_event(chrome, 'M', lane, 0, text_of(of));
    close_event(chrome,
                &(sonde_field){"name", SONDE_FIELD_TEXT, 0, name.size, {.text = name.bytes}}, 1);
}

static void on_lane(void *state, const struct timeline_lane *lane)
{
    struct chrome *chrome = state;
    if (!map_holds_of(&chrome->pids, lane->pid))
        write_name(chrome, lane, "process_name", lane->process);
    map_number_of(&chrome->pids, lane->pid);
    if (lane->kind != LANE_COUNTER)
        write_name(chrome, lane, "thread_name", lane->name);
}

static void write_start(struct chrome *chrome, char phase, const struct slice *slice)
{
    sonde_field details[MOST_DETAILS];
    open_event(chrome, phase, slice->lane, slice->start, slice->name);
    fprintf(chrome->out, ",\"cat\":\"%s\"", slice->category);
    close_event(chrome, details, slice_details(slice, details));
    if (!slice->flow_in && !slice->flow_out)
        return;
    open_event(chrome, slice->flow_in ? 'f' : 's', slice->lane, slice->start, text_of("flow"));
    fprintf(chrome->out, ",\"cat\":\"flow\",\"id\":\"0x%" PRIx64 "\"%s}",
            slice->flow_in | slice->flow_out, slice->flow_in ? ",\"bp\":\"e\"" : "");
}

static void on_begin(void *state, const struct slice *slice)
{
    write_start(state, 'B', slice);
}

static void on_end(void *state, const struct slice *slice)
{
    open_event(state, 'E', slice->lane, slice->start + slice->duration, (struct text){0});
    close_event(state, &(sonde_field){"unfinished", SONDE_FIELD_INT, .value.i = 1},
                slice->is_unfinished);
}

/* A flow's end must lie in a slice. */
static void on_mark(void *state, const struct slice *slice)
{
    bool has_flow = slice->flow_in || slice->flow_out;
    write_start(state, has_flow ? 'B' : 'i', slice);
    if (has_flow)
        on_end(state, slice);
}

/* Tracy names a plot by the key. */
static void on_counter(void *state, const struct timeline_lane *lane, uint64_t time, double value)
{
    open_event(state, 'C', lane, time, lane->name);
    close_event(state, &(sonde_field){lane->name.bytes, SONDE_FIELD_REAL, .value.real = value}, 1);
}

void export_chrome(const struct export_job *job)
{
    struct chrome chrome = {job->output->stream, "{\"traceEvents\":[\n"};
    timeline_read(job->trace, job->window,
                  (struct timeline_sink){&chrome, on_lane, on_begin, on_end, on_mark, on_counter,
                                         .wants_fields = true, .wants_workers = true});
    fprintf(chrome.out, "%s\n],\"displayTimeUnit\":\"ns\"}\n",
            chrome.pids.keys.count ? "" : chrome.separator);
}
