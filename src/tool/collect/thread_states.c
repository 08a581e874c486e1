/* Reads /proc/PID/task. */
#include "tool/collect/thread_states.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/ring/clock.h"
#include "core/small_file.h"
#include "tool/base/job.h"
#include "tool/symbols/live_stacks.h"

enum {
    TEXT_SIZE = 1024,
    /* Places among the words of `stat` after the name. */
    STAT_FLAGS = 6,
    STAT_USER_TIME = 11,
    STAT_SYSTEM_TIME = 12,
    FLAG_EXITING = 4,
    /* Thousandths of a CPU. Threads that only poll now and then stay far below. */
    LEAST_BUSY = 100
};

/* clang-format off */
#define CALL(name) {SYS_##name, #name}
/* clang-format on */

/* Those that a thread may sleep in for long. */
static const struct {
    long number;
    const char *name;
} system_calls[] = {
    CALL(futex),  CALL(read),        CALL(write),           CALL(pread64),       CALL(pwrite64),
    CALL(readv),  CALL(writev),      CALL(ioctl),           CALL(ppoll),         CALL(pselect6),
    CALL(accept), CALL(accept4),     CALL(connect),         CALL(recvfrom),      CALL(recvmsg),
    CALL(sendto), CALL(sendmsg),     CALL(nanosleep),       CALL(epoll_pwait),   CALL(wait4),
    CALL(waitid), CALL(sched_yield), CALL(clock_nanosleep), CALL(rt_sigsuspend), CALL(openat),
    CALL(flock),  CALL(fcntl),       CALL(rt_sigtimedwait), CALL(fsync),         CALL(mmap),
    CALL(munmap), CALL(madvise),     CALL(restart_syscall),
#ifdef __x86_64__
    CALL(poll),   CALL(select),      CALL(epoll_wait),      CALL(pause),
#endif
};

static const char *read_of(char text[TEXT_SIZE], pid_t pid, pid_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, tid, name);
    small_file_read(path, text, TEXT_SIZE);
    return text;
}

static void copy_text(char *to, size_t size, struct text text)
{
    text = text_prefix(text, size - 1);
    memcpy(to, text.bytes, text.size);
    to[text.size] = '\0';
}

/* False if the thread has ended, or is ending. */
static bool read_stat(pid_t pid, pid_t tid, struct thread_state *thread)
{
    char text[TEXT_SIZE];
    const char *name = strchr(read_of(text, pid, tid, "stat"), '(');
    const char *end = strrchr(text, ')');
    if (!name || !end || end < name || end[1] != ' ' ||
        number_in(end + 1, STAT_FLAGS) & FLAG_EXITING)
        return false;
    int64_t ticks = number_in(end + 1, STAT_USER_TIME) + number_in(end + 1, STAT_SYSTEM_TIME);
    *thread = (struct thread_state){.tid = tid,
                                    .state = end[2],
                                    .was_active = end[2] == 'R' || end[2] == 'D',
                                    .cpu_ns = ticks * (1000000000 / sysconf(_SC_CLK_TCK)),
                                    .cpu = UNKNOWN};
    copy_text(thread->name, sizeof thread->name, (struct text){name + 1, (size_t)(end - name - 1)});
    return true;
}

enum process_state process_state(pid_t pid)
{
    struct thread_state first;
    if (!read_stat(pid, pid, &first))
        return PROCESS_GONE;
    return first.state == 'T' || first.state == 't' ? PROCESS_STOPPED : PROCESS_ALIVE;
}

enum thread_wait thread_wait(pid_t pid, pid_t tid)
{
    char text[TEXT_SIZE];
    int64_t call = number_in(read_of(text, pid, tid, "syscall"), 0);
    if (call == SYS_futex || (!text[0] && strstr(read_of(text, pid, tid, "wchan"), "futex")))
        return WAITS_FOR_THREAD;
    return call == SYS_recvfrom || call == SYS_recvmsg ? WAITS_FOR_PEER : WAITS_OTHERWISE;
}

