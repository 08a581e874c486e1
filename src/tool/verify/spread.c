/* A place gives the pattern its name only if most of the values there are wrong. */
#include "tool/verify/spread.h"

#include <inttypes.h>

#include "tool/base/units.h"

/* In a wrong part, a value that is so many deviations off is taken for one of the wrong ones. */
static const double SUSPECT = 4;
/* Vulkan's products give this in place of infinity. */
static const double LARGEST_F16 = 65504;

enum {
    MOST_LANES = 64,   /* of a kernel's vector or subgroup */
    FEWEST_REPEATS = 4 /* of wrong values in each lane, so that it is no chance */
};

struct sample {
    int64_t row;
    int64_t column;
    double seen;
    bool is_wrong;
};

typedef VECTOR(struct sample) samples;

struct stretch {
    int64_t first;
    int64_t last;
};

static const struct stretch NOWHERE = {INT64_MAX, -1};

struct spread {
    struct stretch compared_columns;
    struct stretch columns; /* these and the counts are of the wrong values */
    struct stretch rows;
    uint64_t wrong;
    uint64_t nans;
    uint64_t infinities;
    uint64_t capped;
    uint64_t zeros;
};

static int compare_places(const void *first, const void *second)
{
    const struct sample *a = first, *b = second;
    return a->row != b->row         ? ORDER(a->row, b->row)
           : a->column != b->column ? ORDER(a->column, b->column)
                                    : ORDER(b->is_wrong, a->is_wrong);
}

/* Each once, and in order. A zero that is right, as under a mask, says nothing of a kernel. */
static samples samples_of(const comparisons *made)
{
    samples all = {0};
    vector_each (at, made) {
        for (int64_t i = 0; at->part.node == made->items->part.node && i < at->part.count; i++) {
            double error = error_of(at->seen[i], at->expected[i]);
            if (!isnan(error) && (at->seen[i] != 0 || at->expected[i].value != 0))
                *vector_push(&all) = (struct sample){at->part.row, at->part.first + i, at->seen[i],
                                                     at->share > 1 && fabs(error) > SUSPECT};
        }
    }
    vector_sort(&all, compare_places);
    size_t count = 0;
    vector_each (sample, &all) {
        const struct sample *last = count ? &all.items[count - 1] : NULL;
        if (!last || last->row != sample->row || last->column != sample->column)
            all.items[count++] = *sample;
    }
    all.count = count;
    return all;
}

static void widen(struct stretch *stretch, int64_t index)
{
    *stretch = (struct stretch){MIN(stretch->first, index), MAX(stretch->last, index)};
}

static int64_t length_of(struct stretch stretch)
{
    return stretch.last - stretch.first + 1;
}

static struct spread measure(const samples *all)
{
    struct spread spread = {NOWHERE, NOWHERE, NOWHERE};
    vector_each (sample, all) {
        widen(&spread.compared_columns, sample->column);
        if (!sample->is_wrong)
            continue;
        widen(&spread.columns, sample->column);
        widen(&spread.rows, sample->row);
        spread.wrong++;
        spread.nans += isnan(sample->seen) != 0;
        spread.infinities += isinf(sample->seen) != 0;
        spread.capped += fabs(sample->seen) == LARGEST_F16;
        spread.zeros += sample->seen == 0;
    }
    return spread;
}

/* How many were compared in these columns: in the rows with a wrong value, and in the others. */
struct row_counts {
    uint64_t in_wrong;
    uint64_t in_right;
};

static struct row_counts count_by_row(const samples *all, struct stretch columns)
{
    struct row_counts counts = {0};
    uint64_t inside = 0;
    bool is_wrong = false;
    vector_each (sample, all) {
        inside += sample->column >= columns.first && sample->column <= columns.last;
        is_wrong |= sample->is_wrong;
        if (sample + 1 < all->items + all->count && sample[1].row == sample->row)
            continue;
        *(is_wrong ? &counts.in_wrong : &counts.in_right) += inside;
        inside = 0;
        is_wrong = false;
    }
    return counts;
}

