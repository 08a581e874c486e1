/* The part of a ring that says whether a request waits, and when its process last moved on.
 *
 * It lets the recorder notice a hang without reading events, which a flight recorder never drains.
 * The program writes it at each pass and each client, and never for a node. A thread owns its place
 * from when it sets `tid` until it clears that. Nothing is ordered, so a reader looks twice before
 * it concludes anything. Times are the clock's own ticks. */
#ifndef CORE_RING_PULSE_H
#define CORE_RING_PULSE_H

#include <stdatomic.h>

#include "core/common.h"

enum {
    PULSE_THREADS = 64 /* more go unwatched, though their progress counts */
};

/* The recorder looks once a second, so it cannot tell of a shorter stall while that lasts. */
#define SHORTEST_STALL_NS ((uint64_t)1000000000)

struct thread_pulse {
    _Atomic uint32_t tid;   /* 0 while the place is free */
    _Atomic uint32_t chunk; /* the index of its latest */
    _Atomic uint32_t depth; /* of the passes, steps and waits that it is in */
    atomic_bool reads_prompt;
    atomic_bool has_worked;
    _Atomic uint64_t client_since; /* it last heard from its client; 0 without one */
    _Atomic uint64_t arrival;      /* of that client, until a request has taken it */
};

struct pulse {
    _Atomic uint64_t progressed; /* a pass began or ended, or a token came */
    _Atomic uint64_t requests_since;
    _Atomic int32_t requests; /* that an engine says have arrived, and are not over */
    atomic_bool has_model;    /* a router has clients, but makes no progress of its own */
    _Alignas(64) struct thread_pulse threads[PULSE_THREADS];
};

struct pulse_reading {
    const struct thread_pulse *worker; /* one that is at work, or NULL */
    uint32_t requests;
    uint32_t clients;
    uint64_t since; /* the last progress, or the start of the longest wait if that came later */
};

struct pulse_reading pulse_read(const struct pulse *pulse);

/* After one, and as many during one. A program in trouble should not fill the disk. */
enum {
    MAX_SLOW_TOKEN_SNAPSHOTS = 8
};

/* The stalls that a flight recorder has taken a snapshot in. A zeroed one has none. */
struct late_tokens {
    unsigned count;
    uint64_t since;
};

/* Whether the stall that began at `since` is due for a snapshot. Says so once. */
bool late_token_is_news(struct late_tokens *late, uint64_t slow_token_ns, uint64_t since,
                        uint64_t age_ns);

#endif
