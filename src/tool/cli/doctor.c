/* sonde doctor */
#include "tool/doctor/doctor.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"

static const struct option options[] = {
    {"roofline", 0, NULL,
     "Measure this machine's memory bandwidth and peak FLOP/s, which takes some seconds. Do that "
     "while the machine is idle. The figures are saved, so that later reports can say how near a "
     "run came to them."},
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
    .about = "Say what Sonde can record on this machine, and in a program",
    .details = "Without COMMAND, this looks at the machine alone. With one, it also reads the "
               "program's file and libraries to tell what a recording would show. It does not run "
               "the program, but asks a Python which runtimes it has. Put Sonde's options before "
               "COMMAND. The exit status is 1 if an error was found, and otherwise 0.",
    .usage = "[OPTIONS] [COMMAND]",
    .options = options,
    .takes_command = true,
    .examples = "  sonde doctor\n"
                "  sonde doctor llama-server\n"
                "  sonde doctor python\n"
                "  sonde doctor --roofline\n",
    .run = run,
};