/* Returns the thread's share of a CPU. One that is kept from the CPU wants all of it. */
static int64_t compare(const struct survey *before, uint64_t now, struct thread_state *thread)
{
    const struct thread_state *earlier = before->threads;
    while (earlier < before->threads + before->count && earlier->tid != thread->tid)
        earlier++;
    bool is_new = earlier == before->threads + before->count;
    double used = (double)(thread->cpu_ns - (is_new ? 0 : earlier->cpu_ns));
    thread->cpu = (int64_t)MIN(MAX(1000 * used / (double)MAX(now - before->taken_ns, 1), 0), 1000);
    return thread->was_active && (is_new || earlier->was_active) ? 1000 : thread->cpu;
}

void survey_take(pid_t pid, const struct survey *before, struct survey *survey)
{
    char text[TEXT_SIZE];
    snprintf(text, sizeof text, "/proc/%d/task", pid);
    DIR *folder = opendir(text);
    int64_t load = 0;
    survey->taken_ns = clock_ns(CLOCK_MONOTONIC);
    survey->count = 0;
    survey->has_children = false;
    for (const struct dirent *entry = NULL;
         folder && survey->count < MOST_SURVEYED && (entry = readdir(folder));) {
        pid_t tid = (pid_t)number_in(entry->d_name, 0);
        struct thread_state *thread = &survey->threads[survey->count];
        if (tid <= 0 || !read_stat(pid, tid, thread))
            continue;
        survey->count++;
        survey->has_children |= before && read_of(text, pid, tid, "children")[0];
        load += before ? compare(before, survey->taken_ns, thread) : 0;
    }
    if (folder)
        closedir(folder);
    /* Of threads that were not looked at, nothing can be said. */
    survey->is_busy = load >= LEAST_BUSY || survey->count == MOST_SURVEYED || survey->count == 0;
}

static void name_call(int64_t number, struct thread_state *thread)
{
    if (number >= 0)
        snprintf(thread->system_call, sizeof thread->system_call, "call %d", (int)number);
    for (size_t i = 0; i < COUNT_OF(system_calls); i++) {
        if (system_calls[i].number == number)
            copy_text(thread->system_call, sizeof thread->system_call,
                      text_of(system_calls[i].name));
    }
}

struct surveying {
    pid_t pid;
    struct survey *survey;
    bool with_functions;
};

/* `syscall` holds "running", or a number, its arguments, the stack pointer and the address. */
static void add_waits(void *context)
{
    const struct surveying *job = context;
    struct live_stacks *stacks = job->with_functions ? live_stacks_open(job->pid) : NULL;
    for (size_t i = 0; i < job->survey->count; i++) {
        struct thread_state *thread = &job->survey->threads[i];
        char text[TEXT_SIZE];
        if (strcmp(read_of(text, job->pid, thread->tid, "wchan"), "0") != 0)
            copy_text(thread->wchan, sizeof thread->wchan, text_of(text));
        name_call(number_in(read_of(text, job->pid, thread->tid, "syscall"), 0), thread);
        char *address = strrchr(text, ' ');
        const char *stack = address ? memrchr(text, ' ', (size_t)(address - text)) : NULL;
        if (stack && stacks)
            copy_text(thread->functions, sizeof thread->functions,
                      text_of(live_stack(stacks, strtoull(stack, NULL, 16),
                                         strtoull(address, NULL, 16))));
    }
}

void survey_add_waits(pid_t pid, struct survey *survey, bool with_functions)
{
    struct failure failure;
    job_run(add_waits, &(struct surveying){pid, survey, with_functions}, &failure);
}

struct thread_state_event thread_state_event(const struct thread_state *thread)
{
    const char *state = thread->state == 'R'   ? "running"
                        : thread->state == 'D' ? "blocked"
                        : thread->state == 'T' ? "stopped"
                        : thread->state == 't' ? "in a debugger"
                                               : "asleep";
    return (struct thread_state_event){
        (uint64_t)thread->tid,        text_of(thread->name),  text_of(state),
        text_of(thread->system_call), text_of(thread->wchan), thread->cpu,
        text_of(thread->functions)};
}
