/* sonde tune */
#include "tool/driver/tune/tune.h"

#include <math.h>

#include "core/quantity.h"
#include "tool/base/numbers.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"
#include "tool/driver/spawn.h"

static const char *const goals[] = {[GOAL_TOTAL] = "total",
                                    [GOAL_FIRST_TOKEN] = "ttft",
                                    [GOAL_TOKENS] = "tokens",
                                    [GOAL_THROUGHPUT] = "throughput",
                                    NULL};

static named_values goal_names(void)
{
    return values_named(goals);
}

static const struct option options[] = {
    {"time", 0, "TIME", "Take about TIME at most, such as 90s or 20m. The default is 5m."},
    {"traffic", 0, "TRACE",
     "Tune llama-server for the requests that TRACE recorded. Each run starts the server on a free "
     "port of 127.0.0.1, and sends it those requests."},
    {"goal", 0, "GOAL",
     "Choose what to improve: total (the time of the command, or under --traffic of a request; the "
     "default), ttft (time to the first token), tokens (tokens a second of one answer) or "
     "throughput (tokens a second of all answers together).",
     goal_names},
    {"max-memory", 0, "SIZE",
     "Take only a command whose resident memory stays within SIZE, such as 12G. A GPU's memory is "
     "not counted."},
    {"max-kl", 0, "NATS",
     "Also take settings that cost quality, such as a quantised KV cache, up to a mean KL "
     "divergence of NATS from your command, such as 0.05."},
    {"try", 0, "CHANGE",
     "Also try these options or variables, such as '--poll 0', '-m other.gguf' or "
     "'GGML_VK_DISABLE_F16=1'. Give --try once for each change."},
    PRESENT_OPTIONS,
    {0},
};

static double max_kl_from(const char *word)
{
    char *end = NULL;
    double nats = word ? strtod(word, &end) : NAN;
    if (word && (*end || !(nats >= 0) || isinf(nats)))
        fail("--max-kl takes a KL divergence in nats, such as 0.05, not '%s'", word);
    return nats;
}

static int run(struct arguments *arguments)
{
    if (arguments->operands.count == 0)
        fail("there is no command to tune; usage: sonde tune %s", arguments->command->usage);
    const char *memory = option_value(arguments, "max-memory");
    struct tune_options request = {
        .traffic = option_value(arguments, "traffic"),
        .goal =
            (enum goal)choose("goal", option_value(arguments, "goal") ?: goals[GOAL_TOTAL], goals),
        .time_ns = parse_timeout("--time", option_value(arguments, "time") ?: "5m"),
        .max_memory = memory ? quantity_of_bytes(memory) : 0,
        .max_kl = max_kl_from(option_value(arguments, "max-kl")),
    };
    if (memory && request.max_memory == 0)
        fail("--max-memory takes a size, such as 12G, not '%s'", memory);
    words_extend(&request.command, (const char *const *)arguments->operands.items);
    vector_each (line, option_values(arguments, "try"))
        words_add(&request.tries, *line);

    struct presentation presentation = present_prepare(arguments, request.traffic);
    struct result *result = tune(&request);
    present(presentation, result);
    return spawn_interruption()                 ? 128 + spawn_interruption()
           : result_has(result, SEVERITY_ERROR) ? STATUS_FINDINGS
                                                : STATUS_FINE;
}

const struct command tune_command = {
    .name = "tune",
    .about = "Find faster settings for a llama.cpp command, and prove the gain",
    .details = "Sonde records COMMAND once, and tries the settings that its profile suggests. It "
               "takes none that changes the answers by more than rounding, and claims a gain only "
               "if new runs confirm it. It ends with the command to paste. The exit status is 0 "
               "also if nothing beats COMMAND, and 1 if COMMAND fails or nothing fits in "
               "--max-memory. See docs/tune.md.",
    .usage = "[OPTIONS] -- COMMAND [ARGUMENTS]",
    .options = options,
    .takes_command = true,
    .examples =
        "  sonde tune -- llama-completion -m model.gguf -p \"Once upon a time\" -n 64 -no-cnv\n"
        "  sonde tune --traffic trace.sonde --goal ttft -- llama-server -m model.gguf\n"
        "  sonde tune --max-kl 0.05 --try '-m q4.gguf' -- llama-cli -m q8.gguf -f chat.txt -n 64\n",
    .run = run,
};
