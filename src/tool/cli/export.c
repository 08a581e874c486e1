/* sonde export */
#include "tool/export/export.h"

#include "tool/analysis/health.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"

static const struct option options[] = {
    {"format", 'f', "FORMAT",
     "jsonl (the default): one JSON object for each event; inference-json: each step entered and "
     "left; safetensors: the tensors that `record --dump` kept; coz: the experiments of `record "
     "--causal`"},
    {"output", 'o', "FILE", "write there, not to standard output"},
    {0},
};

static int run(struct arguments *arguments)
{
    const char *path = single_operand(arguments, DEFAULT_TRACE);
    const char *name = option_value(arguments, "format");
    static void (*const exporters[])(struct trace *, FILE *) = {export_jsonl, export_inference_json,
                                                                export_safetensors, export_coz};
    size_t chosen =
        name ? choose("format", name,
                      (const char *[]){"jsonl", "inference-json", "safetensors", "coz", NULL})
             : 0;
    struct output *output = output_open(option_value(arguments, "output"), path);
    struct trace *trace = trace_new(path);
    exporters[chosen](trace, output->stream);
    output_commit(output);
    struct result health = {0};
    health_findings(trace, &health);
    present_warnings(&health);
    return STATUS_FINE;
}

const struct command export_command = {
    .name = "export",
    .about = "Write a trace's events for other tools",
    .usage = "[TRACE] [OPTIONS]",
    .options = options,
    .examples = "  sonde export trace.sonde --format jsonl -o trace.jsonl\n"
                "  sonde export trace.sonde --format inference-json -o steps.json\n",
    .run = run,
};
