/* Spreads a budget of work over a node's rows and columns. */
#include "tool/verify/sample.h"

#include "core/random.h"
#include "tool/verify/reference.h"

/* Work is counted in the terms of a product. A kernel's tiles and a type's blocks are 32 wide. */
enum {
    VALUE_COST = 16,
    NARROW = 32,
    WIDE = 2048,
    PARTS_AROUND = 24,
    MOST_PARTS = 64
};

static const struct {
    int64_t work;
    int64_t fewest_parts;
    int64_t most_parts;
} budgets[] = {[EFFORT_LIGHT] = {1 << 15, 2, 4}, [EFFORT_THOROUGH] = {1 << 20, 8, MOST_PARTS}};

/* A node's values, cut into parts. */
struct grid {
    size_t node;
    int64_t rows;
    int64_t columns;
    int64_t width;
    int64_t across; /* parts in a row */
    int64_t cost;   /* of one part */
};

static int64_t terms_of(const struct graph *graph, const struct tensor *node)
{
    return op_of(node)->terms ? op_of(node)->terms(graph, node) : 0;
}

/* A row of attention has its scores in common, so that is taken whole. */
static struct grid grid_of(const struct graph *graph, const struct tensor *node, int64_t terms)
{
    int64_t columns = columns_of(graph, node);
    int64_t width = MIN(columns, terms > 0 && !is_op(node, "FLASH_ATTN_EXT") ? NARROW : WIDE);
    return (struct grid){
        index_of(graph, node),         rows_of(extent_of(graph, node)), columns, width,
        (columns + width - 1) / width, width * (terms + VALUE_COST)};
}

static struct row_part part_at(struct grid grid, int64_t row, int64_t place)
{
    return (struct row_part){grid.node, row, MIN(place * grid.width, grid.columns - grid.width),
                             grid.width};
}

static void add_all(struct grid grid, row_parts *parts)
{
    for (int64_t row = 0; row < grid.rows; row++)
        *vector_push(parts) = (struct row_part){grid.node, row, 0, grid.columns};
}

static int64_t below(struct dice *dice, int64_t limit)
{
    return (int64_t)dice_below(dice, (size_t)limit);
}

/* Each part has its own stretch of the columns, and its own of the rows. Kernels go wrong at their
 * ends, so the first part ends the last row. */
static void add_some(struct grid grid, enum effort effort, struct dice *dice, row_parts *parts)
{
    int64_t count = MAX(budgets[effort].work / grid.cost, budgets[effort].fewest_parts);
    count = MIN(count, budgets[effort].most_parts);
    if (grid.rows * grid.across <= count) {
        add_all(grid, parts);
        return;
    }
    *vector_push(parts) = part_at(grid, grid.rows - 1, grid.across - 1);
    if (effort == EFFORT_THOROUGH)
        *vector_push(parts) = part_at(grid, 0, 0);
    count -= effort == EFFORT_THOROUGH ? 2 : 1;
    size_t order[MOST_PARTS];
    dice_shuffle(dice, order, (size_t)count);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = (i * grid.across + below(dice, grid.across)) / count;
        int64_t row = ((int64_t)order[i] * grid.rows + below(dice, grid.rows)) / count;
        *vector_push(parts) = part_at(grid, row, place);
    }
}

row_parts sample_group(const struct graph *graph, struct group group, enum effort effort,
                       uint64_t seed)
{
    row_parts parts = {0};
    struct dice dice = {seed};
    int64_t terms = 0;
    group_each (node, graph, group) {
        terms += terms_of(graph, node);
        if (!group_has_result(graph, group, node))
            continue;
        if (effort == EFFORT_ALL)
            add_all(grid_of(graph, node, terms), &parts);
        else
            add_some(grid_of(graph, node, terms), effort, &dice, &parts);
    }
    return parts;
}

row_parts sample_around(const struct graph *graph, struct row_part part)
{
    const struct tensor *node = &graph->tensors[part.node];
    struct grid grid = grid_of(graph, node, terms_of(graph, node));
    int64_t rows = MIN(grid.rows, PARTS_AROUND), places = MIN(grid.across, PARTS_AROUND);
    row_parts parts = {0};
    for (int64_t i = 0; i < rows; i++) {
        int64_t row = i * (grid.rows - 1) / MAX(rows - 1, 1);
        if (row != part.row)
            *vector_push(&parts) = (struct row_part){part.node, row, part.first, part.count};
    }
    for (int64_t i = 0; i < places && part.count < grid.columns; i++) {
        struct row_part other = part_at(grid, part.row, i * (grid.across - 1) / MAX(places - 1, 1));
        if (other.first != part.first)
            *vector_push(&parts) = other;
    }
    return parts;
}

row_parts sample_at(const struct graph *graph, const struct tensor *node, uint64_t index)
{
    struct grid grid = grid_of(graph, node, terms_of(graph, node));
    row_parts parts = {0};
    *vector_push(&parts) =
        part_at(grid, (int64_t)index / grid.columns, (int64_t)index % grid.columns / grid.width);
    return parts;
}
