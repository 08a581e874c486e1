/* Watches one process for a standstill. */
#include "tool/collect/watch.h"

#include <stdlib.h>

#include "core/ring/drain.h"
#include "tool/collect/open_files.h"
#include "tool/collect/thread_states.h"

/* No healthy wait for a lock or another thread is nearly this long, and people give up on a silent
 * server after about twice that. A shorter --slow-token takes its place. */
static const uint64_t STANDSTILL_NS = 5000000000;

/* How often a process is looked at, at most, and while the end of its standstill is awaited. */
static const uint64_t LOOK_NS = 100000000;

/* The recorder was itself stopped, or frozen with the program, and knows nothing of that time. */
static const uint64_t LONGEST_ABSENCE_NS = 3000000000;

/* A prompt that keeps the CPU busy is nearly always healthy, so until then its stacks are not read.
 */
static const uint64_t LONG_PROMPT_NS = 60000000000;

enum {
    NS_PER_MS = 1000000
};

/* Times are the clock's own ticks. */
struct watch {
    struct watched of;
    uint64_t limit_ns;
    uint64_t tick_length;
    uint64_t now;          /* of the latest look */
    uint64_t not_before;   /* no standstill began earlier */
    uint64_t seen_alive;   /* and not stopped */
    uint64_t unread_since; /* 0 unless it is stopped with such clients */
    struct late_tokens late;
    bool has_late_token;

    struct survey *surveys[2]; /* the latest first; made when they are needed */
    uint64_t measured;         /* when the latest was taken; 0 while the process moves */
    uint64_t moved;            /* its last progress before then */

    bool is_declared;
    struct standstill_event event;
    uint64_t since;
    uint64_t continued; /* when it was first seen not to be stopped any more */
};

struct watch *watch_new(struct watched watched)
{
    struct watch *watch = calloc(1, sizeof *watch);
    uint64_t wanted = watched.slow_token_ns ? watched.slow_token_ns : STANDSTILL_NS;
    if (watch)
        *watch = (struct watch){watched, MIN(MAX(wanted, SHORTEST_STALL_NS), STANDSTILL_NS)};
    return watch;
}

static uint64_t age_of(const struct watch *watch, uint64_t ticks)
{
    return ticks_to_ns(watch->now - MIN(ticks, watch->now), watch->tick_length);
}

/* A loop that never ends may well read files and allocate. */
static uint64_t last_event_in(const struct ring_chunk *chunk)
{
    size_t words = MIN(atomic_load_explicit(&chunk->committed, memory_order_acquire),
                       (uint32_t)RING_CHUNK_WORDS);
    uint64_t ticks = chunk->ticks;
    uint64_t last = ticks;
    struct text payload;
    for (size_t at = 0, length = 1; at < words && length > 0; at += length) {
        length = parse_record(chunk->words + at, words - at, &payload);
        uint32_t tag = (uint32_t)chunk->words[at];
        enum event_kind kind = tag_kind(tag);
        ticks += tag ? chunk->words[at] >> 32 : chunk->words[at];
        if (event_is_counted(kind) && kind != EVENT_IO && kind != EVENT_HEAP &&
            kind != EVENT_HEAP_SAMPLE)
            last = ticks;
    }
    return last;
}

/* Of a pass, or of a node or anything else on a thread that runs passes. */
static uint64_t last_progress(const struct watch *watch)
{
    const struct ring *ring = watch->of.ring;
    uint64_t last = ring->pulse.progressed;
    for (size_t i = 0; i < PULSE_THREADS; i++) {
        const struct thread_pulse *thread = &ring->pulse.threads[i];
        uint32_t index = thread->chunk;
        if (thread->has_worked && index < watch->of.chunk_count &&
            ring->chunks[index].tid == thread->tid)
            last = MAX(last, last_event_in(&ring->chunks[index]));
    }
    return last;
}

static void write_event(const struct watch *watch, struct writer *writer, uint64_t ticks,
                        enum event_kind kind, const void *fields)
{
    uint64_t origin = watch->of.clock.origin;
    if (writer)
        writer_note(writer, watch->of.number, MAX(ticks, origin) - origin, kind, fields);
}

static void write_standstill(const struct watch *watch, struct writer *writer)
{
    const struct survey *survey = watch->surveys[0];
    write_event(watch, writer, watch->measured, EVENT_STANDSTILL, &watch->event);
    for (size_t i = 0; i < survey->count; i++) {
        struct thread_state_event thread = thread_state_event(&survey->threads[i]);
        write_event(watch, writer, watch->measured, EVENT_THREAD_STATE, &thread);
    }
}

