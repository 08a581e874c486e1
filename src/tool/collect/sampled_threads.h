/* The threads whose call stacks are sampled, and their processes.
 *
 * Each thread has a perf event of its own, which its children do not inherit. So a worker can be
 * left alone once its first sample shows what it is: an interrupt in any worker holds up all the
 * others at the next barrier, and its stack says nothing that the operations' times do not. */
#ifndef TOOL_COLLECT_SAMPLED_THREADS_H
#define TOOL_COLLECT_SAMPLED_THREADS_H

#include <poll.h>

#include "tool/collect/sample_log.h"

struct sampled_threads;
typedef VECTOR(struct pollfd) poll_list;

struct sampled_threads *sampled_threads_new(struct code_files *files, struct sample_log *log,
                                            clockid_t clock, bool has_kernel);

/* What the program did. These must come in order of time, each after the samples up to it. */
void sampled_threads_fork(struct sampled_threads *all, pid_t pid, pid_t tid, pid_t parent_pid,
                          pid_t parent_tid, uint64_t time);
void sampled_threads_exec(struct sampled_threads *all, pid_t pid);
void sampled_threads_exit(struct sampled_threads *all, pid_t tid);

/* NULL for a process that is not known. Valid until the next of those. */
struct address_space *sampled_threads_space(const struct sampled_threads *all, pid_t pid);

/* Passes the samples up to that time on to the log. */
void sampled_threads_read(struct sampled_threads *all, uint64_t until);

/* Begins to sample new threads, and gives busy ones more room. */
void sampled_threads_attach(struct sampled_threads *all, uint64_t now);

/* Adds their descriptors; and takes note of what poll() said of one. */
void sampled_threads_list(const struct sampled_threads *all, poll_list *list);
void sampled_threads_heed(struct sampled_threads *all, struct pollfd polled);

void sampled_threads_pause(struct sampled_threads *all, bool is_paused);

/* The errno for the last thread that could not be sampled, or 0. */
int sampled_threads_refusal(const struct sampled_threads *all);

#endif
