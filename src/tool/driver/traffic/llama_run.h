/* One recorded run of a llama.cpp command. A server gets traffic, and is then stopped. */
#ifndef TOOL_DRIVER_TRAFFIC_LLAMA_RUN_H
#define TOOL_DRIVER_TRAFFIC_LLAMA_RUN_H

#include "tool/driver/llama_command.h"
#include "tool/driver/metrics.h"
#include "tool/driver/traffic/traffic.h"

struct llama_run {
    const struct llama_command *command;
    const struct traffic *traffic; /* NULL unless it is a server */
    struct text answers;           /* a file for FOLLOW_VARIABLE, or empty */
    const char *const *flags;      /* of `sonde record` */
    const char *trace;             /* its other files are put beside this */
    uint64_t timeout_ns;           /* or 0 */

    struct ending ending;
    const char *problem; /* "exited with 1: …", or NULL */
    json_t *metrics;     /* as the clients saw them; empty without traffic */
};

/* Fails unless the command is a server if there is traffic, and else a program that will end. */
void llama_run_check(const struct llama_command *command, const struct traffic *traffic);

void llama_run(struct llama_run *run);

#endif
