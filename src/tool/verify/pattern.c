/* Tries explanations on the worst parts, and else says where the wrong values lie. */
#include "tool/verify/pattern.h"

#include <inttypes.h>

enum {
    PARTS_TO_EXPLAIN = 4,
    LONGEST_TILE = 256
};

static size_t parts_to_explain(const comparisons *made)
{
    size_t count = 1;
    while (count < MIN(made->count, PARTS_TO_EXPLAIN) && made->items[count].share > 1)
        count++;
    return count;
}

static bool is_right_again(struct reference *reference, const comparisons *made)
{
    bool is_right = true;
    for (size_t i = 0; is_right && i < parts_to_explain(made); i++) {
        struct comparison again = compare_part(reference, made->items[i].part);
        is_right = again.errors.count > 0 && again.share <= MIN(1, made->items[i].share / 2);
        comparison_release(&again);
    }
    return is_right;
}

static bool weight_differs(struct reference *reference, const comparisons *made)
{
    struct reference of_memory = *reference;
    of_memory.operands.inputs = (struct pages){reference->operands.graph};
    bool differs = is_right_again(&of_memory, made);
    reference->operands.outputs = of_memory.operands.outputs;
    return differs;
}

/* The one that fits best, if it explains the error; else 0. */
static double common_factor(const comparisons *made)
{
    double along = 0, squares = 0;
    size_t count = made->items->share > 1 ? parts_to_explain(made) : made->count;
    for (const struct comparison *at = made->items; at < made->items + count; at++) {
        for (int64_t i = 0; i < at->part.count; i++) {
            struct estimate expected = at->expected[i];
            if (!isfinite(error_of(at->seen[i], expected)))
                continue;
            along += at->seen[i] * (expected.value + expected.shift) / expected.variance;
            squares += square(expected.value + expected.shift) / expected.variance;
        }
    }
    double factor = along / squares;
    for (const struct comparison *at = made->items; at < made->items + parts_to_explain(made);
         at++) {
        if (at->errors.count < 2 || !(share_against(at, at->seen, factor) <= MIN(1, at->share / 2)))
            return 0;
    }
    return factor;
}

/* Noise may hide a small factor in most values, which are then no less wrong than the others. */
static const char *describe_factor(const comparisons *made, double factor, const char *place)
{
    int digits = (int)fmin(fmax(4 - log10(fabs(factor - 1)), 5), 10);
    bool fits_all = true;
    vector_each (at, made)
        fits_all &= share_against(at, at->seen, factor) <= MIN(1, MAX(at->share, 0.5));
    return fits_all ? format("The values are %.*g times the right ones, in all rows and columns "
                             "that were compared.",
                             digits, factor)
                    : format("The wrong values are %.*g times the right ones. %s", digits, factor,
                             place);
}

static bool explains(struct mistake mistake, struct reference *reference, const comparisons *made)
{
    reference->mistake = &mistake;
    bool is_right = is_right_again(reference, made);
    reference->mistake = NULL;
    return is_right;
}

/* A kernel works in steps of a power of two, and may forget the last step or what is left over. */
static const char *describe_short_sums(struct reference *reference, const comparisons *made,
                                       const struct tensor *node)
{
    int64_t length = starts_with(node->op, "MUL_MAT") ? operand(reference, node, 0)->shape[0] : 0;
    for (int64_t step = 1; step < length; step *= 2) {
        const int64_t guesses[] = {length % step, step};
        for (const int64_t *guess = guesses; guess < guesses + COUNT_OF(guesses); guess++) {
            if (*guess > 0 && explains((struct mistake){*guess}, reference, made))
                return *guess == 1 ? "The sums lack their last term."
                                   : format("The sums lack their last %" PRId64 " terms.", *guess);
        }
    }
    return NULL;
}

static const char *describe_wrong_mask(struct reference *reference, const comparisons *made,
                                       const struct tensor *node)
{
    static const struct {
        struct mistake mistake;
        const char *words;
    } guesses[] = {
        {{.later_shown = 1}, "It sees one key more than the mask shows."},
        {{.last_tile = 1}, "It misses the last key that the mask shows."},
        {{.later_shown = INT64_MAX}, "It sees the later keys, which the mask hides."},
        {{.shows_earlier = true}, "It sees the earlier keys, which the mask hides."},
        {{.shows_earlier = true, .later_shown = INT64_MAX}, "It ignores the mask."},
    };
    if (!is_op(node, "SOFT_MAX") && !is_op(node, "FLASH_ATTN_EXT"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        if (explains(guesses[i].mistake, reference, made))
            return guesses[i].words;
    }
    for (int64_t tile = 2; tile <= LONGEST_TILE; tile *= 2) {
        if (explains((struct mistake){.last_tile = tile}, reference, made))
            return format("It misses the last keys, from a multiple of %" PRId64 " on.", tile);
    }
    return NULL;
}

/* The row that the worst part's values belong in: a near one, or one of the ends. Or -1. */
static int64_t row_of_origin(struct reference *reference, const struct comparison *worst)
{
    const struct graph *graph = reference->operands.graph;
    const struct tensor *extent = extent_of(graph, &graph->tensors[worst->part.node]);
    int64_t row = worst->part.row, rows = rows_of(extent), plane = extent->shape[1];
    const int64_t guesses[] = {row - 1,     row + 1,     row - 2, row + 2,
                               row - plane, row + plane, 0,       rows - 1};
    for (size_t i = 0; worst->part.count > 1 && i < COUNT_OF(guesses); i++) {
        struct row_part part = worst->part;
        if ((part.row = guesses[i]) < 0 || part.row >= rows || part.row == row)
            continue;
        struct comparison other = compare_part(reference, part);
        bool fits =
            !other.problem && share_against(&other, worst->seen, 1) <= MIN(1, worst->share / 2);
        comparison_release(&other);
        if (fits)
            return part.row;
    }
    return -1;
}

struct pattern pattern_of(struct reference *reference, const comparisons *made)
{
    const struct graph *graph = reference->operands.graph;
    const struct tensor *node = &graph->tensors[reference->operands.group.first];
    const struct comparison *worst = made->items;
    struct pattern place = spread_of(graph, made);
    if (graph->bytes.read_file && weight_differs(reference, made))
        return (struct pattern){"weight", "The kernel is right for the weight that is in memory, "
                                          "but that differs from the one in the model's file."};
    if (strcmp(place.name, "nan") == 0 || strcmp(place.name, "overflow") == 0)
        return place;
    const char *words = describe_wrong_mask(reference, made, node);
    if (words)
        return (struct pattern){"mask", format("%s %s", words, place.words)};
    double factor = common_factor(made);
    if (factor != 0)
        return (struct pattern){"factor", describe_factor(made, factor, place.words)};
    words = describe_short_sums(reference, made, node);
    if (words)
        return (struct pattern){"tail", format("%s %s", words, place.words)};
    int64_t origin = row_of_origin(reference, worst);
    if (origin >= 0)
        return (struct pattern){"swapped",
                                format("Row %" PRId64 " holds the values of row %" PRId64 ". %s",
                                       worst->part.row, origin, place.words)};
    return place;
}
