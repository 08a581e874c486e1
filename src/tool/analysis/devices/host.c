/* Flattens a thread's nested stages. The innermost one says what the thread was doing. */
#include "tool/analysis/devices/host.h"

#include "tool/dialect/backends.h"

/* HOST_PROGRAM for a span that says nothing. */
static enum host_task task_of(const struct trace *trace, const struct span *span)
{
    static const enum host_task by_stage[STAGE_LIMIT] = {
        [STAGE_SAMPLE] = HOST_SAMPLE, [STAGE_BUILD] = HOST_BUILD, [STAGE_WAIT] = HOST_WAIT,
        [STAGE_SYNC] = HOST_WAIT,     [STAGE_COPY] = HOST_COPY,   [STAGE_DRAFT] = HOST_DRAFT,
    };
    if (span->kind == SPAN_SPLIT)
        return backend_is_device(trace_name(trace, span->subject)) ? HOST_LAUNCH : HOST_COMPUTE;
    return span->kind == SPAN_BATCH ? HOST_PASS : by_stage[span->stage];
}

static bool continues(const struct host_thread *thread, const struct pass *pass)
{
    if (!pass || pass->place.phase != PHASE_DECODE)
        return false;
    vector_each (part, &pass->parts) {
        if (part->request >= 0 &&
            (part->iteration > 1 || (uint64_t)part->request + 1 == thread->last_request))
            return true;
    }
    return false;
}

void host_follow(struct host_thread *thread, const struct trace *trace, const struct track *track,
                 const struct span *span, host_listener *listen, void *state)
{
    if (!span->finished || task_of(trace, span) == HOST_PROGRAM)
        return;
    const struct pass *pass = track_pass(track);
    struct host_turn turn = {.place = NOWHERE, .continues = continues(thread, pass)};
    for (size_t depth = 0; depth <= track->open.count; depth++) {
        const struct span *inner = depth < track->open.count ? &track->open.items[depth] : span;
        enum host_task task = task_of(trace, inner);
        if (task == HOST_PROGRAM)
            continue;
        if (inner->start > thread->told_until) {
            thread->told_until = turn.end = inner->start;
            listen(state, track, &turn);
        }
        turn.task = task;
        turn.place = inner->place;
    }
    thread->told_until = turn.end = MAX(thread->told_until, span->start + span->duration);
    listen(state, track, &turn);
    if (span->kind == SPAN_BATCH && pass && pass->parts.count > 0)
        thread->last_request = (uint64_t)pass->parts.items[pass->parts.count - 1].request + 1;
}
