/* Gathers the `inputs` events of each pass into its graph. */
#include "tool/tensors/inputs.h"

enum {
    MAX_NESTING = 4,            /* passes that one thread may have open */
    MAX_WORDS = 1 << 20,        /* of one graph */
    MAX_GRAPH_BYTES = 64 << 20, /* of all; later graphs count as unknown */
    MAX_RUNS = 1 << 22,
    HEAD_WORDS = 4 /* order, node, flags and the count of the inputs that follow */
};

struct open_pass {
    uint64_t thread; /* its serial */
    uint64_t process;
    uint64_t pass;
    VECTOR(uint32_t) words;
};

/* Consecutive passes of one graph. */
struct pass_run {
    uint64_t process;
    uint64_t first;
    uint64_t last;
    uint64_t graph; /* its number, or the pass that it repeats */
    bool repeats;
};

struct inputs {
    VECTOR(struct open_pass) open; /* oldest first */
    struct map graph_words;
    size_t graph_bytes;
    VECTOR(struct pass_graph *) graphs; /* by number, once they are asked for */
    VECTOR(struct pass_run) runs;
    bool is_sorted;
};

static void add_pass(struct inputs *inputs, struct pass_run pass)
{
    struct pass_run *last = inputs->runs.count ? &inputs->runs.items[inputs->runs.count - 1] : NULL;
    if (last && last->process == pass.process && last->graph == pass.graph &&
        last->repeats == pass.repeats && last->last + 1 == pass.first)
        last->last++;
    else if (inputs->runs.count < MAX_RUNS)
        *vector_push(&inputs->runs) = pass;
}

static void close_pass(struct inputs *inputs, size_t index)
{
    struct open_pass *open = &inputs->open.items[index];
    struct text words = {(const char *)open->words.items, open->words.count * sizeof(uint32_t)};
    bool is_known = map_holds(&inputs->graph_words, words);
    if (is_known || inputs->graph_bytes < MAX_GRAPH_BYTES)
        add_pass(inputs, (struct pass_run){open->process, open->pass, open->pass,
                                           map_number(&inputs->graph_words, words)});
    inputs->graph_bytes += is_known ? 0 : words.size;
    release(open->words.items);
    memmove(open, open + 1, (--inputs->open.count - index) * sizeof *open);
}

static struct open_pass *open_pass(struct inputs *inputs, const struct track *track, uint64_t pass)
{
    size_t nesting = 0;
    size_t oldest = 0;
    for (size_t i = inputs->open.count; i-- > 0;) {
        struct open_pass *open = &inputs->open.items[i];
        if (open->thread != track->serial)
            continue;
        if (open->pass == pass)
            return open;
        nesting++;
        oldest = i;
    }
    if (nesting == MAX_NESTING)
        close_pass(inputs, oldest);
    struct open_pass *open = vector_push(&inputs->open);
    *open = (struct open_pass){track->serial, track->process->id.number, pass};
    return open;
}

static void on_inputs(void *state, const struct track *track, const struct event *event)
{
    if (event->kind == EVENT_SAME_INPUTS) {
        const struct same_inputs_event *same = &event->fields->same_inputs;
        add_pass(state, (struct pass_run){track->process->id.number, same->pass, same->pass,
                                          same->told, true});
        return;
    }
    const struct inputs_event *told = &event->fields->inputs;
    struct open_pass *open = open_pass(state, track, told->pass);
    size_t head = open->words.count;
    if (head > MAX_WORDS)
        return;
    uint32_t order = (uint32_t)told->order;
    *vector_push(&open->words) = order;
    *vector_push(&open->words) = event->subject;
    *vector_push(&open->words) = (uint32_t)told->flags;
    *vector_push(&open->words) = 0;
    for (size_t i = 0; i < told->earlier.count; i++) {
        if (told->earlier.items[i] > 0 && told->earlier.items[i] <= order)
            *vector_push(&open->words) = order - (uint32_t)told->earlier.items[i];
    }
    open->words.items[head + HEAD_WORDS - 1] = (uint32_t)(open->words.count - head - HEAD_WORDS);
}

static void on_track_end(void *state, const struct track *track)
{
    struct inputs *inputs = state;
    for (size_t i = 0; i < inputs->open.count;) {
        if (inputs->open.items[i].thread == track->serial)
            close_pass(inputs, i);
        else
            i++;
    }
}

struct inputs *inputs_begin(struct trace *trace)
{
    static const enum event_kind kinds[] = {EVENT_INPUTS, EVENT_SAME_INPUTS, 0};
    struct inputs *inputs = NEW(struct inputs);
    trace_observe(trace, (struct observer){inputs, .on_kind = on_inputs, .kinds = kinds,
                                           .on_track_end = on_track_end});
    return inputs;
}

static int by_order(const void *a, const void *b)
{
    return ORDER(((const struct placed_node *)a)->order, ((const struct placed_node *)b)->order);
}

static struct pass_graph *unpack(uint32_t number, struct text bytes)
{
    uint32_t *words = memcpy(allocate(bytes.size, 1), bytes.bytes, bytes.size);
    struct pass_graph *graph = NEW(struct pass_graph);
    graph->number = number;
    for (size_t at = 0; at < bytes.size / sizeof *words; at += HEAD_WORDS + words[at + 3])
        *vector_push(&graph->nodes) = (struct placed_node){words[at], words[at + 1], words[at + 2],
                                                           words[at + 3], &words[at + HEAD_WORDS]};
    vector_sort(&graph->nodes, by_order);
    return graph;
}

/* Runs that overlap are equal, so a single pass finds the one that holds it. */
static int by_passes(const void *a, const void *b)
{
    const struct pass_run *left = a;
    const struct pass_run *right = b;
    int order = ORDER(left->process, right->process);
    return order ? order : (left->first > right->last) - (left->last < right->first);
}

static const struct pass_run *run_with(const struct inputs *inputs, uint64_t process, uint64_t pass)
{
    return bsearch(&(struct pass_run){process, pass, pass}, inputs->runs.items, inputs->runs.count,
                   sizeof *inputs->runs.items, by_passes);
}

const struct pass_graph *graph_of_pass(struct inputs *inputs, uint64_t process, uint64_t pass)
{
    if (inputs->runs.count == 0)
        return NULL;
    if (!inputs->is_sorted)
        vector_sort(&inputs->runs, by_passes);
    inputs->is_sorted = true;
    const struct pass_run *run = run_with(inputs, process, pass);
    if (run && run->repeats)
        run = run_with(inputs, process, run->graph);
    if (!run || run->repeats)
        return NULL;
    struct pass_graph **graph = vector_at(&inputs->graphs, run->graph);
    if (!*graph)
        *graph = unpack((uint32_t)run->graph, inputs->graph_words.keys.items[run->graph]);
    return *graph;
}

const struct placed_node *node_at(const struct pass_graph *graph, uint64_t order)
{
    return graph ? bsearch(&(struct placed_node){(uint32_t)order}, graph->nodes.items,
                           graph->nodes.count, sizeof *graph->nodes.items, by_order)
                 : NULL;
}
