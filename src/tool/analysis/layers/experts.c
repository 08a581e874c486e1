/* Adds up the choices of each layer's router. */
#include "tool/analysis/layers/experts.h"

enum {
    MAX_EXPERTS = 1 << 10,
    MAX_LAYERS = 1 << 9
};

struct layer_load {
    VECTOR(uint64_t) tokens; /* by expert */
    uint64_t choices;
};

struct expert_loads {
    const struct analysis *analysis;
    VECTOR(struct layer_load) layers;
};

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct expert_loads *loads = state;
    const struct query *query = loads->analysis->query;
    const struct expert_load_event *load = &event->fields->expert_load;
    int64_t number = loads->analysis->trace->nodes.items[event->subject].layer;
    if (number < 0 || number >= MAX_LAYERS || load->experts == 0 || load->experts > MAX_EXPERTS ||
        !query_covers(query, track_place(track)) || !range_holds(query->layers, number))
        return;
    struct layer_load *layer = vector_at(&loads->layers, (size_t)number);
    vector_at(&layer->tokens, load->experts - 1);
    for (size_t i = 0; i < load->chosen.count; i++) {
        int64_t count = i < load->counts.count ? load->counts.items[i] : 1;
        if ((uint64_t)load->chosen.items[i] >= load->experts || count <= 0)
            continue;
        layer->tokens.items[load->chosen.items[i]] += (uint64_t)count;
        layer->choices += (uint64_t)count;
    }
}

struct expert_loads *expert_loads_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_EXPERT_LOAD, 0};
    struct expert_loads *loads = NEW(struct expert_loads);
    loads->analysis = analysis;
    trace_observe(analysis->trace, (struct observer){loads, .on_kind = on_kind, .kinds = kinds});
    return loads;
}

/* A digit for each expert, or for each few neighbours: 9 for the busiest, and a dot for no load. */
static const char *digits_of(const struct layer_load *layer)
{
    enum {
        MOST_DIGITS = 32
    };
    static const char levels[] = ".123456789";
    uint64_t sums[MOST_DIGITS] = {0};
    uint64_t most = 1;
    size_t each = (layer->tokens.count + MOST_DIGITS - 1) / MOST_DIGITS;
    for (size_t expert = 0; expert < layer->tokens.count; expert++) {
        sums[expert / each] += layer->tokens.items[expert];
        most = MAX(most, sums[expert / each]);
    }
    char *digits = allocate(MOST_DIGITS + 1, 1);
    for (size_t at = 0; at * each < layer->tokens.count; at++)
        digits[at] = levels[sums[at] ? 1 + (size_t)((double)sums[at] / (double)most * 8) : 0];
    return digits;
}

static void add_layer(struct table *routers, struct table *experts, size_t number,
                      const struct layer_load *layer)
{
    size_t busiest = 0;
    uint64_t used = 0;
    for (size_t expert = 0; expert < layer->tokens.count; expert++) {
        uint64_t tokens = layer->tokens.items[expert];
        busiest = tokens > layer->tokens.items[busiest] ? expert : busiest;
        used += tokens > 0;
        table_add(experts, uint_value(number), uint_value(expert), uint_value(tokens),
                  ratio_value((double)tokens, (double)layer->choices));
    }
    table_add(routers, uint_value(number), uint_value(layer->tokens.count), uint_value(used),
              uint_value(layer->choices), uint_value(busiest),
              ratio_value((double)layer->tokens.items[busiest], (double)layer->choices),
              string_value(digits_of(layer)));
}

void expert_loads_finish(const struct analysis *analysis, struct expert_loads *loads)
{
    static const struct table_column router_columns[] = {
        {"layer", "layer"},
        {"experts", "experts"},
        {"experts_used", "used"},
        {"choices", "choices", UNIT_COUNT},
        {"busiest_expert", "busiest"},
        {"busiest_share", "its share", UNIT_SHARE},
        {"load", "load by expert, 1 to 9", UNIT_LABEL, true},
        {0},
    };
    static const struct table_column expert_columns[] = {
        {"layer"}, {"expert"}, {"tokens"}, {"share"}, {0}};
    if (loads->layers.count == 0)
        return;
    struct table *routers =
        result_table(analysis->result, "routers", "experts that were chosen", router_columns);
    struct table *experts = result_table(analysis->result, "experts", NULL, expert_columns);
    routers->rows_shown = analysis->query->top;
    for (size_t number = 0; number < loads->layers.count; number++) {
        if (loads->layers.items[number].choices > 0)
            add_layer(routers, experts, number, &loads->layers.items[number]);
    }
}
