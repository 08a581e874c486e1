/* What a trace may say about the command and its environment. */
#ifndef TOOL_COLLECT_PRIVACY_H
#define TOOL_COLLECT_PRIVACY_H

#include "core/common.h"

/* Quoted for a shell, with secrets masked. Without `with_text`, only the program's name, since any
 * argument may be a prompt. */
const char *describe_command(char *const *command, bool with_text);

/* The variables that bear on speed, as NAME=VALUE, one to a line. */
const char *describe_environment(char *const *environment);

#endif
