/* The recorder's side of session.h. Nothing here may fail once the program runs. */
#include "tool/collect/rings.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/ring/local_socket.h"
#include "core/ring/snapshot.h"
#include "tool/base/job.h"
#include "tool/collect/process_stats.h"
#include "tool/collect/watch.h"

/* A flush bounds what is lost if the recorder is killed. */
enum {
    FLUSH_MS = DRAIN_IDLE_MS,
    CHECK_MS = 100, /* for processes that have ended */
    NS_PER_MS = 1000000
};

/* The system is sampled often at first, so that a short run has a timeline too, and then rarely,
 * since each wake-up takes a core from the program. */
enum {
    SHORTEST_SAMPLE_MS = 10,
    KEPT_SAMPLE_MS = 10000, /* under --keep */
    SAMPLES_PER_AGE = 6,
    MOST_SAMPLED = 32 /* processes */
};

/* A flight recording keeps the rings of this many processes that have ended, and of as many more
 * that only did I/O. */
enum {
    ENDED_KEPT = 8
};

struct source {
    struct source *next;
    uint32_t number;
    uint32_t chunk_count;
    bool has_ended;
    pid_t pid;
    struct ring *ring;
    size_t size;
    struct drain *drain; /* NULL in a flight recording */
    struct watch *watch;
    struct process_sampling sampling;
    struct ring *copy; /* while a snapshot is taken */
};

struct rings {
    int socket;
    uint64_t secret;
    bool overwrite;
    uint64_t slow_token_ns;
    bool has_late_token;
    bool is_paused;
    uint64_t forgotten; /* the events of ended processes that were not kept */
    struct writer *writer;
    const struct clock *clock;
    struct source *sources;
    struct rings_outcome outcome;
    uint64_t served; /* ticks, when the last round began */
    uint64_t checked_ms;
    uint64_t flushed_ms;
    uint64_t began_ms;
    uint64_t next_sample_ms;
    uint64_t longest_sample_ms;
};

static void close_socket(void *context)
{
    struct rings *rings = context;
    if (rings->socket >= 0)
        close(rings->socket);
    rings->socket = -1;
}

