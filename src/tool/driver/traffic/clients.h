/* Plays the clients of a recording, to a llama-server on 127.0.0.1. */
#ifndef TOOL_DRIVER_TRAFFIC_CLIENTS_H
#define TOOL_DRIVER_TRAFFIC_CLIENTS_H

#include "tool/driver/metrics.h"
#include "tool/driver/traffic/traffic.h"

struct clients {
    const struct traffic *traffic;
    int port;
    const char *key;

    json_t *metrics;     /* once every request is answered, */
    const char *problem; /* or what went wrong with one */
};

/* A spawn's `attend`, for a struct clients. */
void clients_attend(void *context, pid_t server, uint64_t deadline);

#endif
