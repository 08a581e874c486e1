/* The heap view. */
#include "tool/analysis/heap/buffers.h"
#include "tool/analysis/heap/sites.h"
#include "tool/analysis/heap/totals.h"

enum {
    SPANS_SHOWN = 8
};

struct heap_parts {
    struct buffers *buffers;
    struct sites *sites;
};

#define USE_COLUMNS(key, title)                                                             \
    {                                                                                       \
        {key, title}, {"allocations", "allocations", UNIT_COUNT},                           \
            {"allocated_bytes", "bytes", UNIT_BYTES}, {"frees", "frees", UNIT_COUNT, true}, \
            {"freed_bytes", "freed", UNIT_BYTES}, {"peak_bytes", "peak", UNIT_BYTES},       \
            {"allocations_per_token", "per token"},                                         \
        {                                                                                   \
            0                                                                               \
        }                                                                                   \
    }

static void add_use(struct table *table, struct value name, const struct heap_event *use,
                    uint64_t tokens)
{
    if (use->allocations + use->frees > 0)
        table_add(table, name, uint_value(use->allocations), uint_value(use->bytes),
                  uint_value(use->frees), uint_value(use->freed_bytes),
                  value_if(use->allocations > 0, uint_value(use->peak)),
                  ratio_value((double)use->allocations, (double)tokens));
}

static void *begin(const struct analysis *analysis)
{
    struct heap_parts *parts = NEW(struct heap_parts);
    parts->buffers = buffers_begin(analysis);
    parts->sites = sites_begin(analysis);
    return parts;
}

static void finish(const struct analysis *analysis, void *state)
{
    static const struct table_column phase_columns[] = USE_COLUMNS("phase", "phase");
    static const struct table_column span_columns[] = USE_COLUMNS("name", "innermost span");
    const struct heap *heap = analysis->heap;
    struct heap_parts *parts = state;
    struct table *phases = result_table(analysis->result, "heap_phases", "by phase", phase_columns);
    for (enum activity activity = 0; activity < ACTIVITY_LIMIT; activity++) {
        bool has_tokens = activity == ACTIVITY_PREFILL || activity == ACTIVITY_DECODE;
        add_use(phases, string_value(activity_name(activity)), &heap->phases[activity],
                has_tokens ? analysis->overview->phases[activity].tokens : 0);
    }
    struct table *spans = result_table(analysis->result, "heap_spans",
                                       heap->by_span.count > 1 ? "by span" : NULL, span_columns);
    spans->rows_shown = query_rows(analysis->query, SPANS_SHOWN);
    for (uint32_t name = 0; name < heap->by_span.count; name++)
        add_use(spans, text_value(name ? trace_name(analysis->trace, name) : text_of("(none)")),
                &heap->by_span.items[name], 0);
    table_sort(spans, "allocated_bytes");
    buffers_table(parts->buffers);
    sites_tables(parts->sites);
    if (table_rows(phases) == 0)
        explain_empty(analysis, "allocations", "Record with `sonde record --heap -- COMMAND`.");
}

const struct view heap_view = {"heap", "allocations by phase, span and call stack (record --heap)",
                               false, begin, finish};
