/* Compares the sampled parts of a group, and keeps the worst. */
#include "tool/verify/check.h"

/* Of the values that are kept for the pattern and the evidence. As many again may be wrong ones. */
enum {
    MOST_KEPT = 1 << 18,
    EVIDENCE_PARTS = 64
};

struct check {
    struct reference reference;
    row_parts parts;
    struct map rows;            /* of nodes, that have been compared */
    VECTOR(row_parts) compared; /* in each of those */
    comparisons kept;           /* the worst first, once it is finished */
    int64_t values_kept;
    struct errors errors;
    struct verdict verdict;
};

const char *check_obstacle(const struct graph *graph, struct group group)
{
    group_each (node, graph, group) {
        const char *obstacle = reference_obstacle(graph, node);
        if (obstacle)
            return obstacle;
        if (!(owner_of(graph, node)->flags & TENSOR_READABLE))
            return "Sonde cannot read this backend's memory";
    }
    return NULL;
}

static bool is_in_bounds(const struct graph *graph, struct group group, struct row_part part)
{
    if (part.node >= graph->node_count || !group_has(graph, group, &graph->tensors[part.node]))
        return false;
    const struct tensor *extent = extent_of(graph, &graph->tensors[part.node]);
    return part.row >= 0 && part.row < rows_of(extent) && part.count > 0 &&
           cells_fit(extent, cells_in_row(extent, part.row, part.first, part.count));
}

/* Computing the parts once reads just what they need. */
struct check *check_begin(const struct graph *graph, struct group group, row_parts parts)
{
    struct check *check = NEW(struct check);
    check->reference.operands =
        (struct operands){graph, group, .inputs = {graph, true}, .outputs = {graph}};
    check->verdict.obstacle = check_obstacle(graph, group);
    bool reads_ahead = overwrites_an_input(graph, group);
    vector_each (part, &parts) {
        if (check->verdict.obstacle || !is_in_bounds(graph, group, *part))
            continue;
        *vector_push(&check->parts) = *part;
        if (reads_ahead) {
            struct comparison unused = compare_part(&check->reference, *part);
            comparison_release(&unused);
        }
    }
    return check;
}

static void note_worst(struct verdict *verdict, const struct comparison *comparison)
{
    double largest = -1;
    for (int64_t i = 0; i < comparison->part.count; i++) {
        struct estimate expected = comparison->expected[i];
        double error = fabs(error_of(comparison->seen[i], expected));
        if (!(error > largest))
            continue;
        largest = error;
        verdict->worst = (struct compared_value){
            comparison->part.node, comparison->part.row, comparison->part.first + i,
            comparison->seen[i],   expected.value,       allowed_error(expected)};
    }
}

/* Cuts off the ends that have been compared before, so that no value counts twice. */
static bool take_new_values(struct check *check, struct row_part *part)
{
    int64_t row[] = {(int64_t)part->node, part->row}, end = part->first + part->count;
    row_parts *earlier = vector_at(&check->compared, map_number_of(&check->rows, row));
    vector_each (known, earlier) {
        int64_t known_end = known->first + known->count;
        if (known->first <= part->first)
            part->first = MAX(part->first, known_end);
        else if (known_end >= end)
            end = MIN(end, known->first);
    }
    part->count = end - part->first;
    if (part->count > 0)
        *vector_push(earlier) = *part;
    return part->count > 0;
}

/* Returns why one could not be compared, or NULL. */
static const char *compare_parts(struct check *check, row_parts parts)
{
    const char *problem = NULL;
    vector_each (part, &parts) {
        if (!take_new_values(check, part))
            continue;
        struct comparison comparison = compare_part(&check->reference, *part);
        bool is_worst = comparison.share > check->verdict.share_of_allowed;
        problem = comparison.problem ? comparison.problem : problem;
        errors_merge(&check->errors, &comparison.errors);
        check->verdict.share_of_allowed = MAX(check->verdict.share_of_allowed, comparison.share);
        if (comparison.errors.count > 0 &&
            (is_worst ||
             check->values_kept < (comparison.share > 1 ? 2 : 1) * (int64_t)MOST_KEPT)) {
            *vector_push(&check->kept) = comparison;
            check->values_kept += part->count;
        } else {
            comparison_release(&comparison);
        }
    }
    return problem;
}

