/* Opens and closes the threads' perf events, within a budget of locked memory. */
#include "tool/collect/sampled_threads.h"

#include <errno.h>

/* A user may lock 516 kB for each CPU, and usually 8 MB more. Most threads are idle, so each
 * begins with room for 8 samples, or for 4 where there are many: llama-server may start three
 * threads for each CPU. One that fills half of that gets a large ring, with which it wakes the
 * recorder 8 times a second. */
enum {
    FIRST_RING = 256 << 10,
    MANY_RINGS = 8 << 20,
    LARGE_RING = 4 << 20,
    ALL_RINGS = 96 << 20,
    MOST_THREADS = 1 << 14
};

/* Without OpenMP, ggml may start its workers anew for each graph. After a few of those, a thread's
 * children are only sampled once they have lived for a while. */
enum {
    LEAST_PAST_WORKERS = 4,
    WORKER_AGE_NS = 200000000
};

enum thread_status {
    THREAD_NEW,
    THREAD_SAMPLED,
    THREAD_WORKER,
    THREAD_LEFT /* it has ended, or cannot be sampled */
};

struct sampled_thread {
    pid_t pid;
    pid_t tid;
    pid_t parent;
    enum thread_status status;
    uint64_t sampled_from;
    unsigned past_workers; /* that it started, and that have ended */
    bool has_shown_start;  /* in a whole stack, by which it is no worker */
    bool is_busy;
    bool was_enlarged;
    struct perf_event event;
    uint64_t lost; /* of that event's samples, as far as they have been counted */
};

struct sampled_threads {
    struct code_files *files;
    struct sample_log *log;
    clockid_t clock;
    bool has_kernel;
    bool is_paused;
    int refusal;
    size_t ring_bytes;
    VECTOR(struct sampled_thread) threads;
    VECTOR(struct address_space) spaces;
    string_builder scratch;
    struct call_stack stack;
};

static void close_all(void *context)
{
    struct sampled_threads *all = context;
    vector_each (thread, &all->threads)
        perf_close(&thread->event);
}

struct sampled_threads *sampled_threads_new(struct code_files *files, struct sample_log *log,
                                            clockid_t clock, bool has_kernel)
{
    struct sampled_threads *all = NEW(struct sampled_threads);
    *all = (struct sampled_threads){files, log, clock, has_kernel};
    defer(close_all, all);
    return all;
}

static struct sampled_thread *thread_of(const struct sampled_threads *all, pid_t tid)
{
    vector_each (thread, &all->threads) {
        if (thread->tid == tid)
            return thread;
    }
    return NULL;
}

struct address_space *sampled_threads_space(const struct sampled_threads *all, pid_t pid)
{
    vector_each (space, &all->spaces) {
        if (space->pid == pid)
            return space;
    }
    return NULL;
}

static void detach(struct sampled_threads *all, struct sampled_thread *thread,
                   enum thread_status status)
{
    uint64_t lost = status == THREAD_WORKER ? 0 : perf_lost_total(&thread->event);
    sample_log_lost(all->log, lost - MIN(thread->lost, lost));
    thread->lost = 0;
    all->ring_bytes -= thread->event.size;
    perf_close(&thread->event);
    thread->status = status;
}

static void read_thread(struct sampled_threads *all, struct sampled_thread *thread, uint64_t until)
{
    const struct perf_event_header *record = NULL;
    while ((record = perf_peek(&thread->event, &all->scratch))) {
        if (record->type == PERF_RECORD_LOST) {
            thread->lost += perf_lost_count(record);
            sample_log_lost(all->log, perf_lost_count(record));
        }
        if (record->type == PERF_RECORD_SAMPLE) {
            struct sampled_stack sample = perf_sampled_stack(record);
            if (sample.time > until)
                return;
            bool may_be_worker = thread->tid != thread->pid && !thread->has_shown_start;
            address_space_unwind(sampled_threads_space(all, thread->pid), &sample,
                                 may_be_worker ? (struct unwinding_end){0}
                                               : sample_log_unwinding_end(all->log),
                                 &all->stack);
            thread->has_shown_start |= all->stack.is_whole;
            if (!sample_log_add(all->log, thread->pid, thread->tid, sample.time, &all->stack)) {
                detach(all, thread, THREAD_WORKER);
                return;
            }
        }
        perf_consume(&thread->event, record);
    }
}

void sampled_threads_read(struct sampled_threads *all, uint64_t until)
{
    vector_each (thread, &all->threads)
        read_thread(all, thread, until);
}

static void count_unsampled(struct sampled_threads *all, int error)
{
    all->refusal = error;
    sample_log_unsampled(all->log);
}

static void add_thread(struct sampled_threads *all, struct sampled_thread thread)
{
    if (all->threads.count == MOST_THREADS) {
        count_unsampled(all, ENOMEM);
        return;
    }
    *vector_push(&all->threads) = thread;
    if (!sampled_threads_space(all, thread.pid))
        *vector_push(&all->spaces) = (struct address_space){all->files, thread.pid};
}

