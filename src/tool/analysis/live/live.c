/* Puts the parts of `sonde top` together, and says what they cover. */
#include "tool/analysis/live/live.h"

#include <inttypes.h>

#include "core/ring/drain.h"
#include "tool/analysis/hangs/hangs.h"
#include "tool/analysis/live/lately.h"
#include "tool/analysis/live/requests.h"
#include "tool/analysis/recording/findings.h"
#include "tool/analysis/requests/findings.h"
#include "tool/analysis/requests/speculation.h"
#include "tool/analysis/steps/faults.h"
#include "tool/base/units.h"
#include "tool/model/progress.h"

struct live {
    struct query query;
    struct analysis analysis;
    struct lately *lately;
    struct live_requests *requests;
};

struct live *live_begin(struct trace *trace)
{
    struct live *live = NEW(struct live);
    live->analysis = (struct analysis){trace, &live->query};
    live->analysis.hangs = hangs_begin(&live->analysis);
    live->analysis.request_findings = request_findings_begin(&live->analysis);
    live->analysis.speculation = speculation_begin(&live->analysis);
    trace->omits_shapes = true;
    live->lately = lately_begin(trace);
    live->requests = live_requests_begin(&live->analysis);
    return live;
}

static const char *show_age(uint64_t ns)
{
    uint64_t seconds = ns / 1000000000;
    uint64_t minutes = seconds / 60;
    uint64_t hours = minutes / 60;
    return hours >= 48   ? format("%" PRIu64 " d %" PRIu64 " h", hours / 24, hours % 24)
           : hours > 0   ? format("%" PRIu64 " h %" PRIu64 " min", hours, minutes % 60)
           : minutes > 0 ? format("%" PRIu64 " min %" PRIu64 " s", minutes, seconds % 60)
           : seconds > 0 ? format("%" PRIu64 " s", seconds)
                         : show_duration((double)ns);
}

static uint64_t silent_ns(const struct trace *trace)
{
    uint64_t written = trace->file.written_unix_ns;
    return written ? MAX(clock_ns(CLOCK_REALTIME), written) - written : 0;
}

static const char *state_words(const struct trace *trace)
{
    const char *age = show_age(trace->duration);
    if (trace->file.is_running)
        return format("recording for %s%s", age,
                      trace->file.bytes_ahead > 0 ? ", catching up" : "");
    if (!trace->file.has_end)
        return format("the recording was cut short after %s", age);
    return format("the recording has ended, after %s", age);
}

static const char *model_words(const struct trace *trace)
{
    size_t leaders = trace_leaders(trace);
    return leaders > 1 ? show_plural(leaders, "model") : trace_main_model(trace)->label;
}

static void add_coverage(const struct trace *trace, struct result *result)
{
    uint64_t unread = MIN(trace->file.unread_ns, trace->duration);
    result_fact(result, "running", bool_value(trace->file.is_running));
    result_fact(result, "duration_ns", uint_value(trace->duration));
    result_fact(result, "unread_ns", uint_value(unread));
    result_fact(result, "started_unix_ns",
                value_if(trace->recording.unix_ns, uint_value(trace->recording.unix_ns)));
    result_fact(result, "dropped", uint_value(trace->dropped));
    if (unread > 0)
        result_headline(
            result,
            format(
                "this covers the last %s, and numbers its requests from 0 again, unlike a report",
                show_age(trace->duration - unread)));
    if (trace->file.is_running && silent_ns(trace) >= sample_life_ns(trace))
        result_finding(
            result, SEVERITY_NOTE, "silent-recording",
            format("The recorder has written nothing for %s, so these figures are that old.",
                   show_age(silent_ns(trace))),
            "It is paused or stopped, its disk is full, or the program records itself and is idle. "
            "Under --ring it writes only snapshots.");
}

/* They take the place of the second table, since later ones give way on a small screen. */
static void add_threads_of_hang(const struct analysis *analysis)
{
    struct result *result = analysis->result;
    struct table *threads =
        hangs_go_on(analysis->hangs) ? hangs_add_threads(analysis, analysis->hangs) : NULL;
    if (!threads)
        return;
    result->tables.items[result->tables.count - 1] = result->tables.items[1];
    result->tables.items[1] = threads;
}

static struct result *result_now(const struct live *live, const char *name)
{
    struct analysis analysis = live->analysis;
    const struct trace *trace = analysis.trace;
    struct result *result = analysis.result = NEW(struct result);
    result_headline(result, name, model_words(trace), state_words(trace));
    result_fact(result, "trace", string_value(name));
    add_coverage(trace, result);
    const char *counts = live_requests_add(live->requests, result);
    result_headline(result, trace_is_loading(trace) ? "loading a model" : NULL, counts);
    add_threads_of_hang(&analysis);
    lately_facts(live->lately, result);
    lately_ops(live->lately, result);

    fault_findings(trace, false, result);
    hangs_add_finding(&analysis, analysis.hangs);
    request_findings_add(&analysis, analysis.request_findings);
    speculation_findings(&analysis);
    recording_findings(trace, result);
    result_sort_findings(result);
    if (!trace->file.is_running)
        result->next = format("sonde report %s", shell_quoted(name));
    return result;
}

/* Under --keep, the recorder writes nothing for some seconds in which nothing happens. */
static uint64_t unwritten_ns(const struct trace *trace)
{
    const uint64_t flush_ns = DRAIN_IDLE_MS * 1000000ULL;
    if (trace->history.first_part == 0 || !trace->file.is_running || trace->file.bytes_ahead > 0)
        return 0;
    return MAX(MIN(silent_ns(trace), sample_life_ns(trace) - 3 * flush_ns), flush_ns) - flush_ns;
}

struct result *live_result(const struct live *live, const char *name)
{
    struct trace *trace = live->analysis.trace;
    uint64_t written = trace->duration;
    trace->duration += unwritten_ns(trace);
    struct result *result = result_now(live, name);
    trace->duration = written;
    return result;
}
