/* sonde replay */
#include "tool/replay/replay.h"
#include "tool/base/machine.h"
#include "tool/base/numbers.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"

enum {
    STATUS_SKIP = 125, /* as `git bisect run` has it */
    USUAL_THREADS = 4, /* ggml's own default */
    MOST_THREADS = 512
};

static const struct option options[] = {
    {"ggml", 0, "PATH",
     "Choose the build of ggml to run on. Give libggml.so, its folder, or a program that links it. "
     "The default is the ggml of the llama.cpp programs on the PATH."},
    {"backend", 0, "NAME",
     "Run on this backend, such as CPU, Vulkan0 or CUDA0. The default is the backend that the case "
     "was recorded on."},
    {"quick", 0, NULL,
     "Run the case once and give only the verdict, which suits `git bisect run`."},
    {"save", 0, "FILE", "Write the smallest inputs that still fail to FILE, as a new case file."},
    {"threads", 't', "N",
     "Use N threads on the CPU and BLAS backends. The default is 4, or the number of CPUs if that "
     "is lower."},
    {"timeout", 0, "TIME",
     "Limit each run of the case to TIME, and also the shrinking as a whole. The default is 2m."},
    PRESENT_OPTIONS,
    {0},
};

static int run(struct arguments *arguments)
{
    const char *threads = option_value(arguments, "threads"),
               *timeout = option_value(arguments, "timeout");
    struct replay_options chosen = {
        .path = single_operand(arguments, NULL),
        .ggml = option_value(arguments, "ggml"),
        .backend = option_value(arguments, "backend"),
        .save_path = option_value(arguments, "save"),
        .threads = threads ? (int)parse_whole("--threads", threads, 1, MOST_THREADS)
                           : (int)MAX(MIN(machine_cpus(), USUAL_THREADS), 1),
        .timeout_ns = parse_timeout("--timeout", timeout ? timeout : "2m"),
        .is_quick = option_value(arguments, "quick"),
    };
    if (!chosen.path)
        fail("name a case file; `sonde record --verify` writes one for each wrong op");
    if (chosen.is_quick)
        refuse_options(arguments, (const char *[]){"save", NULL},
                       "--quick, which does not shrink the case");
    if (chosen.save_path && strcmp(chosen.save_path, "-") == 0)
        fail("--save needs a file");
    if (chosen.save_path)
        output_open(chosen.save_path, chosen.path); /* so that a bad path fails at once */
    struct presentation presentation = present_prepare(arguments, chosen.path);
    struct result *result = replay(&chosen);
    present(presentation, result);
    return result_has(result, SEVERITY_ERROR)     ? STATUS_FINDINGS
           : result_has(result, SEVERITY_WARNING) ? STATUS_SKIP
                                                  : STATUS_FINE;
}

const struct command replay_command = {
    .name = "replay",
    .about = "Run one wrong operation again without the model, and look for a workaround",
    .details = "CASE is a file that `sonde record --verify` writes for each wrong operation, such "
               "as trace.1.case. If the operation is still wrong, Sonde tries the backend's "
               "environment variables as workarounds, and shrinks the inputs to the smallest that "
               "still fail. The exit status is 0 if the operation is right, 1 if it is wrong or "
               "crashes, and 125 if it could not be checked. See docs/replay.md.",
    .usage = "CASE [OPTIONS]",
    .options = options,
    .examples = "  sonde replay trace.1.case\n"
                "  sonde replay trace.1.case --ggml build/bin --save smallest.case\n"
                "  sonde replay trace.1.case --backend CPU --quick\n",
    .run = run,
};
