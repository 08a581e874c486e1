/* Follows the program's forks, exits and mappings, and reads its samples in step with them. */
#include "tool/collect/sampler.h"

#include <errno.h>
#include <unistd.h>

#include "tool/base/reorder.h"
#include "tool/collect/sampled_threads.h"

enum {
    NS_PER_MS = 1000000,
    COUNTS_NS = 1000 * NS_PER_MS,
    NEWS_RING = 64 << 10 /* for each CPU: 1,600 forks and exits */
};

/* A new thread is sampled from the moment that the recorder hears of it. But each wake-up takes a
 * core from the program, so after a burst of them news is read only ten times a second. */
enum {
    NEWS_REST_NS = 100 * NS_PER_MS,
    NEWS_BURST = 100
};

struct news {
    struct dated dated;
    struct perf_event_header *record; /* a copy */
};

struct task_record {
    struct perf_event_header header;
    pid_t pid, parent_pid, tid, parent_tid;
};

struct mapping_record {
    struct perf_event_header header;
    pid_t pid, tid;
    uint64_t start, size, offset;
    char path[];
};

struct sampler {
    struct writer *writer;
    const struct clock *clock;
    bool holds_samples;
    pid_t helper;
    struct sample_log *log;
    struct sampled_threads *threads;
    VECTOR(struct perf_event) cpus;
    VECTOR(struct news) news;
    uint64_t news_debt; /* the time at which the wake-ups so far are paid off */
    bool has_lost_news;
    bool has_warned;
    uint64_t counted;
    poll_list polled;
    string_builder scratch;
};

static uint64_t now_of(const struct sampler *sampler)
{
    return clock_ns(sample_clock(sampler->clock));
}

static void warn(struct writer *writer, const struct clock *clock, const char *code,
                 const char *message, const char *hint)
{
    writer_note(writer, 0, clock_elapsed(clock), EVENT_NOTICE,
                &(struct notice_event){text_of(code), true, text_of(message), text_of(hint)});
}

static void close_cpus(void *context)
{
    struct sampler *sampler = context;
    vector_each (cpu, &sampler->cpus)
        perf_close(cpu);
}

/* Returns 0 or an errno. */
static int follow_children(struct sampler *sampler)
{
    defer(close_cpus, sampler);
    for (int cpu = 0, count = (int)sysconf(_SC_NPROCESSORS_CONF); cpu < count; cpu++) {
        int error = perf_follow_children(vector_push(&sampler->cpus), cpu,
                                         sample_clock(sampler->clock), NEWS_RING);
        sampler->cpus.count -= error != 0;
        if (error && error != ENODEV) { /* which a CPU gives that is offline */
            close_cpus(sampler);
            return error;
        }
    }
    return 0;
}

struct sampler *sampler_open(const struct session *session, struct writer *writer,
                             const struct clock *clock, void (*tell)(const char *message))
{
    struct sampler *sampler = NEW(struct sampler);
    *sampler = (struct sampler){writer, clock, session->overwrite};
    bool has_kernel = false;
    int error = perf_sampling_error(&has_kernel) ?: follow_children(sampler);
    if (error) {
        struct perf_refusal refusal = perf_explain(error);
        const char *message = format("Call stacks are not sampled. %s", refusal.cause);
        warn(writer, clock, "no-stacks", message, refusal.remedy);
        tell(format("recording without --stacks. %s\n%s", refusal.cause, refusal.remedy));
        return NULL;
    }
    struct code_files *files = code_files_new();
    sampler->log = sample_log_new(files, session->overwrite ? NULL : writer, clock, has_kernel);
    sampler->threads = sampled_threads_new(files, sampler->log, sample_clock(clock), has_kernel);
    sampled_threads_pause(sampler->threads, session->paused);
    return sampler;
}

static void gather_news(struct sampler *sampler, const struct perf_event *cpu, uint64_t until)
{
    const struct perf_event_header *record = NULL;
    while ((record = perf_peek(cpu, &sampler->scratch))) {
        struct news news = {.dated.serial = sampler->news.count};
        memcpy(&news.dated.time, (const char *)record + record->size - sizeof until, sizeof until);
        if (news.dated.time > until)
            return;
        news.record = memcpy(allocate(record->size, 1), record, record->size);
        *vector_push(&sampler->news) = news;
        perf_consume(cpu, record);
    }
}

static void follow_news(struct sampler *sampler, const struct news *news)
{
    struct sampled_threads *threads = sampler->threads;
    const struct perf_event_header *record = news->record;
    const struct task_record *task = (const void *)record;
    const struct mapping_record *mapping = (const void *)record;
    struct address_space *space = NULL;
    if (record->type == PERF_RECORD_FORK && task->pid != sampler->helper)
        sampled_threads_fork(threads, task->pid, task->tid, task->parent_pid, task->parent_tid,
                             news->dated.time);
    else if (record->type == PERF_RECORD_EXIT)
        sampled_threads_exit(threads, task->tid);
    else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC &&
             task->pid != sampler->helper)
        sampled_threads_exec(threads, task->pid);
    else if (record->type == PERF_RECORD_MMAP &&
             (space = sampled_threads_space(threads, mapping->pid)))
        address_space_map(space, mapping->start, mapping->size, mapping->offset, mapping->path);
    sampler->has_lost_news |= record->type == PERF_RECORD_LOST;
}

