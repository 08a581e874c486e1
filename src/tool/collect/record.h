/* Runs a command and records it. */
#ifndef TOOL_COLLECT_RECORD_H
#define TOOL_COLLECT_RECORD_H

#include "core/ring/session.h"
#include "tool/collect/trace_file.h"
#include "tool/doctor/program.h"

struct variable {
    const char *name;
    const char *value; /* NULL to leave it as it is */
};

/* How long to go on for the processes that the program leaves behind. */
#define USUAL_WAIT_NS UINT64_C(5000000000)
#define ENDLESS_WAIT_NS UINT64_MAX

struct record_settings {
    char *const *command;
    const char *path;
    struct session session;           /* the user's choices; the rest is filled in */
    const struct variable *variables; /* for the program; a NULL name ends the list */
    /* Told of the trace's descriptor, before the program starts. May be NULL. */
    void (*on_file)(void *context, int descriptor);
    void *context;
    uint64_t keep_bytes; /* 0 without --keep */
    uint64_t wait_ns;
    bool records_io;
    bool patches; /* a ggml that is linked statically */
    bool samples_stacks;
    bool takes_user_signals;
    void (*tell)(const char *message); /* the user, while the program runs */
};

struct recording {
    int start_error; /* an errno; the rest is then empty */
    int status;      /* as a shell gives it: 128 + N for signal N */
    const struct trace_file *file;
    struct diagnosis obstacle; /* if nothing was recorded */
};

/* Fails only before the program starts. */
struct recording record(const struct record_settings *settings);

#endif
