/* Tries explanations on the worst parts, and else says where the wrong values lie. */
#include "tool/verify/pattern.h"

#include <inttypes.h>

#include "tool/base/units.h"

/* In a wrong op, a value that is so many deviations off is taken for one of the wrong ones. */
static const double SUSPECT = 4;

enum {
    PARTS_TO_EXPLAIN = 4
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
    struct pages of_file = reference->operands.inputs;
    struct reference of_memory = *reference;
    of_memory.operands.inputs = (struct pages){of_file.graph};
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

/* A kernel works in steps of a power of two, and may forget the last step or what is left over. */
static int64_t terms_left_out(struct reference *reference, const comparisons *made)
{
    const struct graph *graph = reference->operands.graph;
    const struct tensor *node = &graph->tensors[reference->operands.group.first];
    int64_t length = starts_with(node->op, "MUL_MAT") ? source_of(graph, node, 0)->shape[0] : 0;
    int64_t found = 0;
    for (int64_t step = 1; !found && step < length; step *= 2) {
        const int64_t guesses[] = {length % step, step};
        for (size_t i = 0; !found && i < COUNT_OF(guesses); i++) {
            reference->terms_left_out = guesses[i];
            found = guesses[i] > 0 && is_right_again(reference, made) ? guesses[i] : 0;
        }
    }
    reference->terms_left_out = 0;
    return found;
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

/* Where the wrong values of the worst node lie, among those that were compared. */
struct spread {
    int64_t first[2]; /* column, row */
    int64_t last[2];
    uint64_t compared;
    uint64_t wrong;
    uint64_t nans;
    uint64_t infinities;
    uint64_t zeros;
    uint64_t right_parts; /* that share columns with the wrong ones */
    uint64_t wrong_parts;
};

static void add_wrong(struct spread *spread, int64_t column, int64_t row, double seen)
{
    const int64_t place[] = {column, row};
    for (size_t axis = 0; axis < COUNT_OF(place); axis++) {
        spread->first[axis] = MIN(spread->first[axis], place[axis]);
        spread->last[axis] = MAX(spread->last[axis], place[axis]);
    }
    spread->wrong++;
    spread->nans += isnan(seen) != 0;
    spread->infinities += isinf(seen) != 0;
    spread->zeros += seen == 0;
}

static struct spread spread_of(const comparisons *made)
{
    struct spread spread = {{INT64_MAX, INT64_MAX}};
    struct row_part worst = made->items->part;
    vector_each (at, made) {
        if (at->part.node != worst.node || at->errors.count == 0)
            continue;
        for (int64_t i = 0; at->share > 1 && i < at->part.count; i++) {
            if (fabs(error_of(at->seen[i], at->expected[i])) > SUSPECT)
                add_wrong(&spread, at->part.first + i, at->part.row, at->seen[i]);
        }
        spread.compared += at->errors.count;
        if (at->part.first == worst.first)
            *(at->share > 1 ? &spread.wrong_parts : &spread.right_parts) += 1;
    }
    return spread;
}

static const char *show_stretch(const char *noun, int64_t first, int64_t last, int64_t count)
{
    return first == last
               ? format("%s %" PRId64 " of %" PRId64, noun, first, count)
               : format("%ss %" PRId64 " to %" PRId64 " of %" PRId64, noun, first, last, count);
}

static struct pattern place_of(const struct spread *spread, const struct tensor *extent)
{
    int64_t columns = extent->shape[0];
    if (spread->wrong == 0)
        return (struct pattern){"scattered",
                                format("The error is spread over the %s that were compared.",
                                       show_plural(spread->compared, "value"))};
    bool is_narrow = spread->last[0] - spread->first[0] < columns / 2 &&
                     spread->wrong * 2 <= spread->compared + 1;
    const char *name = !is_narrow ? (spread->right_parts > 0 ? "rows" : "scattered")
                       : spread->last[0] == columns - 1 ? "tail"
                                                        : "columns";
    const char *kind = spread->nans ? format(", and %s NaN", show_count(spread->nans))
                       : spread->infinities
                           ? format(", and %s infinite", show_count(spread->infinities))
                       : spread->zeros == spread->wrong ? ", all of them 0"
                                                        : "";
    return (struct pattern){
        spread->nans         ? "nan"
        : spread->infinities ? "overflow"
                             : name,
        format("Of %s compared, %s %s far off%s, in %s and %s.",
               show_plural(spread->compared, "value"), show_count(spread->wrong),
               spread->wrong == 1 ? "is" : "are", kind,
               show_stretch("column", spread->first[0], spread->last[0], columns),
               show_stretch("row", spread->first[1], spread->last[1], rows_of(extent)))};
}

struct pattern pattern_of(struct reference *reference, const comparisons *made)
{
    const struct graph *graph = reference->operands.graph;
    const struct comparison *worst = made->items;
    struct spread spread = spread_of(made);
    struct pattern place = place_of(&spread, extent_of(graph, &graph->tensors[worst->part.node]));
    if (graph->bytes.read_file && weight_differs(reference, made))
        return (struct pattern){"weight", "The kernel is right for the weight that is in memory, "
                                          "but that differs from the one in the model's file."};
    if (spread.nans + spread.infinities > 0)
        return place;
    double factor = common_factor(made);
    if (factor != 0)
        return (struct pattern){
            "factor",
            format("The wrong values are %.5g times the right ones. %s", factor, place.words)};
    int64_t left_out = terms_left_out(reference, made);
    if (left_out > 0)
        return (struct pattern){"tail",
                                format("The sums lack their last %s. %s",
                                       show_plural((uint64_t)left_out, "term"), place.words)};
    int64_t origin = row_of_origin(reference, worst);
    if (origin >= 0)
        return (struct pattern){"swapped",
                                format("Row %" PRId64 " holds the values of row %" PRId64 ". %s",
                                       worst->part.row, origin, place.words)};
    return place;
}
