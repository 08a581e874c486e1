/* sonde doctor */
#include "tool/analysis/checkup.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"

static const struct option options[] = {PRESENT_OPTIONS, {0}};

static int run(struct arguments *arguments)
{
    struct presentation presentation = present_prepare(arguments, NULL);
    struct result *result = checkup(arguments->operands.items);
    present(presentation, result);
    return result_has(result, SEVERITY_ERROR) ? STATUS_FINDINGS : STATUS_FINE;
}

const struct command doctor_command = {
    .name = "doctor",
    .about = "Say what can be recorded on this machine, and in a command, without running it",
    .usage = "[OPTIONS] [COMMAND]",
    .options = options,
    .takes_command = true,
    .examples = "  sonde doctor\n  sonde doctor llama-server\n",
    .run = run,
};