/* NULL if they fill no rows or columns. */
static const char *name_of_place(const samples *all, const struct spread *spread, int64_t columns)
{
    struct row_counts counts = count_by_row(all, spread->columns);
    if (2 * spread->wrong <= counts.in_wrong || (spread->wrong == 1 && counts.in_right > 0))
        return NULL;
    if (2 * length_of(spread->columns) <= length_of(spread->compared_columns))
        return spread->columns.last == columns - 1 ? "tail" : "columns";
    return counts.in_right > 0 ? "rows" : "everywhere";
}

/* "3, 8 to 15" */
static const char *show_lanes(uint64_t lanes)
{
    string_builder words = {0};
    for (int lane = 0; lane < MOST_LANES; lane++) {
        bool follows = lane > 0 && lanes >> (lane - 1) & 1;
        if (lanes >> lane & 1 && !(follows && lanes >> lane & 2))
            append_format(&words, "%s%d", follows ? " to " : words.count ? ", " : "", lane);
    }
    return words.items;
}

/* A sentence, if the wrong columns come again after a power of two; or NULL. */
static const char *describe_lanes(const samples *all, const struct spread *spread)
{
    for (int64_t period = 2; period <= MOST_LANES && period < length_of(spread->columns);
         period *= 2) {
        uint64_t lanes = 0, inside = 0;
        vector_each (sample, all)
            lanes |= (uint64_t)sample->is_wrong << sample->column % period;
        vector_each (sample, all)
            inside += lanes >> sample->column % period & 1;
        int64_t count = __builtin_popcountll(lanes);
        if (count < period && 2 * spread->wrong > inside && 4 * inside <= 3 * all->count &&
            spread->wrong >= (uint64_t)(FEWEST_REPEATS * count))
            return format(" Those columns are %s modulo %" PRId64 ".", show_lanes(lanes), period);
    }
    return NULL;
}

static const char *show_stretch(const char *noun, struct stretch stretch, int64_t count)
{
    return stretch.first == stretch.last
               ? format("%s %" PRId64 " of %" PRId64, noun, stretch.first, count)
               : format("%ss %" PRId64 " to %" PRId64 " of %" PRId64, noun, stretch.first,
                        stretch.last, count);
}

static const char *describe_values(const struct spread *spread)
{
    if (spread->nans)
        return format(", and %s NaN", show_count(spread->nans));
    if (spread->infinities)
        return format(", and %s infinite", show_count(spread->infinities));
    if (spread->capped)
        return format(", and %s at the largest f16", show_count(spread->capped));
    return spread->zeros == spread->wrong ? ", all of them 0" : "";
}

struct pattern spread_of(const struct graph *graph, const comparisons *made)
{
    const struct tensor *extent = extent_of(graph, &graph->tensors[made->items->part.node]);
    samples all = samples_of(made);
    struct spread spread = measure(&all);
    const char *compared = show_plural(all.count, "value");
    if (spread.wrong == 0)
        return (struct pattern){
            "scattered", format("The error is spread over the %s that were compared.", compared)};
    const char *lanes = describe_lanes(&all, &spread);
    const char *name = spread.nans                         ? "nan"
                       : spread.infinities + spread.capped ? "overflow"
                       : lanes                             ? "columns"
                               : name_of_place(&all, &spread, extent->shape[0]);
    return (struct pattern){
        name ? name : "scattered",
        format("Of %s compared, %s %s far off%s, in %s and %s.%s", compared,
               show_count(spread.wrong), spread.wrong == 1 ? "is" : "are", describe_values(&spread),
               show_stretch("column", spread.columns, extent->shape[0]),
               show_stretch("row", spread.rows, rows_of(extent)), lanes ? lanes : "")};
}
