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
     "libggml, its folder, or a program that links it; by default that of llama.cpp on the PATH"},
    {"backend", 0, "NAME",
     "such as CPU, Vulkan0 or CUDA0; by default the one that the case was recorded on"},
    {"quick", 0, NULL, "give only the verdict, as for `git bisect run`"},
    {"save", 0, "FILE", "write the smallest part that still fails there, as a case file"},
    {"threads", 't', "N", "for the CPU and BLAS; by default 4, or as many as there are CPUs"},
    {"timeout", 0, "TIME", "for each run, and for all of the shrinking; by default 2m"},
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
    .about = "Run a wrong op's case file on any ggml, without the model, and look for a workaround",
    .usage = "CASE [OPTIONS]",
    .options = options,
    .examples = "  sonde replay trace.1.case\n"
                "  sonde replay trace.1.case --ggml build/bin --save smallest.case\n"
                "  sonde replay trace.1.case --backend CPU --quick\n",
    .run = run,
};