void sampled_threads_exit(struct sampled_threads *all, pid_t tid)
{
    struct sampled_thread *thread = thread_of(all, tid);
    if (!thread)
        return;
    struct sampled_thread *parent = thread_of(all, thread->parent);
    if (parent && thread->status == THREAD_WORKER)
        parent->past_workers++;
    pid_t pid = thread->pid;
    detach(all, thread, THREAD_LEFT);
    *thread = all->threads.items[--all->threads.count];
    vector_each (other, &all->threads) {
        if (other->pid == pid)
            return;
    }
    struct address_space *space = sampled_threads_space(all, pid);
    address_space_clear(space);
    *space = all->spaces.items[--all->spaces.count];
}

void sampled_threads_fork(struct sampled_threads *all, pid_t pid, pid_t tid, pid_t parent_pid,
                          pid_t parent_tid, uint64_t time)
{
    sampled_threads_exit(all, tid); /* in case the end of an earlier one was lost */
    const struct sampled_thread *parent = thread_of(all, parent_tid);
    bool may_be_worker = pid == parent_pid && parent && parent->past_workers >= LEAST_PAST_WORKERS;
    add_thread(all, (struct sampled_thread){pid, tid, parent_tid, THREAD_NEW,
                                            may_be_worker ? time + WORKER_AGE_NS : 0});
    struct address_space *space = sampled_threads_space(all, pid);
    const struct address_space *inherited = sampled_threads_space(all, parent_pid);
    if (pid != parent_pid && space && inherited) {
        address_space_clear(space);
        address_space_copy(space, inherited);
    }
}

/* Whichever thread called exec has the process's id afterwards, and is its only one. */
void sampled_threads_exec(struct sampled_threads *all, pid_t pid)
{
    for (size_t i = all->threads.count; i-- > 0;) {
        if (all->threads.items[i].pid == pid && all->threads.items[i].tid != pid)
            sampled_threads_exit(all, all->threads.items[i].tid);
    }
    if (thread_of(all, pid))
        address_space_clear(sampled_threads_space(all, pid));
    else
        add_thread(all, (struct sampled_thread){pid, pid});
}

/* With the largest ring between the two sizes that may be had. Returns 0 or an errno. */
static int open_event(struct sampled_threads *all, pid_t tid, size_t largest, size_t smallest,
                      struct perf_event *event)
{
    int error = ENOMEM;
    for (size_t size = largest; size >= smallest && error == ENOMEM; size /= 2) {
        if (all->ring_bytes + size <= (size > FIRST_RING ? ALL_RINGS / 2 : ALL_RINGS))
            error = perf_sample_thread(event, tid, all->clock, all->has_kernel, size);
    }
    all->ring_bytes += error ? 0 : event->size;
    return error;
}

/* The samples that both events took count once. */
static void enlarge(struct sampled_threads *all, struct sampled_thread *thread)
{
    struct perf_event larger = {0};
    size_t largest = thread->tid == thread->pid ? LARGE_RING : LARGE_RING / 4;
    thread->was_enlarged = true;
    if (open_event(all, thread->tid, largest, 2 * (size_t)FIRST_RING, &larger) != 0)
        return;
    perf_switch(&thread->event, false);
    read_thread(all, thread, UINT64_MAX);
    enum thread_status status = thread->status;
    detach(all, thread, status);
    thread->event = larger;
    if (status != THREAD_SAMPLED)
        detach(all, thread, status);
}

void sampled_threads_attach(struct sampled_threads *all, uint64_t now)
{
    vector_each (thread, &all->threads) {
        if (all->is_paused)
            return;
        if (thread->status == THREAD_SAMPLED && thread->is_busy && !thread->was_enlarged)
            enlarge(all, thread);
        if (thread->status != THREAD_NEW || now < thread->sampled_from)
            continue;
        size_t size = all->ring_bytes < MANY_RINGS ? FIRST_RING : FIRST_RING / 2;
        int error = open_event(all, thread->tid, size, FIRST_RING / 2, &thread->event);
        thread->status = error ? THREAD_LEFT : THREAD_SAMPLED;
        if (error && error != ESRCH)
            count_unsampled(all, error);
    }
}

void sampled_threads_list(const struct sampled_threads *all, poll_list *list)
{
    vector_each (thread, &all->threads) {
        if (thread->status == THREAD_SAMPLED)
            *vector_push(list) = (struct pollfd){thread->event.descriptor, POLLIN, 0};
    }
}

/* The ring of one that has ended is read until its end is told. */
void sampled_threads_heed(struct sampled_threads *all, struct pollfd polled)
{
    vector_each (thread, &all->threads) {
        if (thread->status != THREAD_SAMPLED || thread->event.descriptor != polled.fd)
            continue;
        thread->is_busy = true;
        thread->status = polled.revents & POLLHUP ? THREAD_LEFT : THREAD_SAMPLED;
    }
}

void sampled_threads_pause(struct sampled_threads *all, bool is_paused)
{
    all->is_paused = is_paused;
    vector_each (thread, &all->threads)
        perf_switch(&thread->event, !is_paused);
}

int sampled_threads_refusal(const struct sampled_threads *all)
{
    return all->refusal;
}
