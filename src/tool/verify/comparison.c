/* Compares one part of a row. */
#include "tool/verify/comparison.h"

static struct errors errors_against(const struct comparison *comparison, const double *seen,
                                    double factor)
{
    struct errors errors = {0};
    for (int64_t i = 0; i < comparison->part.count; i++) {
        struct estimate expected = comparison->expected[i];
        errors_add(&errors, error_of(seen[i] / factor, expected), expected);
    }
    return errors;
}

struct comparison compare_part(struct reference *reference, struct row_part part)
{
    const struct graph *graph = reference->operands.graph;
    const struct tensor *node = &graph->tensors[part.node];
    struct cells cells = cells_in_row(extent_of(graph, node), part.row, part.first, part.count);
    struct comparison comparison = {
        part, .expected = allocate((size_t)part.count, sizeof(struct estimate)),
        .seen = allocate((size_t)part.count, sizeof(double))};
    reference->operands.problem = NULL;
    expected_values(reference, node, cells, comparison.expected);
    seen_values(reference, node, cells, comparison.seen);
    comparison.problem = reference->operands.problem;
    if (!comparison.problem)
        comparison.errors = errors_against(&comparison, comparison.seen, 1);
    if (errors_share(&comparison.errors) > 1 && op_of(node)->is_spoiled &&
        op_of(node)->is_spoiled(reference, node, cells))
        comparison.errors = (struct errors){0};
    comparison.share = errors_share(&comparison.errors);
    return comparison;
}

void comparison_release(struct comparison *comparison)
{
    release(comparison->expected);
    release(comparison->seen);
}

double share_against(const struct comparison *comparison, const double *seen, double factor)
{
    struct errors errors = errors_against(comparison, seen, factor);
    return errors.count > 0 ? errors_share(&errors) : INFINITY;
}
