/* sonde record */
#include "tool/collect/record.h"

#include <errno.h>
#include <stdio.h>

#include "core/python.h"
#include "core/quantity.h"
#include "core/ring/ring.h"
#include "tool/analysis/report/options.h"
#include "tool/base/output.h"
#include "tool/base/units.h"
#include "tool/cli/commands.h"
#include "tool/collect/follow.h"
#include "tool/collect/reduce.h"
#include "tool/export/export.h"
#include "tool/export/otlp/otlp.h"
#include "tool/render/render.h"

/* As env(1) uses them. */
enum {
    STATUS_OWN_FAILURE = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127
};

static const struct option options[] = {
    {"output", 'o', "FILE", "Write the trace to FILE. The default is " DEFAULT_TRACE "."},
    {"quiet", 'q', NULL, "Print no summary when the command ends."},
    {"no-text", 0, NULL,
     "Keep prompts, generated text, token ids and the command's arguments out of the trace."},
    {"wait", 0, "TIME",
     "After the command ends, go on recording the processes that it left running, such as a "
     "daemon, for up to TIME. The default is 5s. Give 'all' to wait until the last one ends, or 0 "
     "not to wait. Ctrl-C ends the wait and leaves them running."},

    {"ops", 0, "MODE",
     "Choose how ggml's operations are timed. 'auto', the default, times every operation, and each "
     "thread's waits in a sample of the tokens. 'waits' times those in every token, and 'nodes' in "
     "none. 'callback' stops the graph after each operation, which slows the run. 'off' times no "
     "operations, in PyTorch and ONNX Runtime too."},
    {"steps", 0, "NAMES",
     "Of the inference steps that an engine marks, record only these, such as attn,mlp. For a "
     "Hugging Face decoder, this turns them on."},
    {"gpu", 0, NULL,
     "Record GPU kernels, copies and memory in CUDA, HSA, Vulkan and OpenCL, and the card's clocks "
     "and power. On CUDA and Vulkan, this gives llama.cpp's operations their times."},
    {"heap", 0, NULL, "Count memory allocations, and sample their call stacks."},
    {"stacks", 0, NULL,
     "Sample the program's call stacks, to find the functions that take the time between the "
     "operations, such as a grammar's. This needs perf events; see docs/stacks.md."},
    {"counters", 0, NULL, "Count each layer's cache hits, if the CPU has hardware counters."},
    {"no-io", 0, NULL, "Do not record the program's reads and writes."},
    {"no-patch", 0, NULL,
     "Do not hook a ggml that is linked statically, which changes the program's code in memory."},
    {"no-python", 0, NULL,
     "Do not watch the models of a Python program, unless it asks for that itself. "
     "SONDE_PYTHON=off does the same for the processes that inherit it."},

    {"tensors", 0, NULL,
     "Record statistics and a short summary of the values of every operation's output. `sonde "
     "check` then finds the first NaN, and `sonde diff` where two runs part."},
    {"watch", 0, NULL,
     "Record statistics of each layer's output and of the logits. This costs less than --tensors, "
     "and shows the layer in which values go wrong."},
    {"logits", 0, NULL,
     "Record a sample of the logits at each position, from which `sonde diff` computes the KL "
     "divergence between two runs. --tensors includes this."},
    {"only", 0, "PATTERNS",
     "With --tensors, record only the tensors whose name or weight matches one of these patterns, "
     "such as 'ffn_*,l_out-3'."},
    {"layer", 0, "RANGE", "With --tensors, record only the tensors of these layers, such as 0-3."},
    {"positions", 0, "RANGE",
     "With --tensors or --logits, record values only at these token positions, such as 10-20. "
     "Position 0 is the first token of the prompt."},
    {"tokens", 0, "RANGE", "This is another name for --positions."},
    {"dump", 0, "PATTERNS",
     "Keep every value of the tensors that match these patterns, and write them to a .safetensors "
     "file beside the trace. This turns on --tensors."},
    {"follow", 0, "TRACE",
     "Make the program generate the tokens that were generated in TRACE, so that the two runs can "
     "be compared at every position."},
    {"verify", 0, NULL,
     "Check that ggml's operations compute the right values, by computing them again outside the "
     "program. This covers each kind of operation, in a sample of layers and tokens."},
    {"verify-all", 0, NULL,
     "Check every value of every ggml operation, where --verify checks a sample. This is very "
     "slow."},

    {"keep", 0, "SIZE",
     "Record a server for weeks within SIZE of disk, such as 1G. The trace keeps each request's "
     "times and token counts. Operations are timed only after a slow token, and in a rare sample."},
    {"ring", 0, "SIZE",
     "Run as a flight recorder, which holds only the newest SIZE of each process's events, such as "
     "64M, in memory. It writes them to a file when the program ends, at its first error, such as "
     "a NaN, and when you send SIGUSR1 to `sonde record`."},
    {"slow-token", 0, "TIME",
     "Treat a token that takes longer than TIME, such as 250ms, as slow. After a slow token, "
     "--ring writes a snapshot and --keep times the operations."},
    {"pausable", 0, NULL,
     "Start recording at once, and pause or resume it each time you send SIGUSR2 to `sonde "
     "record`."},
    {"paused", 0, NULL,
     "Start with recording paused. Send SIGUSR2 to `sonde record`, which prints its pid, to resume "
     "it, and again to pause it."},
    {"otlp", 0, NULL,
     "Also send each request to an OpenTelemetry collector as it ends. Set the address in "
     "OTEL_EXPORTER_OTLP_ENDPOINT."},
    {"buffer", 0, "SIZE",
     "Let each process use up to SIZE of memory for events that are not yet written. The default "
     "is 20M."},
    {"lossless", 0, NULL,
     "Make the program wait when its buffer is full. Without this, events that find no room are "
     "dropped and counted."},

    {"causal", 0, NULL,
     "Measure how much the whole program would gain if a span were faster, by pausing the other "
     "threads while that span runs. The program must mark its progress with SONDE_PROGRESS()."},
    {"spans", 0, "NAMES", "With --causal, try only the spans of these names."},
    {"speedup", 0, "SHARES", "With --causal, try only these speedups, such as 20%,50%."},
    {"progress", 0, "NAME",
     "With --causal, measure the gain at this progress point. The default is the first one that "
     "the program reaches."},
    {"experiment", 0, "TIME",
     "With --causal, measure each speedup for about TIME. The default is 50ms."},
    {0},
};