struct rings *rings_listen(struct session *session, struct writer *writer,
                           const struct clock *clock)
{
    struct rings *rings = NEW(struct rings);
    *rings = (struct rings){.socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                            .writer = writer,
                            .clock = clock};
    defer(close_socket, rings);
    struct sockaddr_un address;
    int on = 1;
    if (rings->socket < 0 || getentropy(&session->address, sizeof session->address) != 0 ||
        getentropy(&session->secret, sizeof session->secret) != 0 ||
        setsockopt(rings->socket, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
        bind(rings->socket, (struct sockaddr *)&address, session_address(session, "", &address)) !=
            0)
        fail("cannot open a local socket for the program to reach: %s", strerror(errno));
    rings->secret = session->secret;
    rings->overwrite = session->overwrite;
    rings->slow_token_ns = session->slow_token_ns;
    rings->is_paused = session->paused;
    rings->longest_sample_ms = session->samples_detail ? KEPT_SAMPLE_MS : DRAIN_IDLE_MS;
    rings->began_ms = rings->flushed_ms = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
    return rings;
}

int rings_descriptor(const struct rings *rings)
{
    return rings->socket;
}

/* Returns 0 or an errno. */
static int adopt_ring(struct rings *rings, int file, pid_t pid)
{
    struct stat status;
    int seals = fcntl(file, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(file, &status) != 0)
        return EPROTO;
    struct source source = {.next = rings->sources, .pid = pid, .size = (size_t)status.st_size};
    source.ring = mmap(NULL, source.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (source.ring == MAP_FAILED)
        return errno;
    source.number = rings->outcome.processes + 1;
    source.chunk_count = ring_check(source.ring, source.size);
    struct source *kept = source.chunk_count ? malloc(sizeof *kept) : NULL;
    if (kept && !rings->overwrite)
        source.drain =
            drain_new(source.ring, source.size, source.number, rings->writer, rings->clock);
    if (!kept || (!source.drain && !rings->overwrite)) {
        free(kept);
        munmap(source.ring, source.size);
        return source.chunk_count ? ENOMEM : EPROTO;
    }
    if (rings->outcome.was_toggled)
        source.ring->running = !rings->is_paused;
    source.watch = watch_new((struct watched){pid, source.number, source.ring, source.chunk_count,
                                              *rings->clock, rings->slow_token_ns,
                                              rings->overwrite ? NULL : rings->writer});
    *kept = source;
    rings->sources = kept;
    rings->outcome.processes++;
    return 0;
}

/* Returns false when no message is waiting. */
static bool receive(struct rings *rings)
{
    uint64_t secret = 0;
    struct delivery delivery;
    if (socket_receive_file(rings->socket, &secret, sizeof secret, &delivery) < 0)
        return errno == EINTR;
    int error = secret != rings->secret ? 0
                : delivery.file >= 0    ? adopt_ring(rings, delivery.file, delivery.sender)
                : delivery.lost_file    ? EMFILE
                                        : 0;
    if (error) {
        rings->outcome.refused++;
        rings->outcome.refusal = error;
    }
    if (delivery.file >= 0)
        close(delivery.file);
    return true;
}

static bool has_ended(const struct source *source)
{
    return source->has_ended || (source->pid > 0 && kill(source->pid, 0) != 0 && errno == ESRCH);
}

static void finish_first(struct rings *rings, struct source **list)
{
    struct source *source = *list;
    rings->outcome.marked += source->ring->is_marked != 0;
    rings->outcome.own_read += source->ring->own_read;
    rings->outcome.own_written += source->ring->own_written;
    *list = source->next;
    if (source->drain)
        drain_sweep(source->drain);
    watch_finish(source->watch);
    if (source->drain)
        drain_finish(source->drain);
    munmap(source->ring, source->size);
    free(source);
}

static uint64_t events_ever_in(const struct source *source)
{
    uint64_t events = source->ring->overwritten;
    for (uint32_t i = 0; i < source->chunk_count; i++) {
        const struct ring_chunk *chunk = &source->ring->chunks[i];
        if (!(source->ring->free[i / 64] >> i % 64 & 1))
            events += records_count(chunk->words, MIN(chunk->committed, RING_CHUNK_WORDS));
    }
    return events;
}

/* The list has the newest first. */
static void forget_old_processes(struct rings *rings)
{
    unsigned ended[2] = {0};
    for (struct source **link = &rings->sources; *link;) {
        (*link)->has_ended = has_ended(*link);
        if ((*link)->has_ended && ++ended[(*link)->ring->is_marked != 0] > ENDED_KEPT) {
            rings->forgotten += events_ever_in(*link);
            finish_first(rings, link);
        } else {
            link = &(*link)->next;
        }
    }
}

void rings_restate(struct rings *rings)
{
    for (struct source *source = rings->sources; source; source = source->next)
        drain_restate(source->drain);
}

bool rings_toggle_pause(struct rings *rings)
{
    rings->outcome.was_toggled = true;
    rings->is_paused = !rings->is_paused;
    for (struct source *source = rings->sources; source; source = source->next)
        source->ring->running = !rings->is_paused;
    return rings->is_paused;
}

enum trigger rings_trigger(const struct rings *rings)
{
    for (const struct source *source = rings->sources; source && rings->overwrite;
         source = source->next) {
        uint32_t trigger = source->ring->trigger;
        if (trigger != TRIGGER_NONE)
            return trigger < TRIGGER_LIMIT ? (enum trigger)trigger : TRIGGER_REQUEST;
    }
    return rings->has_late_token ? TRIGGER_LATE_TOKEN : TRIGGER_NONE;
}

/* Returns false when out of memory. */
static bool write_copy(const struct rings *rings, struct source *source, struct writer *writer)
{
    struct drain *drain = source->copy ? drain_new(source->copy, ring_size(source->chunk_count),
                                                   source->number, writer, rings->clock)
                                       : NULL;
    if (drain) {
        drain_sweep(drain);
        watch_tell(source->watch, writer);
        drain_finish(drain);
    }
    free(source->copy);
    return drain != NULL;
}

void rings_snapshot(struct rings *rings, struct writer *writer)
{
    rings->has_late_token = false;
    /* All copies first: they are quick, and a thread may be waiting for them. */
    for (struct source *source = rings->sources; source; source = source->next) {
        uint32_t trigger = source->ring->trigger;
        source->copy = writer ? snapshot_copy(source->ring, source->chunk_count) : NULL;
        atomic_compare_exchange_strong(&source->ring->trigger, &trigger, TRIGGER_NONE);
    }
    for (struct source *source = rings->sources; source && writer; source = source->next) {
        if (!write_copy(rings, source, writer)) {
            rings->outcome.refused++;
            rings->outcome.refusal = ENOMEM;
        }
    }
    if (writer && rings->forgotten > 0)
        writer_note(writer, 0, clock_elapsed(rings->clock), EVENT_LOSS,
                    &(struct loss_event){.overwritten = rings->forgotten});
}

static bool was_replaced(const struct rings *rings, const struct source *source)
{
    const struct source *newest = rings->sources;
    while (newest->pid != source->pid)
        newest = newest->next;
    return newest != source; /* by exec */
}

/* Marked processes first. A flight recorder would have no end of samples, and takes none. */
static void sample_system(struct rings *rings, uint64_t now)
{
    uint64_t interval = (now - rings->began_ms) / SAMPLES_PER_AGE;
    rings->next_sample_ms = now + MIN(MAX(interval, SHORTEST_SAMPLE_MS), rings->longest_sample_ms);
    unsigned sampled = 0;
    for (int is_marked = 1; is_marked >= 0; is_marked--) {
        for (struct source *source = rings->sources; source && sampled < MOST_SAMPLED;
             source = source->next) {
            struct system_event sample;
            if ((source->ring->is_marked != 0) != is_marked || !source->ring->running ||
                was_replaced(rings, source) ||
                !process_stats_sample(source->pid, &source->sampling, &sample))
                continue;
            uint64_t ticks = clock_elapsed(rings->clock);
            if (source->sampling.is_stopped)
                writer_note(rings->writer, source->number, ticks, EVENT_STOPPED,
                            &(struct stopped_event){0});
            else
                writer_note(rings->writer, source->number, ticks, EVENT_SYSTEM, &sample);
            sampled++;
        }
    }
}

/* Returns how many milliseconds may pass until the next call. */
static int watch_for_hangs(struct rings *rings)
{
    int timeout = DRAIN_IDLE_MS;
    for (struct source *source = rings->sources; source; source = source->next) {
        if (!source->ring->is_marked || source->has_ended || was_replaced(rings, source))
            continue;
        int rest = watch_look(source->watch);
        timeout = MIN(timeout, rest);
        rings->has_late_token |= watch_take_late_token(source->watch) && rings->overwrite;
    }
    return timeout;
}

void rings_note_group_stop(struct rings *rings)
{
    uint64_t ticks = clock_elapsed(rings->clock);
    for (struct source *source = rings->sources; source && !rings->overwrite;
         source = source->next) {
        if (getpgid(source->pid) == getpgrp())
            writer_note(rings->writer, source->number, ticks, EVENT_STOPPED,
                        &(struct stopped_event){ticks - MIN(rings->served, ticks)});
    }
}

static struct source *reversed(struct source *list)
{
    struct source *turned = NULL;
    for (struct source *next = NULL; list; turned = list, list = next) {
        next = list->next;
        list->next = turned;
    }
    return turned;
}

/* So that a request reaches a router in the trace before it reaches the router's child. */
static void sweep_oldest_first(struct rings *rings)
{
    struct source *oldest = reversed(rings->sources);
    for (struct source *source = oldest; source && !rings->overwrite; source = source->next)
        drain_sweep(source->drain);
    rings->sources = reversed(oldest);
}

int rings_serve(struct rings *rings)
{
    rings->served = clock_elapsed(rings->clock);
    /* Bounded, so that a stream of new processes cannot keep the others waiting. */
    for (int i = 0; i < 64 && receive(rings); i++)
        ;
    uint64_t now = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
    bool check_pids = now - rings->checked_ms >= CHECK_MS;
    if (check_pids)
        rings->checked_ms = now;
    if (check_pids && rings->overwrite)
        forget_old_processes(rings);
    sweep_oldest_first(rings);
    int timeout = watch_for_hangs(rings);
    for (struct source **link = &rings->sources; *link && !rings->overwrite;) {
        if (check_pids && has_ended(*link)) {
            finish_first(rings, link);
            continue;
        }
        int rest = drain_rest((*link)->drain);
        timeout = MIN(timeout, rest);
        link = &(*link)->next;
    }
    bool is_sampled = !rings->overwrite && now >= rings->next_sample_ms;
    if (is_sampled)
        sample_system(rings, now);
    if (!rings->overwrite)
        timeout = MIN(timeout, (int)(rings->next_sample_ms - now));
    /* A flush that would be due before the next sample shares this one's wake-up. */
    if ((is_sampled ? rings->next_sample_ms : now) - rings->flushed_ms >= FLUSH_MS) {
        writer_flush(rings->writer);
        rings->flushed_ms = now;
    }
    return MIN(timeout, (int)(rings->flushed_ms + FLUSH_MS - now));
}

struct rings_outcome rings_finish(struct rings *rings)
{
    shutdown(rings->socket, SHUT_RD); /* so that the queue has an end */
    while (receive(rings))
        ;
    close_socket(rings);
    sweep_oldest_first(rings);
    if (rings->overwrite)
        rings_snapshot(rings, rings->writer);
    while (rings->sources) {
        rings->outcome.still_running +=
            rings->sources->ring->is_marked && !has_ended(rings->sources);
        finish_first(rings, &rings->sources);
    }
    return rings->outcome;
}
