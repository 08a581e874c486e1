/* Turns a trace into the moves of a replay, and its outcome into rows. */
#include "core/hash.h"
#include "tool/analysis/causal/causal.h"
#include "tool/analysis/causal/replay.h"
#include "tool/analysis/operations/node_totals.h"
#include "tool/base/units.h"

struct node_kinds {
    bool are_known;
    uint16_t kinds[2];
};

struct what_if {
    const struct analysis *analysis;
    double speedup;
    struct replay *replay;
    struct reorder reorder;
    struct map kinds; /* by name */
    VECTOR(struct node_kinds) by_node;
    VECTOR(uint32_t) depths; /* by thread, as the replay knows them */
    bool has_too_many;
};

static uint16_t kind_named(struct what_if *what_if, struct text name)
{
    if (what_if->kinds.keys.count < MOST_KINDS || map_holds(&what_if->kinds, name))
        return (uint16_t)map_number(&what_if->kinds, name);
    what_if->has_too_many = true;
    return KIND_COVERED;
}

/* A node counts for its operation on its kind of weight, and for the operation as a whole. */
static void classify(struct what_if *what_if, const struct span *span, struct move *move)
{
    const struct trace *trace = what_if->analysis->trace;
    if (span->kind != SPAN_NODE) {
        if (span->kind != SPAN_LOST)
            move->kinds[0] = kind_named(what_if, trace_name(trace, span->subject));
        return;
    }
    struct node_kinds *known = vector_at(&what_if->by_node, span->subject);
    const struct graph_node *node = &trace->nodes.items[span->subject];
    if (!known->are_known)
        *known = (struct node_kinds){
            true,
            {kind_named(what_if, node->op),
             node->role.size ? kind_named(what_if, text_of(op_label(node))) : KIND_COVERED}};
    memcpy(move->kinds, known->kinds, sizeof move->kinds);
    move->is_lockstep = trace->workers > 0;
}

static void add_move(struct what_if *what_if, struct move move, enum move_type type)
{
    move.type = type;
    reorder_add(&what_if->reorder, &move);
}

static void on_event(void *state, const struct track *track, const struct event *event)
{
    struct what_if *what_if = state;
    const struct query *query = what_if->analysis->query;
    if (track->thread == 0)
        return;
    struct move move = {{track->now},
                        track->serial,
                        .is_covered =
                            !query_filters(query) || query_covers(query, track_place(track))};
    uint32_t *depth = vector_at(&what_if->depths, track->serial);
    bool opens = event_schemas[event->kind].role & ROLE_OPENS && track->open.count > 0;
    for (; *depth > track->open.count - opens; --*depth)
        add_move(what_if, move, MOVE_CLOSE);
    for (; *depth < track->open.count; ++*depth) {
        struct move opening = move;
        classify(what_if, &track->open.items[*depth], &opening);
        add_move(what_if, opening, MOVE_OPEN);
    }
    if (event->kind == EVENT_FLOW_BEGIN || event->kind == EVENT_FLOW_END) {
        uint64_t id = event->kind == EVENT_FLOW_BEGIN ? event->fields->flow_begin.flow
                                                      : event->fields->flow_end.flow;
        /* Ids that follow each other get places that do. */
        move.flow = hash_bytes(&event->subject, sizeof event->subject) + id;
        add_move(what_if, move, event->kind == EVENT_FLOW_BEGIN ? MOVE_SEND : MOVE_RECEIVE);
    } else if (event->kind == EVENT_PROGRESS || event->kind == EVENT_TOKEN) {
        add_move(what_if, move, MOVE_PROGRESS);
    } else if (event->kind == EVENT_OFF_CPU) {
        move.off_cpu_ns = off_cpu_sum(track->off_cpu.left_out);
        if (move.off_cpu_ns > 0)
            add_move(what_if, move, MOVE_RESUME);
    } else if (event->kind == EVENT_THREAD_END) {
        add_move(what_if, move, MOVE_END);
    }
}

struct what_if *what_if_begin(const struct analysis *analysis, double speedup)
{
    struct what_if *what_if = NEW(struct what_if);
    *what_if = (struct what_if){analysis, speedup, replay_begin(speedup)};
    what_if->reorder = (struct reorder){sizeof(struct move), replay_move, what_if->replay};
    map_number(&what_if->kinds, (struct text){"", 1}); /* KIND_COVERED; no span has that name */
    trace_observe(analysis->trace, (struct observer){what_if, .on_event = on_event});
    return what_if;
}

static void add_limits(const struct what_if *what_if, const struct replay_outcome *outcome)
{
    struct result *result = what_if->analysis->result;
    if (what_if->analysis->overview->has_device || result_get(result, "kernels").u > 0)
        result_finding(
            result, SEVERITY_WARNING, "causal-invalid",
            "Part of the work runs on a device. These gains are for the host's spans, and take "
            "no account of the device's queue.",
            "For the device's time, see --view kernels.");
    if (outcome->threads > 1 && what_if->analysis->trace->workers == 0)
        result_finding(
            result, SEVERITY_NOTE, "causal-estimate",
            format(
                "Waits between the %s come from flows, and %s from timing. A dependency that never "
                "made a thread wait is not seen, so a gain may be too high.",
                show_plural(outcome->threads, "thread"), show_count(outcome->inferred_waits)),
            outcome->has_progress
                ? "`sonde record --causal` measures it."
                : "Mark each unit of work with SONDE_PROGRESS(), and `sonde record "
                  "--causal` measures it.");
    if (what_if->has_too_many)
        result_finding(result, SEVERITY_NOTE, "rows-left-out",
                       format("Only the first %d names are followed.", MOST_KINDS - 1), NULL);
}

void what_if_finish(struct what_if *what_if, struct table *table)
{
    reorder_finish(&what_if->reorder);
    const struct replay_outcome *outcome = replay_finish(what_if->replay);
    double whole = query_filters(what_if->analysis->query)
                       ? outcome->saved[KIND_COVERED] / what_if->speedup
                       : (double)outcome->duration;
    for (size_t kind = KIND_COVERED + 1; kind < what_if->kinds.keys.count; kind++) {
        if (outcome->open_ns[kind] > 0)
            table_add(table, text_value(what_if->kinds.keys.items[kind]),
                      real_value(what_if->speedup), ratio_value(outcome->saved[kind], whole),
                      NO_VALUE, NO_VALUE, NO_VALUE, NO_VALUE,
                      uint_value((uint64_t)outcome->open_ns[kind]));
    }
    table_sort(table, "gain");
    table->title =
        format("what-if from the trace: the share of %s saved, if a span took %g%% less time",
               show_duration(whole), what_if->speedup * 100);
    if (table_rows(table) > 0)
        add_limits(what_if, outcome);
}
