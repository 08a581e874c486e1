/* What a report says of a recording that is made with --keep. */
#include "tool/analysis/recording/history.h"

#include <inttypes.h>
#include <signal.h>

#include "tool/base/units.h"
#include "tool/trace/kept_folder.h"

static void add_sample(const struct analysis *analysis)
{
    uint64_t passes = 0;
    uint64_t untimed = 0;
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++) {
        struct phase_totals all = overview_in_all(analysis->overview, phase);
        passes += all.batches;
        untimed += all.untimed_batches;
    }
    if (untimed == 0)
        return;
    result_fact(analysis->result, "passes", uint_value(passes));
    result_fact(analysis->result, "timed_passes", uint_value(passes - untimed));
    if (analysis->trace->nodes.count > 1)
        result_headline(analysis->result,
                        format("operations are those of a sample: %s of %s",
                               show_count(passes - untimed), show_plural(passes, "pass")));
}

void history_facts(const struct analysis *analysis)
{
    const struct history *history = &analysis->trace->history;
    struct result *result = analysis->result;
    add_sample(analysis);
    if (!history->folder)
        return;
    result_fact(result, "runs", uint_value(history->runs));
    result_fact(result, "reduced_requests", uint_value(history->reduced_requests));
    result_fact(result, "forgotten_requests", uint_value(history->forgotten_requests));
    result_fact(result, "events_from_ns", uint_value(history->events_from));
    uint64_t duration = analysis->trace->duration;
    if (history->events_from > 0 || history->runs > 1)
        result_headline(
            result, format("kept for %s", show_duration((double)duration)),
            history->runs > 1 ? show_plural(history->runs, "run") : NULL,
            history->events_from
                ? format("single tokens and operations for the last %s",
                         show_duration((double)(duration - MIN(history->events_from, duration))))
                : NULL);
}

static void add_earlier(struct result *result, const struct earlier_finding *earlier, uint64_t now)
{
    const struct notice_event *notice = &earlier->notice;
    enum severity severity = notice->is_warning > 1 ? SEVERITY_ERROR : SEVERITY_WARNING;
    const char *when = format("%s of the recording, %s %s before its end",
                              show_plural(earlier->parts, "older part"),
                              earlier->parts > 1 ? "the last of which ended" : "which ended",
                              show_duration((double)(now - MIN(earlier->time, now))));
    struct finding *finding = NULL;
    vector_each (known, &result->findings) {
        if (!finding && text_equal(text_of(known->code), notice->code) &&
            known->severity <= severity)
            finding = known;
    }
    if (finding)
        finding->message = format("%s This was also found in %s.", finding->message, when);
    else
        finding =
            result_finding(result, severity, notice->code.bytes,
                           format("In %s: %s", when, notice->message.bytes), notice->hint.bytes);
    finding_fact(finding, "older_parts", uint_value(earlier->parts));
}

/* The one that was asked for, or else the newest. */
static void add_slow_requests(const struct analysis *analysis)
{
    const struct history *history = &analysis->trace->history;
    uint64_t count = 0;
    uint64_t newest = 0;
    vector_each (request, &history->slow_requests) {
        count += trace_holds_request(analysis->trace, *request);
        newest = trace_holds_request(analysis->trace, *request) ? *request : newest;
    }
    if (count == 0)
        return;
    struct finding *finding =
        result_finding(analysis->result, SEVERITY_NOTE, "slow-requests-kept",
                       format("The events around %s are kept, each in a file of its own.",
                              show_plural(count, "older slow request")),
                       format("For request %" PRIu64 ": `sonde report %s --view tokens`.", newest,
                              shell_quoted(kept_request_path(history->folder, newest))));
    finding_fact(finding, "requests", uint_value(count));
    finding_fact(finding, "request", uint_value(newest));
}

static void add_extent(const struct trace *trace, struct result *result)
{
    const struct history *history = &trace->history;
    if (history->is_excerpt)
        result_finding(result, SEVERITY_NOTE, "excerpt",
                       "These are the events around one slow request of a longer recording.",
                       "Other requests may lack their beginning, and have other numbers there.");
    else if (!history->folder && history->first_part > 1 && !trace->follower.wait)
        result_finding(result, SEVERITY_NOTE, "excerpt",
                       "This is one file of a longer recording, which was made with --keep.",
                       "For all of it, name the link that lies beside its folder.");
    else if (history->folder && history->first_part > 1)
        result_finding(
            result, SEVERITY_NOTE, "oldest-forgotten",
            format("The recording reached its limit, and its oldest %s gone. The "
                   "figures cover the last %s.",
                   history->forgotten_requests
                       ? format("%s are", show_plural(history->forgotten_requests, "request"))
                       : "part is",
                   show_duration((double)trace->duration)),
            "A larger --keep reaches further back.");
    if (history->lost_parts > 0)
        result_finding(result, SEVERITY_WARNING, "parts-lost",
                       format("The recording lacks %s, and the requests that were in them.",
                              show_plural(history->lost_parts, "part")),
                       "The disk was full, files were removed, or events came faster than they "
                       "could be reduced. The recorder's standard error says which.");
}

void history_findings(const struct analysis *analysis)
{
    const struct trace *trace = analysis->trace;
    const struct history *history = &trace->history;
    int signal = (int)MIN(history->last_signal, NSIG);
    if (history->killed_runs > 0)
        result_finding(analysis->result, SEVERITY_WARNING, "killed",
                       format("The program died in %s, last of signal %d (%s).",
                              show_plural(history->killed_runs, "earlier run"), signal,
                              strsignal(signal)),
                       "All that it recorded until then is here.");
    if (trace->selection.part)
        return;
    add_extent(trace, analysis->result);
    add_slow_requests(analysis);
    if (!query_filters(analysis->query)) {
        vector_each (earlier, &history->findings)
            add_earlier(analysis->result, earlier, trace->duration);
    }
}
