/* How a process finds `sonde record`, and what it says to it.
 *
 * The recorder listens on a datagram socket with an abstract name, and describes itself in
 * SONDE_SESSION. A process sends its ring, an anonymous memory file, as a file descriptor. So
 * nothing is ever left in the file system, the size of /dev/shm does not matter, and the process
 * keeps no descriptor open. */
#ifndef CORE_RING_SESSION_H
#define CORE_RING_SESSION_H

#include <sys/socket.h>
#include <sys/un.h>

#include "core/ring/clock.h"

#define SESSION_VARIABLE "SONDE_SESSION"

/* How graph nodes are timed. */
enum ops_mode {
    OPS_AUTO,
    OPS_CALLBACK,
    OPS_OFF,
    OPS_NODES, /* without the workers' waits */
    OPS_WAITS  /* with those in every pass */
};

/* Which nodes' values are recorded. */
enum tensors_mode {
    TENSORS_OFF,
    TENSORS_ALL,
    TENSORS_WATCH /* each layer's output and the logits, without sketches */
};

/* Which nodes are held against arithmetic. */
enum verify_mode {
    VERIFY_OFF,
    VERIFY_SAMPLE,
    VERIFY_ALL
};

/* What does not fit a session's numbers. Patterns are those of a shell, with commas between. */
#define TENSOR_NAMES_VARIABLE "SONDE_TENSOR_NAMES"
#define DUMP_VARIABLE "SONDE_TENSOR_DUMP"
/* For --follow: the path of the file that follow.h describes. */
#define FOLLOW_VARIABLE "SONDE_FOLLOW"
/* For --causal: names with commas between, one name, and thousandths with commas between. */
#define CAUSAL_SPANS_VARIABLE "SONDE_CAUSAL_SPANS"
#define CAUSAL_PROGRESS_VARIABLE "SONDE_CAUSAL_PROGRESS"
#define CAUSAL_SPEEDUPS_VARIABLE "SONDE_CAUSAL_SPEEDUPS"

/* All 64-bit, so that it can be printed and parsed as a row of numbers. */
struct session {
    uint64_t address;
    uint64_t secret; /* other users can see the socket's name, but not the environment */
    uint64_t clock;  /* enum clock_source */
    uint64_t clock_origin;
    uint64_t clock_origin_ns;
    uint64_t chunk_count;
    uint64_t lossless;
    uint64_t overwrite; /* a flight recorder */
    uint64_t slow_token_ns;
    uint64_t paused; /* at first */
    uint64_t omit_content;
    uint64_t ops;         /* enum ops_mode */
    uint64_t tensors;     /* enum tensors_mode */
    uint64_t first_layer; /* these two count from 1, and 0 stands for no layer */
    uint64_t last_layer;
    uint64_t first_position;
    uint64_t last_position;
    uint64_t heap;
    uint64_t gpu;
    uint64_t counters;       /* of the hardware */
    uint64_t experiment_ns;  /* 0 without --causal */
    uint64_t verify;         /* enum verify_mode */
    uint64_t samples_detail; /* under --keep */
    uint64_t logits;
};

enum {
    SESSION_TEXT_SIZE = sizeof(struct session) / 8 * 17 + 1
};

static inline void session_set_clock(struct session *session, const struct clock *clock)
{
    session->clock = clock->source;
    session->clock_origin = clock->origin;
    session->clock_origin_ns = clock->origin_ns;
}

static inline struct clock session_clock(const struct session *session)
{
    bool counts_ns = session->clock != CLOCK_SOURCE_COUNTER;
    return (struct clock){(enum clock_source)session->clock, session->clock_origin,
                          session->clock_origin_ns, counts_ns ? 1ULL << 32 : 0};
}

void session_print(const struct session *session, char text[SESSION_TEXT_SIZE]);
bool session_parse(struct session *session, const char *text);

/* `service` is "" for the socket that takes rings. */
socklen_t session_address(const struct session *session, const char *service,
                          struct sockaddr_un *address);

/* Hands a ring over. With -1 for `ring_file`, only wakes the recorder, and never blocks.
 * Returns 0 or an errno: ECONNREFUSED means that the recorder is gone. */
int session_send(const struct session *session, int ring_file);

/* The recorder's other services have a stream socket each, where a client first sends the secret.
 * These return a socket, or -1. One that is connected has a timeout: `patience`, or a few seconds.
 */
int session_listen(const struct session *session, const char *service);
int session_connect(const struct session *session, const char *service, time_t patience);
int session_accept(const struct session *session, int listening);

#endif
