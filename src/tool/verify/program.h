/* The verifier's end of a connection to a program. Each call fails once the program is gone. */
#ifndef TOOL_VERIFY_PROGRAM_H
#define TOOL_VERIFY_PROGRAM_H

#include "core/format/events.h"
#include "tool/verify/weight_files.h"

struct verified_program {
    int socket;
    struct graph graph;
    struct verify_graph header;
    struct weight_files files;
};

/* Waits until the program is about to compute a graph. Returns whether it differs from the last. */
bool program_next_graph(struct verified_program *program);

/* For VERIFY_RUN_BEFORE and VERIFY_RUN_THROUGH. False if the graph has ended early. */
bool program_run(const struct verified_program *program, enum verify_request how_far, size_t node);

/* Has the program put an event about this node into its trace. */
void program_record(const struct verified_program *program, size_t node, enum event_kind kind,
                    const void *fields);

void program_finish_graph(const struct verified_program *program);

#endif
