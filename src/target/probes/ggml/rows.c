/* Matches a graph's tokens with those of the open batch. */
#include "target/probes/ggml/rows.h"

#include <stdlib.h>

#include "target/probes/interpose/registry.h"

enum {
    MAX_SEQUENCES = 256 /* llama.cpp's own limit */
};

struct thread_rows {
    struct registered head;
    struct graph_rows rows;
    struct graph unscheduled;
    struct token_row *tokens; /* of all sets, one after another */
    size_t token_capacity;
    size_t *chosen; /* for each of the graph's tokens, its place in the batch */
    size_t chosen_capacity;
    bool *is_taken; /* by an earlier graph of the batch */
    size_t taken_capacity;
};

struct open_batch {
    const int32_t *sequences;
    size_t stride;
    bool is_new;
    bool is_lost; /* one of its graphs fitted nowhere, so nothing says what is left */
};

/* One graph's part of the batch, while it is being sought. */
struct search {
    struct thread_rows *own;
    const struct token_row *batch;
    size_t batch_count;
    const int32_t *ids; /* or NULL */
    size_t count;
};

THREAD_LOCAL const struct graph_rows *this_rows;
static THREAD_LOCAL struct open_batch open_batch;
static struct registry by_thread;

void rows_begin_batch(const int32_t *sequences, size_t stride)
{
    open_batch = (struct open_batch){sequences, stride, true};
}

static int32_t sequence_at(size_t index)
{
    return open_batch.sequences[index * (open_batch.stride / sizeof(int32_t))];
}

/* Gives the graph's rows from `first` to `end` the next tokens, of one sequence or of any. */
static bool take_tokens(const struct search *search, const int32_t *sequence, size_t first,
                        size_t end)
{
    size_t row = first;
    for (size_t at = 0; at < search->batch_count && row < end; at++) {
        if (search->own->is_taken[at] || (sequence && sequence_at(at) != *sequence))
            continue;
        int32_t token = search->batch[at].token;
        if (search->ids && token >= 0 && token != search->ids[row])
            return false;
        search->own->chosen[row++] = at;
    }
    return row == end;
}

/* As many tokens of each of the first sequences. Caches that lie apart need consecutive ones. */
static bool take_sequences(const struct search *search, size_t wanted, bool are_consecutive)
{
    int32_t found[MAX_SEQUENCES];
    size_t count = 0;
    if (wanted > MAX_SEQUENCES || search->count % wanted != 0)
        return false;
    size_t each = search->count / wanted;
    for (size_t at = 0; at < search->batch_count && count < wanted; at++) {
        int32_t sequence = sequence_at(at);
        bool is_next = !search->own->is_taken[at] &&
                       (!are_consecutive || count == 0 || sequence - 1 == found[count - 1]);
        for (size_t i = 0; is_next && i < count; i++)
            is_next = found[i] != sequence;
        if (!is_next)
            continue;
        if (!take_tokens(search, &sequence, count * each, (count + 1) * each))
            return false;
        found[count++] = sequence;
    }
    return count == wanted;
}

static bool choose_tokens(const struct search *search, size_t sequences)
{
    if (sequences > 1)
        return take_sequences(search, sequences, true) || take_sequences(search, sequences, false);
    if (take_tokens(search, NULL, 0, search->count))
        return true;
    for (size_t wanted = 1; wanted <= MIN(search->count, (size_t)MAX_SEQUENCES); wanted++) {
        if (take_sequences(search, wanted, false))
            return true;
    }
    return false;
}

