/* Latency by token. Where they are too many, a bar stands for a run of them. */
#include <math.h>

#include "tool/base/files.h"
#include "tool/page/page.h"

enum {
    MOST_BARS = 2048,
    LONGEST_PIECE = 32,
    SLOWEST_WANTED = 8,
    TYPICAL_WANTED = 4,
    MOST_WANTED = 128
};

struct piece {
    struct token token; /* whose text points nowhere */
    char text[LONGEST_PIECE];
};

struct bar {
    struct piece slowest;
    uint64_t count;
    uint64_t sum;
    bool is_wanted;
};

struct latency {
    const struct query *query;
    VECTOR(struct bar) bars;
    uint64_t width; /* in tokens */
};

static void merge(struct bar *into, const struct bar *other)
{
    if (into->count == 0 || other->slowest.token.latency > into->slowest.token.latency)
        into->slowest = other->slowest;
    into->count += other->count;
    into->sum += other->sum;
}

static void on_token(void *state, const struct token *token)
{
    struct latency *latency = state;
    if (!query_covers(latency->query, token->place) || token->latency < 0)
        return;
    struct bar *bars = latency->bars.items;
    if (latency->bars.count == MOST_BARS && bars[MOST_BARS - 1].count == latency->width) {
        for (size_t i = 0; i < MOST_BARS / 2; i++) {
            bars[i] = bars[2 * i];
            merge(&bars[i], &bars[2 * i + 1]);
        }
        latency->bars.count /= 2;
        latency->width *= 2;
    }
    struct bar own = {{*token}, 1, (uint64_t)token->latency};
    own.slowest.token.text = text_prefix(token->text, LONGEST_PIECE);
    memcpy(own.slowest.text, token->text.bytes, own.slowest.token.text.size);
    if (latency->bars.count == 0 || bars[latency->bars.count - 1].count == latency->width)
        *vector_push(&latency->bars) = own;
    else
        merge(&bars[latency->bars.count - 1], &own);
}

static void *begin(const struct analysis *analysis)
{
    struct latency *latency = NEW(struct latency);
    *latency = (struct latency){analysis->query, .width = 1};
    trace_observe(analysis->trace, (struct observer){latency, .on_token = on_token});
    return latency;
}

/* Of the bars not yet wanted, the one whose latency is nearest to `ns`; the first for NaN. */
static void want(struct latency *latency, close_ups *wanted, double ns)
{
    struct bar *best = NULL;
    vector_each (bar, &latency->bars) {
        if (!bar->is_wanted && (!best || fabs((double)bar->slowest.token.latency - ns) <
                                             fabs((double)best->slowest.token.latency - ns)))
            best = bar;
    }
    if (!best)
        return;
    const struct token *token = &best->slowest.token;
    best->is_wanted = true;
    *vector_push(wanted) =
        (struct close_up){(uint64_t)(best - latency->bars.items),
                          token->time - MIN((uint64_t)token->latency, token->time), token->time};
}

static void finish(const struct analysis *analysis, void *state)
{
    static const struct table_column columns[] = {
        {"token"},      {"request"}, {"is_first"}, {"text"},
        {"latency_ns"}, {"count"},   {"mean_ns"},  {0}};
    struct latency *latency = state;
    struct table *table = result_figure(analysis->result, "latency", columns);
    double longest = 0;
    vector_each (bar, &latency->bars) {
        const struct token *token = &bar->slowest.token;
        longest = fmax(longest, (double)token->latency);
        table_add(table, count_value(token->place.token), uint_value(token->request),
                  bool_value(token->is_first),
                  value_if(token->has_text,
                           text_value((struct text){bar->slowest.text, token->text.size})),
                  int_value(token->latency), uint_value(bar->count),
                  uint_value(bar->sum / bar->count));
    }
    double typical = value_number(result_get(analysis->result, "token_p50_ns"));
    close_ups wanted = {0};
    for (int round = 0; round < MOST_WANTED - SLOWEST_WANTED - TYPICAL_WANTED; round++) {
        if (round < TYPICAL_WANTED)
            want(latency, &wanted, typical);
        if (round < SLOWEST_WANTED)
            want(latency, &wanted, longest);
        want(latency, &wanted, NAN);
    }
    if (wanted.count > 0 && file_size(analysis->trace->path) >= 0) /* a pipe is read only once */
        add_close_ups(analysis->trace->path, &wanted, analysis->result);
}

const struct view latency_figure = {.begin = begin, .finish = finish};