/* An overflow may be in one value of millions. */
static void compare_largest(struct check *check)
{
    const struct graph *graph = check->reference.operands.graph;
    struct group group = check->reference.operands.group;
    if (!graph->bytes.scan || overwrites_an_input(graph, group))
        return;
    group_each (node, graph, group) {
        if (!group_has_result(graph, group, node) || !op_of(node)->terms || !is_type(node, "f32") ||
            node->viewed != NO_TENSOR || !is_contiguous(node))
            continue;
        uint64_t index = graph->bytes.scan(graph->bytes.context, node);
        if (index < (uint64_t)(node->shape[0] * rows_of(node)))
            compare_parts(check, sample_at(graph, node, index));
    }
}

static int compare_worst_first(const void *a, const void *b)
{
    return ORDER(((const struct comparison *)b)->share, ((const struct comparison *)a)->share);
}

struct verdict check_finish(struct check *check)
{
    struct verdict *verdict = &check->verdict;
    if (verdict->obstacle)
        return *verdict;
    check->reference.operands.has_run = true;
    const char *problem = compare_parts(check, check->parts);
    compare_largest(check);
    verdict->values = check->errors.count;
    verdict->obstacle = verdict->values == 0 ? problem : NULL;
    verdict->share_of_allowed = MAX(verdict->share_of_allowed, errors_share(&check->errors));
    vector_sort(&check->kept, compare_worst_first);
    if (check->kept.count > 0)
        note_worst(verdict, check->kept.items);
    return *verdict;
}

struct pattern check_pattern(struct check *check)
{
    const struct graph *graph = check->reference.operands.graph;
    if (check->values_kept < MOST_KEPT) {
        compare_parts(check, sample_around(graph, check->kept.items->part));
        vector_sort(&check->kept, compare_worst_first);
    }
    return pattern_of(&check->reference, &check->kept);
}

static int compare_ranges(const void *first, const void *second)
{
    const struct byte_range *a = first, *b = second;
    return a->owner != b->owner ? ORDER(a->owner, b->owner) : ORDER(a->offset, b->offset);
}

/* Returns their size. */
static uint64_t join_ranges(byte_ranges *ranges)
{
    size_t count = 0;
    uint64_t size = 0;
    vector_sort(ranges, compare_ranges);
    vector_each (range, ranges) {
        struct byte_range *last = count ? &ranges->items[count - 1] : NULL;
        if (last && last->owner == range->owner && range->offset <= last->offset + last->size)
            last->size = MAX(last->size, range->offset + range->size - last->offset);
        else
            ranges->items[count++] = *range;
    }
    ranges->count = count;
    vector_each (range, ranges)
        size += range->size;
    return size;
}

static void add_values(struct evidence *evidence, const struct comparison *comparison)
{
    struct row_part part = comparison->part;
    *vector_push(&evidence->parts) = part;
    for (int64_t i = 0; i < part.count; i++)
        *vector_push(&evidence->values) =
            (struct compared_value){part.node,
                                    part.row,
                                    part.first + i,
                                    comparison->seen[i],
                                    comparison->expected[i].value,
                                    allowed_error(comparison->expected[i])};
}

struct evidence check_evidence(struct check *check, uint64_t bytes)
{
    struct evidence evidence = {0};
    for (size_t i = 0; i < MIN(check->kept.count, EVIDENCE_PARTS); i++) {
        byte_ranges ranges = {0};
        vector_each (range, &evidence.ranges)
            *vector_push(&ranges) = *range;
        check->reference.operands.read = &ranges;
        struct comparison again = compare_part(&check->reference, check->kept.items[i].part);
        check->reference.operands.read = NULL;
        comparison_release(&again);
        if (join_ranges(&ranges) > bytes && i > 0)
            break;
        release(evidence.ranges.items);
        evidence.ranges = ranges;
        add_values(&evidence, &check->kept.items[i]);
    }
    return evidence;
}

bool check_input_bytes(struct check *check, struct byte_range range, void *out)
{
    return input_bytes(&check->reference.operands, range, out);
}
