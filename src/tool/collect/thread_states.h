/* Where the threads of a process stand, as /proc tells it. Nothing here fails, attaches to the
 * process or signals it. What may not be read is left empty. */
#ifndef TOOL_COLLECT_THREAD_STATES_H
#define TOOL_COLLECT_THREAD_STATES_H

#include <sys/types.h>

#include "core/format/events.h"

enum process_state {
    PROCESS_GONE, /* or on its way out */
    PROCESS_STOPPED,
    PROCESS_ALIVE
};

enum process_state process_state(pid_t pid);

enum thread_wait {
    WAITS_FOR_THREAD, /* on a lock or a condition */
    WAITS_FOR_PEER,   /* to receive from a socket */
    WAITS_OTHERWISE   /* or does not wait */
};

enum thread_wait thread_wait(pid_t pid, pid_t tid);

struct thread_state {
    pid_t tid;
    char state; /* the kernel's letter */
    bool was_active;
    int64_t cpu_ns;
    int64_t cpu; /* thousandths of the time since the survey before, or UNKNOWN */
    char name[32];
    char system_call[24];
    char wchan[48];
    char functions[400];
};

enum {
    MOST_SURVEYED = 1024
};

struct survey {
    uint64_t taken_ns;
    size_t count;
    bool is_busy; /* since the survey before, on the CPU or with the disk */
    bool has_children;
    struct thread_state threads[MOST_SURVEYED];
};

/* Reads each thread's state and CPU time. `before` may be NULL. */
void survey_take(pid_t pid, const struct survey *before, struct survey *survey);

/* Adds what each thread waits in. Its functions take some tens of milliseconds to find. */
void survey_add_waits(pid_t pid, struct survey *survey, bool with_functions);

/* Its texts are the thread's. */
struct thread_state_event thread_state_event(const struct thread_state *thread);

#endif
