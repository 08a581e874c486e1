/* Keeps up the ring's pulse. */
#include "target/recorder/pulse.h"

#include "target/recorder/process.h"
#include "target/recorder/recorder.h"

#define SET(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)
#define GET(field) atomic_load_explicit(&(field), memory_order_relaxed)

static struct pulse *process_pulse(void)
{
    struct ring *ring = process_ring_if_any();
    return ring ? &ring->pulse : NULL;
}

static bool is_in_ring(const struct thread *thread)
{
    return thread->ring && thread->ring == process_ring_if_any();
}

/* NULL if this thread has no place. */
static struct thread_pulse *own_pulse(void)
{
    return is_in_ring(&this_thread) ? this_thread.pulse : NULL;
}

static struct thread_pulse *take_pulse(void)
{
    struct thread *thread = &this_thread;
    if (!is_in_ring(thread) || thread->chunks_taken == 0)
        return NULL;
    for (size_t i = 0; i < PULSE_THREADS && !thread->pulse; i++) {
        struct thread_pulse *place = &thread->ring->pulse.threads[i];
        uint32_t none = 0;
        if (GET(place->tid) == 0 &&
            atomic_compare_exchange_strong(&place->tid, &none, thread->tid)) {
            thread->pulse = place;
            pulse_follow_chunk(thread);
        }
    }
    return thread->pulse;
}

void pulse_follow_chunk(const struct thread *thread)
{
    if (thread->pulse && thread->chunk)
        SET(thread->pulse->chunk, (uint32_t)(thread->chunk - thread->ring->chunks));
}

void pulse_leave(struct thread *thread)
{
    struct thread_pulse *own = thread->pulse;
    if (!own)
        return;
    SET(own->depth, 0);
    SET(own->has_worked, false);
    SET(own->client_since, 0);
    SET(own->arrival, 0);
    own->tid = 0; /* Acquired by take_pulse(). */
    thread->pulse = NULL;
}

void pulse_progress(uint64_t ticks)
{
    struct pulse *pulse = process_pulse();
    if (pulse)
        SET(pulse->progressed, ticks);
}

void recorder_model_loads(void)
{
    struct pulse *pulse = process_pulse();
    if (pulse)
        SET(pulse->has_model, true);
}

bool recorder_work_begins(bool reads_prompt)
{
    struct thread_pulse *own = take_pulse();
    pulse_progress(recorder_now());
    if (!own)
        return true;
    if (UNLIKELY(!GET(own->has_worked))) {
        SET(own->has_worked, true);
        recorder_model_loads();
    }
    if (GET(own->depth) == 0)
        SET(own->reads_prompt, reads_prompt);
    SET(own->depth, GET(own->depth) + 1);
    return true;
}

/* The work may have begun before the recording did. */
void recorder_work_ends(void)
{
    struct thread_pulse *own = own_pulse();
    pulse_progress(recorder_now());
    if (own && GET(own->depth) > 0)
        SET(own->depth, GET(own->depth) - 1);
}

/* Never 0. */
static uint64_t ticks_ago(uint64_t ns)
{
    uint64_t now = recorder_now();
    if (ns == 0)
        return now;
    struct clock clock = session_clock(recorder_session());
    uint64_t tick_length = clock_tick_length(&clock);
    double ticks = tick_length ? (double)ns * 0x1p32 / (double)tick_length : 0;
    return ticks < (double)now ? MAX(now - (uint64_t)ticks, 1) : 1;
}

void recorder_client_waits(uint64_t waited_ns)
{
    struct thread_pulse *own = take_pulse();
    if (!own)
        return;
    SET(own->client_since, recorder_now());
    if (recorder_session()->slow_token_ns)
        SET(own->arrival, ticks_ago(waited_ns));
}

void recorder_client_sends(void)
{
    struct thread_pulse *own = own_pulse();
    if (own)
        SET(own->client_since, recorder_now());
}

void recorder_client_is_done(void)
{
    struct thread_pulse *own = own_pulse();
    if (!own)
        return;
    SET(own->client_since, 0);
    SET(own->arrival, 0);
    if (!GET(own->has_worked))
        pulse_leave(&this_thread);
}

bool pulse_request_waits(void)
{
    struct pulse *pulse = process_pulse();
    if (pulse && pulse->requests <= 0)
        pulse->requests_since = recorder_now();
    if (pulse)
        pulse->requests++;
    return pulse != NULL;
}

void pulse_request_is_done(void)
{
    struct pulse *pulse = process_pulse();
    if (pulse)
        pulse->requests--;
}

uint64_t pulse_take_arrival(int64_t waited_ns)
{
    struct pulse *pulse = process_pulse();
    uint64_t arrival = ticks_ago((uint64_t)MAX(waited_ns, 0));
    struct thread_pulse *oldest = NULL;
    for (size_t i = 0; pulse && waited_ns < 0 && i < PULSE_THREADS; i++) {
        uint64_t own = GET(pulse->threads[i].arrival);
        if (own && own < arrival) {
            arrival = own;
            oldest = &pulse->threads[i];
        }
    }
    if (oldest)
        atomic_compare_exchange_strong(&oldest->arrival, &(uint64_t){arrival}, 0);
    return arrival;
}