static uint64_t chunks_from(const struct arguments *arguments)
{
    const char *name = option_value(arguments, "ring") ? "ring" : "buffer";
    const char *size = option_value(arguments, name);
    uint64_t chunks = size ? quantity_of_bytes(size) / RING_CHUNK_SIZE : RING_DEFAULT_CHUNKS;
    if (chunks < RING_MIN_CHUNKS || chunks > RING_MAX_CHUNKS)
        fail("--%s takes a size between 64K and 1G, such as 16M, not '%s'", name, size);
    return chunks;
}

static void choose_tensors(const struct arguments *arguments, struct session *session)
{
    struct range layers = parse_range("layer", option_value(arguments, "layer"));
    const char *spelling = option_value(arguments, "positions") ? "positions" : "tokens";
    struct range positions = parse_range(spelling, option_value(arguments, spelling));
    bool wants_all = option_value(arguments, "tensors") || option_value(arguments, "dump");
    session->tensors = option_value(arguments, "watch") ? TENSORS_WATCH
                       : wants_all                      ? TENSORS_ALL
                                                        : TENSORS_OFF;
    session->logits = option_value(arguments, "logits") != NULL;
    session->lossless |=
        (session->tensors == TENSORS_ALL || session->logits) && !session->overwrite;
    session->first_layer = layers.is_set ? (uint64_t)layers.first + 1 : 0;
    session->last_layer = layers.is_set ? (uint64_t)layers.last + 1 : UINT64_MAX;
    session->first_position = (uint64_t)positions.first;
    session->last_position = positions.is_set ? (uint64_t)positions.last : UINT64_MAX;
    bool has_filter =
        layers.is_set || option_value(arguments, "only") || (positions.is_set && !session->logits);
    if (!session->tensors && has_filter)
        fail("--only, --layer and --positions choose among tensors; add --tensors");
    if (option_value(arguments, "watch") && option_value(arguments, "tensors"))
        fail("--watch keeps a part of what --tensors does; give one of them");
    if (session->tensors && session->ops == OPS_OFF)
        fail("tensors are read where operations are timed, so they do not go with --ops off");
    if (session->omit_content && option_value(arguments, "dump"))
        fail("whole tensors give the text away, so --dump does not go with --no-text");
    if (session->omit_content && session->logits)
        fail("logits give the text away, so --logits does not go with --no-text");
}

