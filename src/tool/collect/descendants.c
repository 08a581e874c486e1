/* Adopts, lists and collects the processes that the program leaves behind. */
#include "tool/collect/descendants.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/small_file.h"
#include "tool/collect/process_stats.h"

enum {
    MOST_NAMED = 3
};

/* The pid of such a child that has ended; 0 if they all run, and -1 if there is none. */
static pid_t peek(idtype_t type, pid_t pid)
{
    siginfo_t info = {0};
    return waitid(type, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 ? info.si_pid : -1;
}

/* Many kernels are built without /proc/PID/task/TID/children, so each process is asked for. */
static void each_child(void (*visit)(void *state, pid_t pid), void *state)
{
    DIR *processes = peek(P_ALL, 0) >= 0 ? opendir("/proc") : NULL;
    if (!processes)
        return;
    for (const struct dirent *entry = NULL; (entry = readdir(processes));) {
        pid_t pid = (pid_t)number_in(entry->d_name, 0);
        if (pid > 0 && peek(P_PID, pid) >= 0)
            visit(state, pid);
    }
    closedir(processes);
}

static void add_other(void *state, pid_t pid)
{
    struct descendants *descendants = state;
    *vector_push(&descendants->others) = pid;
}

void descendants_begin(struct descendants *descendants, bool adopts)
{
    each_child(add_other, descendants);
    if (adopts)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static bool is_descendant(const struct descendants *descendants, pid_t child)
{
    vector_each (other, &descendants->others) {
        if (*other == child)
            return false;
    }
    return child != descendants->program && child != descendants->reducer &&
           child != descendants->terminal_holder;
}

static void reap(void *state, pid_t pid)
{
    struct descendants *descendants = state;
    struct totals_event totals;
    if (is_descendant(descendants, pid) && process_stats_reap(pid, &(int){0}, &totals))
        process_stats_add(&descendants->totals, &totals);
}

void descendants_reap(struct descendants *descendants)
{
    pid_t ended = 0;
    while ((ended = peek(P_ALL, 0)) > 0 && is_descendant(descendants, ended))
        reap(descendants, ended);
    /* A child that is another's to collect hides those behind it. */
    if (ended > 0)
        each_child(reap, descendants);
}

struct listing {
    const struct descendants *descendants;
    struct orphans orphans;
};

static void list(void *state, pid_t pid)
{
    struct listing *listing = state;
    struct orphans *orphans = &listing->orphans;
    if (!is_descendant(listing->descendants, pid))
        return;
    orphans->share_our_group |= getpgid(pid) == getpgrp();
    if (++orphans->count > MOST_NAMED)
        return;
    char path[32];
    char name[32];
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    small_file_read(path, name, sizeof name);
    size_t used = strlen(orphans->names);
    snprintf(orphans->names + used, sizeof orphans->names - used, "%s%.*s (pid %d)",
             used ? ", " : "", (int)strcspn(name, "\n"), name, pid);
}

struct orphans descendants_orphans(const struct descendants *descendants)
{
    struct listing listing = {descendants};
    each_child(list, &listing);
    struct orphans *orphans = &listing.orphans;
    size_t used = strlen(orphans->names);
    if (orphans->count > MOST_NAMED)
        snprintf(orphans->names + used, sizeof orphans->names - used, " and %u more",
                 orphans->count - MOST_NAMED);
    return *orphans;
}
