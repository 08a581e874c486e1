/* A driver may take seconds to answer, and the drain must not wait for that. So a thread reads the
 * cards, and sends its readings through a socket. It ends when the other end is shut. */
#include "tool/collect/sensors.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "tool/base/thread.h"
#include "tool/collect/cards/drm.h"
#include "tool/collect/cards/nvml.h"

enum {
    PERIOD_MS = 100, /* the sensors themselves change no more often */
    KEPT_PERIOD_MS = 1000,
    PATIENCE_S = 1 /* for a driver that has not answered when the program ends */
};

struct sensors {
    pthread_t thread;
    int recorder_end;
    int thread_end;
    int period_ms;
    struct nvml nvml; /* these two are the thread's */
    struct drm drm;
};

struct message {
    struct card_reading reading;
    uint64_t read_ns;
};

/* A reading that finds no room is left out. The next has the energy of both. */
static void send_reading(const struct sensors *sensors, struct card_reading reading)
{
    struct message message = {reading, clock_ns(CLOCK_MONOTONIC_RAW)};
    send(sensors->thread_end, &message, sizeof message, MSG_NOSIGNAL);
}

static void *keep_reading(void *context)
{
    struct sensors *sensors = context;
    nvml_open(&sensors->nvml);
    drm_open(&sensors->drm, "/sys/class/drm");
    struct pollfd end = {sensors->thread_end, POLLIN, 0};
    do {
        for (size_t i = 0; i < sensors->nvml.count; i++)
            send_reading(sensors, nvml_read(&sensors->nvml, i));
        for (size_t i = 0; i < sensors->drm.count; i++)
            send_reading(sensors, drm_read(&sensors->drm, i));
    } while (sensors->nvml.count + sensors->drm.count > 0 &&
             poll(&end, 1, sensors->period_ms) <= 0);
    nvml_close(&sensors->nvml);
    return NULL;
}

static void sensors_free(struct sensors *sensors)
{
    close(sensors->recorder_end);
    close(sensors->thread_end);
    free(sensors);
}

struct sensors *sensors_start(const struct session *session)
{
    /* A flight recorder would have no end of readings, and --verify spoils the pace. */
    if (!session->gpu || session->overwrite || session->verify)
        return NULL;
    struct sensors *sensors = calloc(1, sizeof *sensors);
    int ends[2];
    if (!sensors ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) {
        free(sensors);
        return NULL;
    }
    sensors->recorder_end = ends[0];
    sensors->thread_end = ends[1];
    sensors->period_ms = session->samples_detail ? KEPT_PERIOD_MS : PERIOD_MS;
    if (thread_start(&sensors->thread, keep_reading, sensors) == 0)
        return sensors;
    sensors_free(sensors);
    return NULL;
}

void sensors_serve(struct sensors *sensors, struct trace_file *file)
{
    struct message message;
    while (sensors &&
           recv(sensors->recorder_end, &message, sizeof message, 0) == (ssize_t)sizeof message) {
        struct card_event *event = &message.reading.event;
        event->address = text_of(message.reading.address);
        event->name = text_of(message.reading.name);
        event->age_ns = clock_ns(CLOCK_MONOTONIC_RAW) - message.read_ns;
        writer_note(file->writer, 0, clock_elapsed(&file->clock), EVENT_CARD, event);
    }
}

void sensors_finish(struct sensors *sensors, struct trace_file *file)
{
    if (!sensors)
        return;
    shutdown(sensors->recorder_end, SHUT_WR);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_S;
    bool has_ended = pthread_timedjoin_np(sensors->thread, NULL, &deadline) == 0;
    sensors_serve(sensors, file);
    if (has_ended)
        sensors_free(sensors);
    else
        pthread_detach(sensors->thread); /* and it keeps what it uses */
}
