/* The calls of sonde/span.h. */
#include "target/recorder/recorder.h"
#include "target/recorder/thread.h"

__attribute__((cold, noinline)) static void emit_first(enum event_kind kind, sonde_site *site)
{
    recorder_emit(kind, recorder_site_id(site), NULL);
}

/* Every call in it is a tail call, so it needs no stack frame. */
static inline void emit_at_site(enum event_kind kind, sonde_site *site)
{
    uint32_t id = __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
    if (LIKELY(id))
        thread_emit_word(tag_of(kind, id), 0);
    else
        emit_first(kind, site);
}

static void emit_with_args(enum event_kind kind, uint32_t id, const sonde_arg *items, size_t count)
{
    struct args args = {.items = items, .count = count};
    recorder_emit(kind, id, count ? &args : NULL);
}

void sonde_site_begin(sonde_site *site)
{
    emit_at_site(EVENT_BEGIN, site);
}

void sonde_site_begin_with(sonde_site *site, const sonde_arg *args, size_t count)
{
    emit_with_args(EVENT_BEGIN, recorder_site_id(site), args, count);
}

void sonde_site_next(sonde_site *site)
{
    emit_at_site(EVENT_NEXT, site);
}

void sonde_site_instant(sonde_site *site, const sonde_arg *args, size_t count)
{
    emit_with_args(EVENT_INSTANT, recorder_site_id(site), args, count);
}

void sonde_site_counter(sonde_site *site, double value)
{
    EMIT(COUNTER, counter, recorder_site_id(site), value);
}

void sonde_site_flow_begin(sonde_site *site, uint64_t id)
{
    EMIT(FLOW_BEGIN, flow_begin, recorder_site_id(site), id);
}

void sonde_site_flow_end(sonde_site *site, uint64_t id)
{
    EMIT(FLOW_END, flow_end, recorder_site_id(site), id);
}

void sonde_end(void)
{
    /* Needs no test of its own: when nothing records, the slow path returns at once. */
    thread_emit_word(EVENT_END, 0);
}

void sonde_begin(const char *name, const sonde_arg *args, size_t count)
{
    if (SONDE_RECORDING())
        emit_with_args(EVENT_BEGIN, recorder_name(name), args, count);
}

void sonde_next(const char *name)
{
    if (SONDE_RECORDING())
        recorder_emit(EVENT_NEXT, recorder_name(name), NULL);
}

void sonde_instant(const char *name, const sonde_arg *args, size_t count)
{
    if (SONDE_RECORDING())
        emit_with_args(EVENT_INSTANT, recorder_name(name), args, count);
}

void sonde_counter(const char *name, double value)
{
    if (SONDE_RECORDING())
        EMIT(COUNTER, counter, recorder_name(name), value);
}

void sonde_flow_begin(const char *name, uint64_t id)
{
    if (SONDE_RECORDING())
        EMIT(FLOW_BEGIN, flow_begin, recorder_name(name), id);
}

void sonde_flow_end(const char *name, uint64_t id)
{
    if (SONDE_RECORDING())
        EMIT(FLOW_END, flow_end, recorder_name(name), id);
}

void sonde_progress(const char *name)
{
    if (SONDE_RECORDING())
        recorder_emit(EVENT_PROGRESS, recorder_name(name), NULL);
}