/* The GPU's probes give the name of a wrong kernel. */
static void choose_verification(const struct arguments *arguments, struct session *session)
{
    session->verify = option_value(arguments, "verify-all") ? VERIFY_ALL
                      : option_value(arguments, "verify")   ? VERIFY_SAMPLE
                                                            : VERIFY_OFF;
    if (!session->verify)
        return;
    refuse_options(arguments, (const char *[]){"ring", "keep", "causal", NULL},
                   "a recording with --verify");
    if (session->ops == OPS_OFF)
        fail(
            "operations are verified where they are timed, so --verify does not go with --ops off");
    session->lossless = session->gpu = true;
}

static uint64_t experiment_ns_from(const struct arguments *arguments)
{
    if (!option_value(arguments, "causal")) {
        refuse_options(arguments,
                       (const char *[]){"spans", "speedup", "progress", "experiment", NULL},
                       "a recording without --causal");
        return 0;
    }
    const char *length = option_value(arguments, "experiment");
    uint64_t ns = quantity_of_ns(length ? length : "50ms");
    if (ns == 0)
        fail("--experiment takes a time with its unit, such as 200ms, not '%s'", length);
    return ns;
}

/* NULL if none are given. */
static const char *speedups_from(const struct arguments *arguments)
{
    option_list given = option_items(arguments, "speedup");
    string_builder thousandths = {0};
    vector_each (word, &given)
        append_format(&thousandths, "%s%.0f", thousandths.count ? "," : "",
                      MAX(parse_speedup(*word) * 1000, 1));
    return thousandths.items;
}

static struct session session_from(const struct arguments *arguments)
{
    static const char *const modes[] = {
        [OPS_AUTO] = "auto",   [OPS_CALLBACK] = "callback", [OPS_OFF] = "off",
        [OPS_NODES] = "nodes", [OPS_WAITS] = "waits",       NULL};
    const char *ops = option_value(arguments, "ops");
    const char *slow = option_value(arguments, "slow-token");
    struct session session = {
        .chunk_count = chunks_from(arguments),
        .lossless = option_value(arguments, "lossless") != NULL,
        .overwrite = option_value(arguments, "ring") != NULL,
        .slow_token_ns = slow ? quantity_of_ns(slow) : 0,
        .paused = option_value(arguments, "paused") != NULL,
        .omit_content = option_value(arguments, "no-text") != NULL,
        .samples_detail = option_value(arguments, "keep") != NULL,
        .ops = ops ? choose("mode", ops, modes) : OPS_AUTO,
    };
    if (session.overwrite && (session.lossless || option_value(arguments, "buffer")))
        fail("--ring writes over old events in a buffer of its own size, so it does not go with "
             "--%s",
             session.lossless ? "lossless" : "buffer");
    if (slow && session.slow_token_ns == 0)
        fail("--slow-token takes a time with its unit, such as 250ms or 1.5s, not '%s'", slow);
    if (slow && !session.overwrite && !session.samples_detail)
        fail("--slow-token takes snapshots of a flight recorder; add --ring 16M, or --keep 1G");
    session.heap = option_value(arguments, "heap") != NULL;
    session.lossless |= session.heap && !session.overwrite;
    session.gpu = option_value(arguments, "gpu") != NULL;
    session.counters = option_value(arguments, "counters") != NULL;
    session.experiment_ns = experiment_ns_from(arguments);
    choose_tensors(arguments, &session);
    choose_verification(arguments, &session);
    return session;
}

