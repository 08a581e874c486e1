/* Verifies the graphs of one of a program's schedulers. */
#ifndef TOOL_VERIFY_VERIFIER_H
#define TOOL_VERIFY_VERIFIER_H

#include <stdatomic.h>

#include "core/ring/session.h"

struct verifier_settings {
    const struct session *session;
    const char *case_stem;   /* NULL if no case may be written */
    atomic_uint *cases_made; /* by all verifiers */
    int socket;
};

/* A job, which fails when the program ends. */
void verifier_serve(void *context);

#endif
