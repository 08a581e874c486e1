/* The gpu view: why the device is idle, what is copied, what fills its memory, what is left over.
 */
#include "tool/analysis/devices/devices.h"
#include "tool/analysis/gpu/idle.h"
#include "tool/analysis/gpu/placement.h"
#include "tool/analysis/gpu/transfers.h"
#include "tool/base/units.h"

enum {
    CAUSES_SHOWN = 6
};

struct gpu_parts {
    struct transfers *transfers;
    struct buffers *buffers;
    struct placement *placement;
};

static void *begin(const struct analysis *analysis)
{
    struct gpu_parts *parts = NEW(struct gpu_parts);
    parts->transfers = transfers_begin(analysis);
    parts->buffers = buffers_begin(analysis);
    parts->placement = placement_begin(analysis);
    return parts;
}

static void finish(const struct analysis *analysis, void *state)
{
    struct gpu_parts *parts = state;
    struct result *result = analysis->result;
    size_t first = result->tables.count;
    idle_headline(analysis);
    idle_table(analysis)->rows_shown = query_rows(analysis->query, CAUSES_SHOWN);
    transfers_tables(parts->transfers);
    buffers_by_device_table(parts->buffers);
    struct cpu_parts found =
        placement_parts(parts->placement, trace_main_model(analysis->trace), parts->buffers);
    placement_table(analysis, &found);
    size_t rows = 0;
    for (size_t i = first; i < result->tables.count; i++)
        rows += table_rows(result->tables.items[i]);
    if (rows == 0)
        explain_empty(analysis, "tokens, copies or buffers on a device",
                      analysis->devices->were_seen ? "`--view kernels` shows what the device ran."
                                                   : NO_DEVICES_HINT);
    else if (analysis->devices->were_seen)
        result->next =
            format("sonde report %s --view roofline", shell_quoted(analysis->trace->path));
}

const struct view gpu_view = {"gpu", "why a GPU is idle; copies, memory, and what is on the CPU",
                              false, begin, finish};