static uint64_t keep_bytes_from(const struct arguments *arguments)
{
    const char *size = option_value(arguments, "keep");
    if (!size)
        return 0;
    refuse_options(
        arguments,
        (const char *[]){"ring", "tensors", "watch", "logits", "dump", "causal", "follow", NULL},
        "a recording with --keep");
    if (quantity_of_bytes(size) < SMALLEST_KEEP)
        fail("--keep takes a size of at least 2M, such as 1G, not '%s'", size);
    return quantity_of_bytes(size);
}

static uint64_t wait_ns_from(const struct arguments *arguments)
{
    const char *time = option_value(arguments, "wait");
    if (!time)
        return USUAL_WAIT_NS;
    if (strcmp(time, "all") == 0)
        return ENDLESS_WAIT_NS;
    uint64_t ns = quantity_of_ns(time) ?: quantity_of_ns(format("%ss", time));
    if (ns == 0 && strcmp(time, "0") != 0 && strcmp(time, "0s") != 0)
        fail("--wait takes a time such as 30s or 10m, or 0, or all, not '%s'", time);
    return ns;
}

struct outline {
    const struct trace_file *file;
    bool is_causal;
};

static void summarize(void *context)
{
    const struct outline *summary = context;
    const struct trace_file *file = summary->file;
    struct result *result = analyze(file->path, &brief_view, &(struct query){0});
    bool has_tensors =
        result_get(result, "tensor_rows").u > 0 || result_get(result, "verified").type;
    const char *view = result_get(result, "experiments").u     ? " --view causal"
                       : result_get(result, "allocations").u   ? " --view heap"
                       : result_get(result, "stack_samples").u ? " --view stacks"
                       : result_get(result, "kernels").u       ? " --view kernels"
                       : result_get(result, "fidelity").type   ? " --view devices"
                                                               : "";
    result->next = format("sonde %s %s%s", has_tensors ? "check" : "report",
                          shell_quoted(file->path), has_tensors ? "" : view);
    if (summary->is_causal && !result_get(result, "experiments").u &&
        !result_finds(result, "causal-invalid"))
        result_finding(
            result, SEVERITY_WARNING, "no-experiments", "No causal experiment was finished.",
            "They need spans, a SONDE_PROGRESS() that is passed many times, and some seconds.");
    const char *size = show_scaled(value_number(result_get(result, "file_bytes")), "B");
    render_brief(stderr,
                 format("wrote %s (%s, %s)", file->path,
                        show_plural(result_get(result, "events").u, "event"), size),
                 result);
}

static void write_dump(void *trace_path)
{
    struct text path = text_of(trace_path);
    path.size -= ends_with(path, ".sonde") ? strlen(".sonde") : 0;
    struct output *output =
        output_open(format("%.*s.safetensors", (int)path.size, path.bytes), trace_path);
    export_safetensors(&(struct export_job){trace_new(trace_path), output});
    output_commit(output);
    complain(format("wrote %s", output->path));
}

static void tell_outcome(const struct arguments *arguments, const struct recording *recording)
{
    const struct trace_file *file = recording->file;
    struct failure failure;
    if (file->error)
        complain(
            format("cannot write %s: %s\nThe program ran on. The trace reads up to that point.",
                   file->path ? file->path : file->wanted, strerror(file->error)));
    if (recording->obstacle.code)
        complain(format("nothing was recorded. %s\n%s", recording->obstacle.message,
                        recording->obstacle.hint));
    else if (file->path && file->is_regular && !option_value(arguments, "quiet") &&
             !job_run(summarize, &(struct outline){file, option_value(arguments, "causal") != NULL},
                      &failure))
        complain(failure.message);
    if (file->fate_of_earlier)
        complain(file->fate_of_earlier);
}

