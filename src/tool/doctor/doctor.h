/* What can be observed on this machine and in a program. */
#ifndef TOOL_DOCTOR_DOCTOR_H
#define TOOL_DOCTOR_DOCTOR_H

#include "tool/result/result.h"

/* `command` ends with NULL, and may be empty. Fails if there is no such command. */
struct result *doctor(char *const *command, bool measures_roofline);

#endif
