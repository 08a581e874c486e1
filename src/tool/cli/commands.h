/* Sonde's commands, each in a file of its own. */
#ifndef TOOL_CLI_COMMANDS_H
#define TOOL_CLI_COMMANDS_H

#include "tool/cli/options.h"

#define DEFAULT_TRACE "trace.sonde"

extern const struct command record_command, report_command, top_command, check_command,
    replay_command, diff_command, bench_command, tune_command, suite_command, export_command,
    doctor_command;

/* Writes "sonde: " and the message to standard error, with further lines indented. */
void complain(const char *message);

/* NULL ends the list. */
extern const struct command *const commands[];

#endif
