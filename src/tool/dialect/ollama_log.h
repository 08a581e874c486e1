/* What the lines of `ollama serve` say. Its runners' lines come through it. Nothing here allocates
 * or fails. */
#ifndef TOOL_DIALECT_OLLAMA_LOG_H
#define TOOL_DIALECT_OLLAMA_LOG_H

#include "core/format/events.h"

/* Among what Go notes of a program's build, even of one that is stripped. */
#define OLLAMA_BUILD_INFO "path\tgithub.com/ollama/ollama\n"

enum {
    LOG_TEXT_SIZE = 1024,
    LOADS_AT_ONCE = 8
};

/* The fields of one `logged_*` event. */
struct log_entry {
    enum event_kind kind;
    uint64_t duration_ns;
    int64_t sent;
    int64_t kept;
    int64_t slots;
    int64_t slot_size;
    char path[LOG_TEXT_SIZE];
    char settings[LOG_TEXT_SIZE]; /* by the names of Ollama's options */
};

/* A load takes several lines. A zeroed one has read none. */
struct ollama_log {
    struct started_load {
        uint64_t began_ns;
        bool is_told;
        struct log_entry entry;
    } loads[LOADS_AT_ONCE];
    size_t load_count; /* ever */
};

/* Whether it is `ollama serve`, perhaps after a launcher such as env or taskset. */
bool command_serves_ollama(char *const *command);

/* Takes a line without its newline, which was written at `now_ns`. Returns whether it completes an
 * entry. */
bool ollama_log_read(struct ollama_log *log, const char *line, uint64_t now_ns,
                     struct log_entry *entry);

#endif