static void end_standstill(struct watch *watch, enum standstill how, uint64_t ticks)
{
    struct standstill_event event = {how, watch->now - MIN(ticks, watch->now), watch->limit_ns,
                                     .threads = UNKNOWN};
    write_event(watch, watch->of.writer, watch->now, EVENT_STANDSTILL, &event);
    watch->is_declared = false;
    watch->measured = watch->unread_since = 0;
    watch->not_before = ticks;
}

static void end_if_moved(struct watch *watch)
{
    uint64_t moved = watch->is_declared ? last_progress(watch) : 0;
    if (moved > watch->moved)
        end_standstill(watch, STANDSTILL_OVER, moved);
}

/* A process that is killed runs again for a moment, so one look does not show that it went on. */
static void end_if_over(struct watch *watch, const struct pulse_reading *pulse,
                        enum process_state state)
{
    if (state != PROCESS_ALIVE) {
        watch->continued = 0;
    } else if (watch->event.state != STANDSTILL_STOPPED) {
        if (!pulse->worker && pulse->requests + pulse->clients == 0)
            end_standstill(watch, STANDSTILL_ABANDONED, watch->now);
    } else if (!watch->continued) {
        watch->continued = watch->now;
    } else if (age_of(watch, watch->continued) >= watch->limit_ns / 4) {
        end_standstill(watch, STANDSTILL_OVER, watch->continued);
    }
}

/* The thread of a client that sends or reads slowly waits for that client, and not for the model.
 */
static bool has_client_waiting(const struct watch *watch)
{
    const struct pulse *pulse = &watch->of.ring->pulse;
    for (size_t i = 0; pulse->has_model && i < PULSE_THREADS; i++) {
        if (pulse->threads[i].client_since &&
            thread_wait(watch->of.pid, (pid_t)pulse->threads[i].tid) == WAITS_FOR_THREAD)
            return true;
    }
    return false;
}

/* Since when a request has waited without a pass beginning or ending, or 0. */
static uint64_t waiting_since(struct watch *watch, const struct pulse_reading *pulse,
                              bool is_stopped)
{
    bool is_known = pulse->worker || pulse->requests > 0 || (is_stopped && pulse->clients > 0);
    if (is_known || !is_stopped) {
        watch->unread_since = 0;
        return is_known || has_client_waiting(watch) ? pulse->since : 0;
    }
    if (!watch->is_declared && count_unread_clients(watch->of.pid) == 0)
        watch->unread_since = 0;
    else if (!watch->unread_since)
        watch->unread_since = watch->now;
    return watch->unread_since;
}

/* Returns false when out of memory. */
static bool measure(struct watch *watch)
{
    for (size_t i = 0; i < COUNT_OF(watch->surveys); i++) {
        if (!watch->surveys[i] && !(watch->surveys[i] = calloc(1, sizeof(struct survey))))
            return false;
    }
    struct survey *before = watch->surveys[0];
    watch->surveys[0] = watch->surveys[1];
    watch->surveys[1] = before;
    survey_take(watch->of.pid, watch->measured ? before : NULL, watch->surveys[0]);
    watch->measured = watch->now;
    return true;
}

static enum standstill kind_of_standstill(const struct watch *watch, pid_t worker)
{
    pid_t pid = watch->of.pid;
    if (watch->surveys[0]->is_busy)
        return STANDSTILL_BUSY;
    bool has_help = watch->surveys[0]->has_children || has_device_open(pid) ||
                    (worker && thread_wait(pid, worker) == WAITS_FOR_PEER);
    return has_help ? STANDSTILL_WAITING : STANDSTILL_ASLEEP;
}

static void declare(struct watch *watch, const struct pulse_reading *pulse, uint64_t since,
                    bool is_stopped)
{
    measure(watch);
    uint32_t worker = pulse->worker ? pulse->worker->tid : 0;
    enum standstill kind =
        is_stopped ? STANDSTILL_STOPPED : kind_of_standstill(watch, (pid_t)worker);
    bool seems_healthy = kind == STANDSTILL_BUSY && pulse->worker && pulse->worker->reads_prompt &&
                         age_of(watch, since) < LONG_PROMPT_NS;
    survey_add_waits(watch->of.pid, watch->surveys[0], !seems_healthy);
    uint64_t unread = is_stopped ? count_unread_clients(watch->of.pid) : 0;
    watch->event = (struct standstill_event){kind,
                                             watch->now - since,
                                             watch->limit_ns,
                                             worker,
                                             MAX(pulse->clients, pulse->requests) + unread,
                                             unread,
                                             (int64_t)watch->surveys[0]->count};
    watch->is_declared = true;
    watch->since = since;
    watch->continued = 0;
    write_standstill(watch, watch->of.writer);
}

