/* sonde export */
#include "tool/export/export.h"

#include <unistd.h>

#include "core/quantity.h"
#include "tool/analysis/recording/findings.h"
#include "tool/analysis/report/options.h"
#include "tool/base/files.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"
#include "tool/export/otlp/otlp.h"
#include "tool/render/progress.h"

static const struct format {
    const char *name;
    const char *about;
    void (*write)(const struct export_job *job);
    bool takes_window;
    const char *extensions[3];
} formats[] = {
    {"jsonl", "every event, as one JSON object on each line", export_jsonl, true, {".jsonl"}},
    {"perfetto",
     "the timeline, to open at ui.perfetto.dev",
     export_perfetto,
     true,
     {".pftrace", ".perfetto", ".perfetto-trace"}},
    {"chrome",
     "the timeline in Chrome's JSON format, which Tracy imports too",
     export_chrome,
     true,
     {".json"}},
    {"sqlite",
     "a database of the timeline's slices, tokens, counters and events",
     export_sqlite,
     true,
     {".db", ".sqlite", ".sqlite3"}},
    {"folded",
     "stacks of spans with their times, to draw a flame graph from",
     export_folded,
     true,
     {".folded"}},
    {"otlp",
     "an OpenTelemetry span for each request, which without -o is sent to the address that the "
     "OTEL_* variables give",
     export_otlp,
     true,
     {".otlp"}},
    {"inference-json", "the start and the end of each inference step, as JSON",
     export_inference_json},
    {"safetensors",
     "the whole tensors that `sonde record --dump` kept",
     export_safetensors,
     false,
     {".safetensors"}},
    {"coz",
     "the experiments of `sonde record --causal`, for Coz's viewer",
     export_coz,
     false,
     {".coz"}},
};

static named_values format_values(void)
{
    named_values values = {0};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        *vector_push(&values) = (struct named_value){formats[i].name, formats[i].about};
    return values;
}

static const struct option options[] = {
    {"format", 'f', "FORMAT",
     "Choose the format. The default is the one that the output file's extension names, and "
     "otherwise jsonl.",
     format_values},
    OUTPUT_OPTION,
    {"tokens", 0, "RANGE",
     "Export only the work for these tokens, such as 7, 3-9 or 3-. Tokens count from 0 through the "
     "whole run."},
    SELECTION_OPTIONS,
    {"time", 0, "RANGE",
     "Export only what overlaps this stretch of the recording, such as 1.5s-2s or 90s-."},
    {0},
};

static const struct format *format_for(const char *name, const char *path)
{
    const char *names[COUNT_OF(formats) + 1] = {0};
    const struct format *by_path = formats;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        names[i] = formats[i].name;
        for (size_t j = 0; j < COUNT_OF(formats[i].extensions) && formats[i].extensions[j]; j++)
            by_path = ends_with(text_of(path), formats[i].extensions[j]) ? &formats[i] : by_path;
    }
    return name ? &formats[choose("format", name, names)] : by_path;
}

static struct range parse_time_range(const char *word)
{
    if (!word)
        return (struct range){0};
    char *last = format("%s", word);
    const char *first = strsep(&last, "-");
    struct range range = {true, (int64_t)quantity_of_ns(first),
                          last && *last ? (int64_t)quantity_of_ns(last) : INT64_MAX};
    bool begins_at_0 = !first[0] || (first[0] == '0' && !first[strspn(first, "0.nums")]);
    if (!last || (range.first == 0 && !begins_at_0) || range.last <= range.first)
        fail("--time takes two rising times with their units, such as 1.5s-2s or 90s-, not '%s'",
             word);
    return range;
}

struct reading {
    const struct trace *trace;
    int64_t size;
    struct progress *progress;
};

static void show_progress(void *state)
{
    const struct reading *reading = state;
    progress_show_share(reading->progress,
                        (double)reading->trace->file.size / (double)reading->size,
                        reading->trace->path);
}

static int run(struct arguments *arguments)
{
    const char *path = single_operand(arguments, DEFAULT_TRACE);
    const char *destination = option_value(arguments, "output");
    const struct format *chosen = format_for(option_value(arguments, "format"), destination);
    if (!chosen->takes_window)
        refuse_options(arguments, (const char *[]){"tokens", "time", NULL}, chosen->name);
    struct window window = {parse_time_range(option_value(arguments, "time")),
                            parse_range("tokens", option_value(arguments, "tokens"))};
    bool is_binary = chosen->write == export_perfetto || chosen->write == export_sqlite ||
                     chosen->write == export_safetensors;
    if (is_binary && !destination && isatty(STDOUT_FILENO))
        fail("%s is not for a terminal; name a file with -o", chosen->name);

    struct export_job job = {trace_new(path), output_open(destination, path), window, complain};
    job.trace->selection = chosen_selection(arguments);
    struct reading reading = {job.trace, file_size(path), progress_begin(100)};
    if (reading.size > 0 && (destination || !isatty(STDOUT_FILENO)))
        trace_observe(job.trace, (struct observer){&reading, .on_block = show_progress});
    /* This takes memory, and a failure must not come after the output is in place. */
    struct result state = {0};
    earlier_trace_finding(job.trace, &state);
    chosen->write(&job);
    progress_clear(reading.progress);
    trace_require_selected(job.trace);
    output_commit(job.output);
    live_trace_finding(job.trace, &state);
    vector_each (finding, &state.findings)
        complain(finding->message);
    recording_findings(job.trace, &state);
    present_warnings(&state);
    return STATUS_FINE;
}

const struct command export_command = {
    .name = "export",
    .about = "Write a trace in another tool's format",
    .details = "TRACE is a file that `sonde record` wrote, and the default is trace.sonde. For a "
               "web page or a table of results, use `sonde report` instead. See docs/exports.md.",
    .usage = "[TRACE] [OPTIONS]",
    .options = options,
    .examples = "  sonde export trace.sonde --format perfetto --tokens 0-20 -o trace.pftrace\n"
                "  sonde export trace.sonde -o trace.db\n"
                "  OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 sonde export --format otlp\n",
    .run = run,
};
