/* Runs trials in a child process, so that whatever ggml does is only an outcome. */
#ifndef TOOL_REPLAY_RUNNER_H
#define TOOL_REPLAY_RUNNER_H

#include "tool/replay/trial.h"

struct runner_settings {
    const struct op_case *op_case;
    const char *library;
    const char *backend;
    const char *variable; /* NAME=VALUE for the child, or NULL */
    int threads;
    uint64_t timeout_ns; /* of one trial */
};

/* All are empty until a backend has started. */
struct backend_facts {
    char name[64];
    char description[256];
    char version[64];
    char ggml[PATH_MAX];
    char library[PATH_MAX]; /* that holds the backend */
    bool has_threads;
};

struct runner;

/* One child serves its trials until it dies or is stopped, and then the next starts another. */
struct runner *runner_new(struct runner_settings settings);
void runner_stop(struct runner *runner);

/* The trial's `save_path` must be older than the child. */
struct outcome runner_try(struct runner *runner, const struct trial *trial);

const struct backend_facts *runner_facts(const struct runner *runner);

#endif