static int run(struct arguments *arguments)
{
    const char *path = option_value(arguments, "output");
    struct record_settings settings = {arguments->operands.items, path ? path : DEFAULT_TRACE,
                                       session_from(arguments), .tell = complain};
    const char *steps = option_value(arguments, "steps");
    const char *followed = option_value(arguments, "follow");
    const struct variable variables[] = {
        {STEPS_VARIABLE, steps},
        {PYTHON_VARIABLE, option_value(arguments, "no-python") ? PYTHON_OFF : NULL},
        {TENSOR_NAMES_VARIABLE, option_value(arguments, "only")},
        {DUMP_VARIABLE, option_value(arguments, "dump")},
        {FOLLOW_VARIABLE, followed ? follow_file_for(followed) : NULL},
        {CAUSAL_SPANS_VARIABLE, option_value(arguments, "spans")},
        {CAUSAL_PROGRESS_VARIABLE, option_value(arguments, "progress")},
        {CAUSAL_SPEEDUPS_VARIABLE, speedups_from(arguments)},
        {0},
    };
    settings.variables = variables;
    settings.keep_bytes = keep_bytes_from(arguments);
    settings.wait_ns = wait_ns_from(arguments);
    settings.records_io = !option_value(arguments, "no-io") && !settings.keep_bytes;
    settings.patches = !option_value(arguments, "no-patch");
    settings.samples_stacks = option_value(arguments, "stacks") != NULL;
    settings.takes_user_signals = settings.session.overwrite || settings.session.paused ||
                                  option_value(arguments, "pausable");
    parse_steps(steps ? steps : getenv(STEPS_VARIABLE));
    const char *python = getenv(PYTHON_VARIABLE);
    if (python && python[0] && !python_is_off())
        fail(PYTHON_VARIABLE " can only be '" PYTHON_OFF "' or empty, not '%s'", python);
    if (arguments->operands.count == 0)
        fail("there is no command to record; usage: sonde record %s", arguments->command->usage);
    if (strcmp(settings.path, "-") == 0)
        fail("the trace cannot go to standard output, which is the program's; name a file");
    struct relay *relay = option_value(arguments, "otlp") ? relay_prepare(complain) : NULL;
    settings.on_file = relay ? relay_start : NULL;
    settings.context = relay;
    arguments->failure_status = STATUS_OWN_FAILURE;
    struct recording recording = record(&settings);
    if (recording.start_error) {
        arguments->failure_status =
            recording.start_error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
        fail("cannot run %s: %s", settings.command[0], strerror(recording.start_error));
    }
    arguments->failure_status = recording.status;
    tell_outcome(arguments, &recording);
    if (relay)
        relay_finish(relay);
    struct failure failure;
    if (option_value(arguments, "dump") && recording.file->path && recording.file->is_regular &&
        !job_run(write_dump, (void *)recording.file->path, &failure))
        complain(failure.message);
    return recording.status;
}

const struct command record_command = {
    .name = "record",
    .about = "Run a command and record it",
    .details =
        "COMMAND runs as it would without Sonde, and it and its child processes are recorded "
        "into a trace, which `sonde report` then reads. No option is needed to see where "
        "the time went. A trace of the same name is replaced if the run succeeds. If "
        "it fails, that trace is kept as FILE.old, .old2 or .old3, or under its own name when "
        "nothing was recorded. The exit status is that of COMMAND. See "
        "docs/recording.md.",
    .usage = "[OPTIONS] -- COMMAND [ARGUMENTS]",
    .options = options,
    .takes_command = true,
    .examples =
        "  sonde record -- llama-completion -m model.gguf -p \"Once upon a time\" -n 64 -no-cnv\n"
        "  sonde record -- python generate.py\n"
        "  sonde record -o server.sonde --no-text -- llama-server -m model.gguf\n"
        "  sonde record -o server.sonde --keep 1G -- llama-server -m model.gguf\n"
        "  sonde record --wait all -- ./start-server.sh\n"
        "  sonde record --ring 64M --slow-token 500ms -- llama-server -m model.gguf\n",
    .run = run,
};
