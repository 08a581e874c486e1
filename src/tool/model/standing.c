/* Reads a thread's open spans. */
#include "tool/model/standing.h"

#include "tool/dialect/backends.h"
#include "tool/model/inference.h"

static void add_span(const struct trace *trace, const struct span *span, struct standing *standing)
{
    if (span->kind == SPAN_NODE) {
        const struct graph_node *node = &trace->nodes.items[span->subject];
        standing->node = span->subject;
        standing->layer = node->layer;
        standing->is_on_device = backend_is_device(node->backend);
    } else if (span->kind == SPAN_SPLIT) {
        standing->backend = span->subject;
        standing->is_on_device = backend_is_device(trace_name(trace, span->subject));
    } else if (span->kind == SPAN_STEP) {
        standing->span = span->subject;
        standing->layer = span->layer;
    } else if (span->kind == SPAN_STAGE && span->stage != STAGE_GRAPH) {
        standing->span = span->subject;
        standing->is_on_device =
            span->stage == STAGE_WAIT || span->stage == STAGE_SYNC || span->stage == STAGE_COPY;
    }
}

static void add_requests(const struct reader *reader, const struct track *track,
                         struct standing *standing)
{
    const struct pass *pass = track_pass(track);
    if (!pass) {
        vector_each (member, &track->charged.members) {
            const struct open_request *open = request_in(reader, member->slot);
            if (open && open->request.number == member->request && standing->requests++ == 0)
                standing->request = (int64_t)member->request;
        }
        return;
    }
    int64_t last = UNKNOWN;
    vector_each (part, &pass->parts) {
        standing->tokens += part->count;
        if (part->request >= 0 && part->request != last && standing->requests++ == 0)
            standing->request = part->request;
        last = part->request;
    }
}

struct standing trace_standing(const struct trace *trace, const struct process *process,
                               uint64_t tid)
{
    struct standing standing = {tid, NOWHERE, .request = UNKNOWN, .layer = UNKNOWN};
    const struct track *chosen = NULL;
    vector_each (each, &trace->reader->tracks) {
        const struct track *track = *each;
        if (track->process != process || track->thread == 0)
            continue;
        standing.is_loading |= (!tid || track->tid == tid) && track_is_loading(track);
        if (tid ? track->tid == tid
                : track->last_pass.context && (!chosen || track->now > chosen->now))
            chosen = track;
    }
    if (!chosen)
        return standing;
    standing.tid = chosen->tid;
    standing.is_in_pass = chosen->passes.count > 0;
    standing.place = standing.is_in_pass ? track_pass(chosen)->place : chosen->last_pass;
    vector_each (span, &chosen->open)
        add_span(trace, span, &standing);
    standing.is_on_device |=
        standing.is_in_pass && trace_model(trace, standing.place.model)->about.host_time;
    add_requests(trace->reader, chosen, &standing);
    return standing;
}
