/* Adds up the runs of allocations. */
#include "tool/analysis/heap/totals.h"

#include "tool/base/units.h"

static void add_use(struct heap_event *sum, const struct heap_event *run)
{
    sum->allocations += run->allocations;
    sum->bytes += run->bytes;
    sum->frees += run->frees;
    sum->freed_bytes += run->freed_bytes;
    sum->peak = MAX(sum->peak, run->peak);
}

static uint32_t innermost_name(const struct track *track)
{
    for (size_t i = track->open.count; i-- > 0;) {
        const struct span *span = &track->open.items[i];
        if (span->kind != SPAN_NODE && span->kind != SPAN_LOST)
            return span->subject;
    }
    return 0;
}

static void on_run(void *state, const struct track *track, const struct event *event)
{
    struct heap *heap = state;
    const struct heap_event *run = &event->fields->heap;
    heap->was_recorded = true;
    if (!query_covers_whole(heap->query, track_place(track)))
        return;
    add_use(&heap->all, run);
    add_use(&heap->phases[activity_of(track)], run);
    add_use(vector_at(&heap->by_span, innermost_name(track)), run);
}

struct heap *heap_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_HEAP, 0};
    struct heap *heap = NEW(struct heap);
    heap->query = analysis->query;
    trace_observe(analysis->trace, (struct observer){heap, .on_kind = on_run, .kinds = kinds});
    return heap;
}

void heap_finish(const struct analysis *analysis)
{
    const struct heap *heap = analysis->heap;
    const struct heap_event *all = &heap->all;
    struct result *result = analysis->result;
    bool is_known = heap->was_recorded;
    bool balances = is_known && heap_balances(analysis) && all->bytes >= all->freed_bytes;
    struct value per_token =
        value_if(is_known, ratio_value((double)heap->phases[ACTIVITY_DECODE].allocations,
                                       (double)analysis->overview->phases[PHASE_DECODE].tokens));
    result_fact(result, "allocations", value_if(is_known, uint_value(all->allocations)));
    result_fact(result, "allocated_bytes", value_if(is_known, uint_value(all->bytes)));
    result_fact(result, "peak_bytes", value_if(is_known, uint_value(all->peak)));
    result_fact(result, "live_bytes",
                value_if(balances, uint_value(all->bytes - all->freed_bytes)));
    result_fact(result, "live_blocks",
                value_if(balances, uint_value(all->allocations - all->frees)));
    result_fact(result, "allocations_per_token", per_token);
    if (is_known)
        result_headline(result,
                        format("heap: %s of %s", show_plural(all->allocations, "allocation"),
                               show_scaled((double)all->bytes, "B")),
                        per_token.type ? format("%s a token", show_real(per_token.real)) : NULL,
                        format("peak %s", show_scaled((double)all->peak, "B")),
                        balances ? format("%s live at exit",
                                          show_scaled((double)(all->bytes - all->freed_bytes), "B"))
                                 : NULL);
}
