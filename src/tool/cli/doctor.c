/* sonde doctor */
#include "tool/doctor/doctor.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"

static const struct option options[] = {
    {"roofline", 0, NULL,
     "measure this machine's memory bandwidth and peak FLOP/s, and keep them for reports"},
    PRESENT_OPTIONS,
    {0},
};

static int run(struct arguments *arguments)
{
    struct presentation presentation = present_prepare(arguments, NULL);
    struct result *result =
        doctor(arguments->operands.items, option_value(arguments, "roofline") != NULL);
    present(presentation, result);
    return result_has(result, SEVERITY_ERROR) ? STATUS_FINDINGS : STATUS_FINE;
}

const struct command doctor_command = {
    .name = "doctor",
    .about = "Say what can be recorded on this machine, and in a command, without running it",
    .usage = "[OPTIONS] [COMMAND]",
    .options = options,
    .takes_command = true,
    .examples = "  sonde doctor\n  sonde doctor llama-server\n  sonde doctor --roofline\n",
    .run = run,
};
