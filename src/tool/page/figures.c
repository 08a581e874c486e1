/* The data of the heat map, the flame graphs, and I/O over time. */
#include "core/format/io.h"
#include "tool/analysis/operations/node_totals.h"
#include "tool/analysis/stacks/functions.h"
#include "tool/page/page.h"
#include "tool/timeline/stacks.h"

enum {
    MOST_FRAMES = 4000,
    TRAFFIC_BINS = 128
};

static void *begin_heat(const struct analysis *analysis)
{
    return node_totals_begin(analysis);
}

/* In the order in which the nodes first ran. */
static void finish_heat(const struct analysis *analysis, void *state)
{
    static const struct table_column columns[] = {{"phase"},    {"layer"}, {"label"},
                                                  {"total_ns"}, {"order"}, {0}};
    const struct node_totals *totals = state;
    struct table *table = result_figure(analysis->result, "layer_ops", columns);
    struct map cells = {0};
    for (enum phase phase = PHASE_LIMIT; phase-- > 0;) {
        vector_each (total, &totals->by_node[phase]) {
            const struct graph_node *node =
                &analysis->trace->nodes.items[total - totals->by_node[phase].items];
            if (total->tally.count == 0 || node->layer < 0)
                continue;
            const char *label = op_label(node);
            uint32_t row = map_number(
                &cells, text_of(format("%d %lld %s", phase, (long long)node->layer, label)));
            if (row == table_rows(table))
                table_add(table, string_value(phase_name(phase)), int_value(node->layer),
                          string_value(label), uint_value(0), uint_value(total->order));
            table_row(table, row)[3].u += total->tally.ns;
        }
    }
}

const struct view heat_figure = {.begin = begin_heat, .finish = finish_heat};

static void *begin_flame(const struct analysis *analysis)
{
    return stacks_begin(analysis->trace,
                        (struct window){.tokens = analysis->query->tokens,
                                        .only_model = analysis->query->only_model});
}

static size_t count_wider(const frames *all, uint64_t ns)
{
    size_t count = 0;
    vector_each (frame, all)
        count += frame->total_ns > ns;
    return count;
}

/* A frame is no wider than its parent, so those that are kept still form a tree. */
static void add_flame(const struct analysis *analysis, const frames *all)
{
    static const struct table_column columns[] = {{"id"},       {"parent"},  {"name"}, {"category"},
                                                  {"total_ns"}, {"self_ns"}, {0}};
    struct table *table = result_figure(analysis->result, "frames", columns);
    uint64_t too_narrow = 0;
    while (count_wider(all, too_narrow) > MOST_FRAMES)
        too_narrow = 2 * too_narrow + 1;
    vector_each (frame, all) {
        if (frame->total_ns > too_narrow)
            table_add(table, int_value(frame - all->items), uint_value(frame->parent),
                      string_value(frame->name), string_value(frame->category),
                      uint_value(frame->total_ns), uint_value(frame->self_ns));
    }
}

static void finish_flame(const struct analysis *analysis, void *state)
{
    add_flame(analysis, stacks_finish(state));
}

const struct view flame_figure = {.begin = begin_flame, .finish = finish_flame};

/* A frame's category is its library. Returns the phase's time. */
static uint64_t add_phase(const struct stack_profile *profile, unsigned phase, frames *all)
{
    const struct samples *samples = profile->samples;
    const struct phase_time *time = &profile->phases[phase];
    uint64_t *total_ns = stack_profile_totals(profile, phase);
    uint32_t *ids = allocate(time->by_frame.count + 1, sizeof *ids);
    ids[0] = (uint32_t)all->count;
    *vector_push(all) = (struct frame){0, sampled_phase_name(phase), "", 0, time->ns};
    for (size_t i = 1; i < time->by_frame.count; i++) {
        struct sampled_frame frame = samples->calls.frames.items[i];
        struct sampled_function function = samples->calls.functions.items[frame.function];
        ids[i] = (uint32_t)all->count;
        if (total_ns[i] > 0)
            *vector_push(all) =
                (struct frame){ids[frame.caller], function.name,          function.library, 0,
                               total_ns[i],       time->by_frame.items[i]};
    }
    return time->ns;
}

static void finish_call_stacks(const struct analysis *analysis, void *state)
{
    frames all = {0};
    *vector_push(&all) = (struct frame){0, "all", "call stacks"};
    for (unsigned phase = 0; phase < SAMPLED_PHASE_LIMIT; phase++) {
        uint64_t ns = add_phase(analysis->stacks, phase, &all);
        all.items->total_ns += ns;
    }
    add_flame(analysis, &all);
}

const struct view call_stacks_figure = {.finish = finish_call_stacks};

struct traffic {
    uint64_t bin_ns;
    uint64_t bytes[TRAFFIC_BINS][2]; /* read, and written */
};

static void widen_to(struct traffic *traffic, uint64_t time)
{
    for (; time / traffic->bin_ns >= TRAFFIC_BINS; traffic->bin_ns *= 2) {
        for (size_t bin = 1; bin < TRAFFIC_BINS; bin++) {
            for (size_t way = 0; way < 2; way++) {
                traffic->bytes[bin / 2][way] += traffic->bytes[bin][way];
                traffic->bytes[bin][way] = 0;
            }
        }
    }
}

/* What a monitor reports, the probe has seen too. */
static void on_io(void *state, const struct track *track, const struct event *event)
{
    struct traffic *traffic = state;
    const struct io_event *io = &event->fields->io;
    bool writes = io->op == IO_FILE_WRITE || io->op == IO_NETWORK_WRITE;
    widen_to(traffic, track->now);
    if (io->via != IO_VIA_MONITOR &&
        (writes || io->op == IO_FILE_READ || io->op == IO_NETWORK_READ))
        traffic->bytes[track->now / traffic->bin_ns][writes] += io->bytes;
}

static void *begin_traffic(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_IO, 0};
    struct traffic *traffic = NEW(struct traffic);
    traffic->bin_ns = 1000;
    trace_observe(analysis->trace, (struct observer){traffic, .on_kind = on_io, .kinds = kinds});
    return traffic;
}

static void finish_traffic(const struct analysis *analysis, void *state)
{
    static const struct table_column columns[] = {
        {"time_ns"}, {"duration_ns"}, {"read_bytes"}, {"written_bytes"}, {0}};
    struct traffic *traffic = state;
    struct table *table = result_figure(analysis->result, "traffic", columns);
    widen_to(traffic, analysis->trace->duration);
    for (uint64_t bin = 0; bin <= analysis->trace->duration / traffic->bin_ns; bin++)
        table_add(table, uint_value(bin * traffic->bin_ns), uint_value(traffic->bin_ns),
                  uint_value(traffic->bytes[bin][0]), uint_value(traffic->bytes[bin][1]));
}

const struct view traffic_figure = {.begin = begin_traffic, .finish = finish_traffic};
