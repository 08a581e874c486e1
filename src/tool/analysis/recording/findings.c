/* Findings about the recording itself. */
#include "tool/analysis/recording/findings.h"

#include <signal.h>

#include "tool/base/units.h"
#include "tool/trace/running.h"

void live_trace_finding(const struct trace *trace, struct result *result)
{
    if (trace->file.is_running)
        result_finding(result, SEVERITY_NOTE, "live-trace",
                       format("The recording is still running%s. The figures cover its first %s.",
                              trace->in_flight ? format(", with %s in flight",
                                                        show_plural(trace->in_flight, "request"))
                                               : "",
                              show_duration((double)trace->duration)),
                       format("`sonde top %s` shows it as it goes.", shell_quoted(trace->path)));
}

void earlier_trace_finding(const struct trace *trace, struct result *result)
{
    const char *replacement = trace->file.is_running ? NULL : running_replacement(trace->path);
    if (!replacement)
        return;
    result_headline(result,
                    format("this is the earlier trace: a recording is running in %s", replacement));
    result_finding(result, SEVERITY_NOTE, "earlier-trace",
                   format("This trace is from an earlier run. The recording that will replace it "
                          "is still running, in %s.",
                          replacement),
                   "Name that file to see the one that runs.");
}

static void report_file(const struct trace *trace, struct result *result)
{
    if (trace_is_damaged(trace)) {
        const char *extent = trace->file.damaged_bytes
                                 ? show_plural(trace->file.damaged_bytes, "byte")
                                 : show_plural(trace->malformed_blocks, "block");
        result_finding(
            result, SEVERITY_WARNING, "damaged-trace",
            format("The trace is damaged: %s could not be read. The figures cover the rest.",
                   extent),
            "If this is a copy, compare it with the original.");
    }
    if (!trace->file.has_end && !trace->file.is_running)
        result_finding(
            result, SEVERITY_WARNING, "truncated-trace",
            format("The trace is cut short after %s. The figures cover what comes before.",
                   show_duration((double)trace->duration)),
            "The recorder was killed, the disk filled, or this is a copy of a part of it.");
    if (trace->file.is_import)
        result_fact(result, "skipped_arguments", uint_value(trace->file.skipped_arguments));
    if (trace->file.skipped_arguments > 0)
        result_headline(result, format("imported without %s of events",
                                       show_plural(trace->file.skipped_arguments, "argument")));
    if (trace->file.has_ring_merged)
        result_finding(
            result, SEVERITY_NOTE, "recovered",
            format("The program did not finish its trace. The last events come from %s.ring.",
                   trace->path),
            "Keep the two files together.");
    if (trace->unknown_events > 0)
        result_finding(result, SEVERITY_NOTE, "unknown-events",
                       format("Skipped %s of kinds that this Sonde does not know.",
                              show_plural(trace->unknown_events, "event")),
                       "A newer Sonde can show them.");
}

static void report_losses(const struct trace *trace, struct result *result)
{
    if (trace->dropped > 0)
        result_finding(result, SEVERITY_WARNING, "dropped-events",
                       format("%s of %s were dropped, so counts and totals are too low.",
                              show_count(trace->dropped),
                              show_plural(trace->dropped + trace->events, "event")),
                       "Record with --lossless, or with a larger --buffer.");
    if (trace->overwritten > 0)
        result_finding(result, SEVERITY_NOTE, "overwritten",
                       format("The flight recorder kept the newest %s, and wrote over %s.",
                              show_plural(trace->events, "event"), show_count(trace->overwritten)),
                       "A larger ring reaches further back.");
    if (trace->pauses > 0)
        result_finding(
            result, SEVERITY_NOTE, "paused",
            format("The recording was resumed after %s.", show_plural(trace->pauses, "pause")),
            "The figures cover the time in which it ran.");
    if (trace->cut > 0)
        result_finding(result, SEVERITY_NOTE, "shortened",
                       format("Shortened %s with text or arguments past Sonde's limits.",
                              show_plural(trace->cut, "event")),
                       "docs/format.md lists the limits.");
    if (trace->too_deep > 0)
        result_finding(result, SEVERITY_WARNING, "nested-too-deep",
                       format("Left out %s, nested deeper than Sonde follows.",
                              show_plural(trace->too_deep, "span")),
                       "Look for a SONDE_BEGIN without its SONDE_END.");
}

static void report_ending(const struct trace *trace, struct result *result)
{
    int signal = (int)MIN(trace->exit.signal, NSIG);
    if (signal > 0 && !is_request_to_stop(signal))
        result_finding(result, SEVERITY_WARNING, "killed",
                       format("The program died of signal %d (%s).", signal, strsignal(signal)),
                       "All that it recorded until then is here.");
    if (trace->exit.status > 0 && trace->exit.status != 128 + SIGINT && signal <= 0)
        result_finding(result, SEVERITY_NOTE, "exit-status",
                       format("The program ended with status %d.", (int)trace->exit.status),
                       "The figures cover what it did until then.");
    if (trace->unfinished > 0)
        result_finding(result, SEVERITY_NOTE, "unfinished-spans",
                       format("%s did not end in this trace%s%s.",
                              show_plural(trace->unfinished, "span"),
                              trace->left_open.count ? ". Open at the end: " : "",
                              built(&trace->left_open).bytes),
                       "Totals leave such spans out. The spans view counts them by name.");
}

static void report_batches(const struct trace *trace, struct result *result)
{
    enum {
        TAKING_TURNS = 3
    };
    if (trace->failed_batches > 0)
        result_finding(result, SEVERITY_NOTE, "failed-batches",
                       format("%s failed.", show_plural(trace->failed_batches, "batch")),
                       "Speeds leave such batches out. Their operations are in the phase `other`.");
    if (trace->context_switches >= TAKING_TURNS)
        result_finding(
            result, SEVERITY_WARNING, "old-trace",
            "An older Sonde recorded this, and did not say whether one of the contexts that take "
            "turns drafts for another. If so, requests, token counts and speeds are not the "
            "program's.",
            "The times of operations hold. Record the program again for the rest.");
}

void recording_findings(const struct trace *trace, struct result *result)
{
    report_file(trace, result);
    report_losses(trace, result);
    report_ending(trace, result);
    report_batches(trace, result);
    const char *problem = trace_selection_problem(trace);
    if (problem)
        result_finding(result, SEVERITY_WARNING, "no-match", problem, "Choose one of those.");
    bool has_host_time = trace_main_model(trace)->about.host_time;
    vector_each (model, &trace->models)
        has_host_time |= (*model)->is_used && (*model)->about.host_time;
    if (has_host_time)
        result_finding(
            result, SEVERITY_NOTE, "host-time",
            "The model runs on a device, and its steps are timed on the host. These are not the "
            "device's own times.",
            "They include queueing, and any wait for the device, as when statistics are taken.");
    vector_each (notice, &trace->notices)
        result_finding(result, notice->is_warning ? SEVERITY_WARNING : SEVERITY_NOTE,
                       notice->code.bytes, notice->message.bytes, notice->hint.bytes);
}