static bool match_tokens(struct thread_rows *own, const struct graph *graph)
{
    struct search search = {own, .count = graph->sets[0].count};
    search.batch = recorder_batch_rows(&search.batch_count);
    if (search.batch_count == 0 || !RESERVE(own->chosen, own->chosen_capacity, search.count) ||
        !RESERVE(own->is_taken, own->taken_capacity, search.batch_count))
        return false;
    if (open_batch.is_new)
        memset(own->is_taken, 0, search.batch_count);
    open_batch.is_new = false;

    void *copy = NULL;
    search.ids = graph->token_ids ? tensor_data(graph->token_ids, &copy) : NULL;
    bool is_found = choose_tokens(&search, graph->sequences);
    free(copy);
    for (size_t i = 0; is_found && i < search.count; i++) {
        own->is_taken[own->chosen[i]] = true;
        own->tokens[i] = search.batch[own->chosen[i]];
    }
    return is_found;
}

/* The graph will write over its inputs, so their indexes are read before it runs. */
static bool pick_tokens(const struct graph_rows *rows, const struct token_set *set,
                        struct token_row *picked)
{
    const struct token_row *parent = rows->tokens[set->parent];
    void *copy = NULL;
    const int32_t *indexes = parent ? tensor_data(set->indexes, &copy) : NULL;
    size_t count = 0;
    for (; indexes && count < set->count; count++) {
        if ((size_t)indexes[count] >= rows->graph->sets[set->parent].count)
            break;
        picked[count] = parent[indexes[count]];
    }
    free(copy);
    return count == set->count;
}

static void find_tokens(struct thread_rows *own)
{
    const struct graph *graph = own->rows.graph;
    size_t total = 0;
    for (int set = 0; set < graph->set_count; set++)
        total += graph->sets[set].count;
    open_batch.is_lost = open_batch.is_lost || !RESERVE(own->tokens, own->token_capacity, total) ||
                         !match_tokens(own, graph);
    if (open_batch.is_lost)
        return;
    own->rows.tokens[0] = own->tokens;
    struct token_row *next = own->tokens;
    for (int set = 1; set < graph->set_count; set++) {
        next += graph->sets[set - 1].count;
        own->rows.tokens[set] = pick_tokens(&own->rows, &graph->sets[set], next) ? next : NULL;
    }
}

static bool is_any_row_wanted(const struct graph_rows *rows)
{
    bool is_wanted = row_is_wanted(&(struct row_place){.wish = VALUES_NO_TOKEN});
    for (size_t i = 0; !is_wanted && rows->tokens[0] && i < rows->graph->sets[0].count; i++)
        is_wanted = row_is_wanted(&(struct row_place){.row = rows->tokens[0][i]});
    return is_wanted;
}

/* llama.cpp runs one graph for token after token. Such a pass only names the one that told them. */
static bool inputs_are_news(struct graph *graph, uint64_t pass)
{
    if (graph->told_count == graph->count && graph->told_epoch == recorder_epoch()) {
        EMIT(SAME_INPUTS, same_inputs, 0, pass, graph->told_pass);
        return false;
    }
    graph->told_pass = pass;
    graph->told_epoch = recorder_epoch();
    graph->told_count = 0;
    return true;
}

/* A warm-up has no rows. */
static bool has_rows(void)
{
    size_t count = 0;
    recorder_batch_rows(&count);
    return !open_batch.sequences || count > 0;
}

void rows_begin_graph(struct graph *graph, struct ggml_graph *source)
{
    this_rows = NULL;
    struct thread_rows *own = sonde_values_wanted() && has_rows()
                                  ? registry_get(&by_thread, &this_rows, sizeof *own)
                                  : NULL;
    if (own && !graph) {
        graph = &own->unscheduled;
        graph_forget(graph);
    }
    if (!own || !graph_describe(graph, source))
        return;
    own->rows = (struct graph_rows){graph, recorder_next_pass(), open_batch.sequences != NULL};
    if (open_batch.sequences && graph->set_count > 0)
        find_tokens(own);
    if (recorder_session()->tensors != TENSORS_WATCH && is_any_row_wanted(&own->rows))
        own->rows.tells_inputs = inputs_are_news(graph, own->rows.pass);
    this_rows = &own->rows;
}