/* Returns the nanoseconds until the next step is due. */
static uint64_t follow_wait(struct watch *watch, const struct pulse_reading *pulse,
                            uint64_t waiting, bool is_stopped)
{
    uint64_t moved = last_progress(watch);
    if (!watch->is_declared && moved != watch->moved)
        watch->measured = 0;
    watch->moved = watch->is_declared ? watch->moved : moved;
    uint64_t since =
        watch->is_declared ? watch->since : MAX(MAX(waiting, moved), watch->not_before);
    since = MIN(MAX(since, is_stopped ? watch->seen_alive : 0), watch->now);
    uint64_t age = age_of(watch, since);
    if (!watch->is_declared && age < watch->limit_ns / 2) {
        watch->measured = 0;
        return UINT64_MAX;
    }
    if (!watch->measured && !measure(watch))
        return UINT64_MAX;

    bool is_news = !watch->is_declared || (is_stopped && watch->event.state != STANDSTILL_STOPPED);
    uint64_t due =
        is_news ? watch->limit_ns : 2 * ticks_to_ns(watch->event.age, watch->tick_length);
    uint64_t left =
        MAX(due - MIN(age, due),
            watch->limit_ns / 4 - MIN(age_of(watch, watch->measured), watch->limit_ns / 4));
    if (left > 0)
        return left;
    declare(watch, pulse, since, is_stopped);
    return UINT64_MAX;
}

static uint64_t look(struct watch *watch)
{
    /* In this order, work that has just ended does not pass for work that was given up. */
    struct pulse_reading pulse = pulse_read(&watch->of.ring->pulse);
    end_if_moved(watch);
    if (!watch->of.ring->running) {
        watch->not_before = watch->now;
        return UINT64_MAX;
    }
    if (!watch->is_declared && age_of(watch, pulse.since) < SHORTEST_STALL_NS / 2) {
        watch->measured = 0;
        return UINT64_MAX;
    }
    enum process_state state = process_state(watch->of.pid);
    bool is_stopped = state == PROCESS_STOPPED;
    if (watch->is_declared)
        end_if_over(watch, &pulse, state);
    if (state == PROCESS_GONE ||
        (watch->is_declared && watch->event.state == STANDSTILL_STOPPED && !is_stopped))
        return UINT64_MAX;
    if (state == PROCESS_ALIVE)
        watch->seen_alive = watch->now;

    uint64_t waiting = waiting_since(watch, &pulse, is_stopped);
    if (!waiting) {
        watch->measured = watch->is_declared ? watch->measured : 0;
        return UINT64_MAX;
    }
    uint64_t left = follow_wait(watch, &pulse, waiting, is_stopped);
    /* A snapshot waits for a standstill that is being measured, so as to have its threads. */
    if (watch->is_declared || !watch->measured)
        watch->has_late_token |= late_token_is_news(&watch->late, watch->of.slow_token_ns, waiting,
                                                    age_of(watch, MAX(waiting, watch->not_before)));
    return left;
}

static void read_clock(struct watch *watch)
{
    watch->tick_length = clock_tick_length(&watch->of.clock);
    watch->now = clock_ticks(watch->of.clock.source);
}

int watch_look(struct watch *watch)
{
    if (!watch)
        return DRAIN_IDLE_MS;
    uint64_t before = watch->now;
    read_clock(watch);
    uint64_t away = age_of(watch, before);
    if (away < LOOK_NS / 2) {
        watch->now = before;
        return watch->measured ? (int)(LOOK_NS / NS_PER_MS) : DRAIN_IDLE_MS;
    }
    if (before && away > LONGEST_ABSENCE_NS)
        watch->not_before = watch->now;
    uint64_t left = look(watch);
    if (watch->is_declared && watch->event.state < STANDSTILL_WAITING)
        left = MIN(left, LOOK_NS);
    return (int)MIN(left / NS_PER_MS + 1, (uint64_t)DRAIN_IDLE_MS);
}

bool watch_take_late_token(struct watch *watch)
{
    if (!watch || !watch->has_late_token)
        return false;
    watch->has_late_token = false;
    return true;
}

void watch_tell(struct watch *watch, struct writer *writer)
{
    if (!watch)
        return;
    end_if_moved(watch);
    if (watch->is_declared)
        write_standstill(watch, writer);
}

void watch_finish(struct watch *watch)
{
    if (!watch)
        return;
    read_clock(watch);
    end_if_moved(watch);
    free(watch->surveys[0]);
    free(watch->surveys[1]);
    free(watch);
}