/* An address means what was mapped there when the sample was taken: llama.cpp loads one CPU
 * backend after another at the same place. */
static void collect(struct sampler *sampler)
{
    uint64_t now = now_of(sampler);
    vector_each (cpu, &sampler->cpus)
        gather_news(sampler, cpu, now);
    vector_sort(&sampler->news, by_date);
    vector_each (news, &sampler->news) {
        sampled_threads_read(sampler->threads, news->dated.time);
        follow_news(sampler, news);
        release(news->record);
    }
    sampler->news.count = 0;
    sampled_threads_attach(sampler->threads, now);
    sampled_threads_read(sampler->threads, now);
    if (now - sampler->counted >= COUNTS_NS) {
        sampler->counted = now;
        sample_log_flush(sampler->log);
    }
}

static void warn_of_gaps(struct sampler *sampler, struct writer *writer)
{
    int error = sampled_threads_refusal(sampler->threads);
    if (error) {
        struct perf_refusal refusal = perf_explain(error);
        warn(writer, sampler->clock, "unsampled-threads",
             format("The call stacks of some threads are not sampled. %s", refusal.cause),
             refusal.remedy);
    }
    if (sampler->has_lost_news)
        warn(writer, sampler->clock, "unsampled-threads",
             "The program started threads or loaded code faster than Sonde could follow, so some "
             "call stacks may be missing or misnamed.",
             "Record on a machine with a core to spare.");
    sampler->has_warned = error || sampler->has_lost_news;
}

/* Returns whether it was woken for one of the caller's descriptors. */
static bool wait_once(struct sampler *sampler, struct pollfd *watched, size_t count, uint64_t ns)
{
    uint64_t now = now_of(sampler);
    bool wants_news = sampler->news_debt < now + (uint64_t)NEWS_BURST * NEWS_REST_NS;
    poll_list *polled = &sampler->polled;
    polled->count = 0;
    for (size_t i = 0; i < count; i++)
        *vector_push(polled) = watched[i];
    for (size_t i = 0; wants_news && i < sampler->cpus.count; i++)
        *vector_push(polled) = (struct pollfd){sampler->cpus.items[i].descriptor, POLLIN, 0};
    size_t first_thread = polled->count;
    sampled_threads_list(sampler->threads, polled);
    poll(polled->items, polled->count,
         (int)(((wants_news ? ns : MIN(ns, NEWS_REST_NS)) + NS_PER_MS - 1) / NS_PER_MS));

    bool is_for_caller = false;
    bool has_news = false;
    for (size_t i = 0; i < polled->count; i++) {
        struct pollfd each = polled->items[i];
        if (i < count)
            watched[i] = each;
        else if (each.revents && i >= first_thread)
            sampled_threads_heed(sampler->threads, each);
        is_for_caller |= each.revents && i < count;
        has_news |= each.revents && i >= count && i < first_thread;
    }
    if (has_news)
        sampler->news_debt = MAX(sampler->news_debt, now) + NEWS_REST_NS;
    return is_for_caller;
}

void sampler_poll(struct sampler *sampler, struct pollfd *watched, size_t count, int timeout_ms)
{
    if (!sampler) {
        poll(watched, count, timeout_ms);
        return;
    }
    uint64_t now = now_of(sampler);
    uint64_t deadline = now + (uint64_t)timeout_ms * NS_PER_MS;
    for (bool is_over = false; !is_over;) {
        is_over = wait_once(sampler, watched, count, deadline - now);
        collect(sampler);
        now = now_of(sampler);
        is_over |= now >= deadline;
    }
    if (!sampler->has_warned)
        warn_of_gaps(sampler, sampler->writer);
}

void sampler_pause(struct sampler *sampler, bool is_paused)
{
    if (!sampler)
        return;
    sampled_threads_pause(sampler->threads, is_paused);
    collect(sampler);
}

void sampler_leave_out(struct sampler *sampler, pid_t helper)
{
    if (sampler)
        sampler->helper = helper;
}

void sampler_restate(struct sampler *sampler)
{
    if (!sampler)
        return;
    sample_log_restate(sampler->log);
    sampler->has_warned = false;
}

void sampler_snapshot(struct sampler *sampler, struct writer *writer)
{
    if (!sampler)
        return;
    sample_log_snapshot(sampler->log, writer);
    warn_of_gaps(sampler, writer);
}

bool sampler_finish(struct sampler *sampler)
{
    if (!sampler)
        return false;
    sampler_pause(sampler, true);
    close_cpus(sampler);
    sample_log_flush(sampler->log);
    if (sampler->holds_samples)
        sample_log_snapshot(sampler->log, sampler->writer);
    warn_of_gaps(sampler, sampler->writer);
    return sample_log_has_samples(sampler->log);
}
