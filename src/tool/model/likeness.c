/* Compares prompts in linear time, with a rolling hash. */
#include "tool/model/likeness.h"

enum {
    /* Unrelated texts share phrases and a template's words, but no run of this length. It holds a
     * whole passage wherever it begins. */
    LEAST_RUN = 2 * PASSAGE
};

static const uint64_t FACTOR = 0x9E3779B97F4A7C15;

static inline uint64_t extended(uint64_t hash, int32_t symbol)
{
    return (hash + (uint32_t)symbol + 1) * FACTOR;
}

/* Below 2 to the power of `bits`. */
static inline size_t bucket_of(uint64_t hash, unsigned bits)
{
    return (size_t)(hash >> (64 - bits));
}

static inline unsigned bits_for(size_t count)
{
    return 64 - (unsigned)__builtin_clzll(count | 1);
}

void prompt_prepare(struct prepared_prompt *prompt, struct symbols_of_prompt symbols)
{
    prompt->symbols = symbols;
    vector_at(&prompt->prefixes, symbols.count);
    uint64_t *prefixes = prompt->prefixes.items;
    uint64_t hash = 0;
    for (size_t at = 0; at < symbols.count; at++)
        prefixes[at + 1] = hash = extended(hash, symbols.items[at]);
}

uint64_t prompt_passage(const struct prepared_prompt *prompt, size_t end)
{
    _Static_assert(PASSAGE == 16, "four squarings give the factor's power");
    uint64_t power = FACTOR * FACTOR;
    power *= power;
    power *= power;
    power *= power;
    return prompt->prefixes.items[end] - prompt->prefixes.items[end - PASSAGE] * power;
}

void prompt_list_passages(struct prepared_prompt *prompt, size_t from)
{
    size_t count = prompt->symbols.count;
    unsigned bits = bits_for(count - MIN(from, count));
    prompt->passage_shift = 64 - bits;
    prompt->passages.count = 0;
    vector_at(&prompt->passages, ((size_t)1 << bits) - 1);
    uint64_t *words = prompt->passages.items;
    for (size_t end = MAX(from, (size_t)PASSAGE); end <= count; end++) {
        uint64_t passage = prompt_passage(prompt, end);
        words[passage >> (64 - bits)] |= passage_bits(passage);
    }
}

static size_t run_from(struct symbols_of_prompt a, size_t in_a, struct symbols_of_prompt b,
                       size_t in_b)
{
    size_t most = MIN(a.count - in_a, b.count - in_b);
    size_t run = 0;
    while (run + PASSAGE <= most &&
           memcmp(a.items + in_a + run, b.items + in_b + run, PASSAGE * sizeof *a.items) == 0)
        run += PASSAGE;
    while (run < most && a.items[in_a + run] == b.items[in_b + run])
        run++;
    return run;
}

static size_t run_before(const int32_t *a, const int32_t *b, size_t most)
{
    size_t run = 0;
    while (run < most && *--a == *--b)
        run++;
    return run;
}

size_t common_start(struct symbols_of_prompt a, struct symbols_of_prompt b)
{
    return run_from(a, 0, b, 0);
}

/* The other prompt's passages, laid end to end, and numbered from 1. Each chain is in order. */
struct passage_index {
    unsigned bits;
    uint32_t *firsts; /* by bucket */
    uint32_t *nexts;  /* by number */
};

static struct passage_index index_of(struct prepared_prompt *prompt, struct symbols_of_prompt other,
                                     size_t from)
{
    size_t count = (other.count - from) / PASSAGE;
    unsigned bits = bits_for(count) + 3;
    prompt->chains.count = 0;
    vector_at(&prompt->chains, ((size_t)1 << bits) + count);
    struct passage_index index = {bits, prompt->chains.items,
                                  prompt->chains.items + ((size_t)1 << bits)};
    for (size_t number = count; number > 0; number--) {
        const int32_t *passage = other.items + from + (number - 1) * PASSAGE;
        uint64_t hash = 0;
        for (size_t i = 0; i < PASSAGE; i++)
            hash = extended(hash, passage[i]);
        index.nexts[number] = index.firsts[bucket_of(hash, bits)];
        index.firsts[bucket_of(hash, bits)] = (uint32_t)number;
    }
    return index;
}

struct overlap prompt_overlap(struct prepared_prompt *prompt, struct symbols_of_prompt other,
                              size_t from, size_t blur)
{
    enum {
        MOST_TRIES = 4
    };
    struct symbols_of_prompt own = prompt->symbols;
    struct passage_index index = index_of(prompt, other, from);
    struct overlap overlap = {0};
    size_t own_done = from; /* the ends of the last run */
    size_t other_done = from;
    for (size_t at = from; at + PASSAGE <= own.count; at = MAX(at + 1, own_done)) {
        uint32_t *first =
            &index.firsts[bucket_of(prompt_passage(prompt, at + PASSAGE), index.bits)];
        while (*first && from + (size_t)(*first - 1) * PASSAGE < other_done)
            *first = index.nexts[*first];
        uint32_t number = *first;
        for (size_t tries = 0; number && tries < MOST_TRIES; tries++) {
            size_t there = from + (size_t)(number - 1) * PASSAGE;
            size_t room = MIN(at - own_done, there - other_done);
            size_t after = run_from(own, at, other, there);
            size_t before =
                after < PASSAGE ? 0 : run_before(own.items + at, other.items + there, room);
            number = index.nexts[number];
            size_t run = MIN(before + blur, room) + after;
            if (after < PASSAGE || run < LEAST_RUN)
                continue;
            overlap.tokens += run;
            own_done = at + after;
            other_done = there + after;
            break;
        }
    }
    /* A text that repeats itself fits in several ways, so a long common end overrules this one. */
    size_t rest = other.count - from;
    size_t common_end = run_before(own.items + own.count, other.items + other.count,
                                   MIN(own.count - from, rest / 2 + 1));
    overlap.goes_on = other_done + LOOSE_END >= other.count &&
                      own.count - own_done > other.count - other_done + LOOSE_END &&
                      common_end <= rest / 2;
    return overlap;
}
