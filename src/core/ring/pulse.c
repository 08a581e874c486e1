/* Reads a ring's pulse. */
#include "core/ring/pulse.h"

struct pulse_reading pulse_read(const struct pulse *pulse)
{
    int32_t requests = pulse->requests;
    struct pulse_reading reading = {.requests = (uint32_t)MAX(requests, 0)};
    uint64_t oldest = requests > 0 ? pulse->requests_since : UINT64_MAX;
    for (const struct thread_pulse *thread = pulse->threads;
         thread < pulse->threads + PULSE_THREADS; thread++) {
        uint64_t client_since = thread->client_since;
        if (thread->depth > 0 && !reading.worker)
            reading.worker = thread;
        reading.clients += client_since != 0;
        oldest = client_since ? MIN(oldest, client_since) : oldest;
    }
    uint64_t progressed = pulse->progressed;
    reading.since = reading.worker || oldest == UINT64_MAX ? progressed : MAX(progressed, oldest);
    return reading;
}

bool late_token_is_news(struct late_tokens *late, uint64_t slow_token_ns, uint64_t since,
                        uint64_t age_ns)
{
    if (slow_token_ns == 0 || age_ns < MAX(slow_token_ns, SHORTEST_STALL_NS) ||
        late->count == MAX_SLOW_TOKEN_SNAPSHOTS || (late->count > 0 && since == late->since))
        return false;
    *late = (struct late_tokens){late->count + 1, since};
    return true;
}
