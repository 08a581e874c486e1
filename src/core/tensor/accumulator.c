/* Merges partial statistics, and turns them into the final figures. */
#include "core/tensor/accumulator.h"

#include "core/tensor/float_mode.h"
#include "core/tensor/path.h"

void accumulator_add(struct accumulator *total, uint32_t type, const void *values, size_t count)
{
    struct float_mode theirs = float_mode_enter();
    tensor_fastest_path()->add(total, type, values, count);
    float_mode_leave(theirs, total);
}

void accumulator_combine(struct accumulator *total, const struct accumulator *part)
{
    total->nan_count += part->nan_count;
    total->inf_count += part->inf_count;
    total->neg_inf_count += part->neg_inf_count;
    total->zero_count += part->zero_count;
    if (part->finite_count == 0)
        return;
    if (total->finite_count == 0) {
        total->min = part->min;
        total->max = part->max;
    } else {
        /* Each spread is about its own mean, so the distance between the means adds to them. */
        double ours = (double)total->finite_count;
        double theirs = (double)part->finite_count;
        double distance = part->sum / theirs - total->sum / ours;
        total->spread += distance * distance * (ours * theirs / (ours + theirs));
        total->min = MIN(total->min, part->min);
        total->max = MAX(total->max, part->max);
    }
    total->finite_count += part->finite_count;
    total->sum += part->sum;
    total->spread += part->spread;
}

sonde_tensor_stats accumulator_finish(const struct accumulator *total)
{
    sonde_tensor_stats stats = sonde_no_stats_();
    stats.count = total->finite_count + total->nan_count + total->inf_count;
    stats.nan_count = total->nan_count;
    stats.inf_count = total->inf_count;
    stats.neg_inf_count = total->neg_inf_count;
    stats.zero_count = total->zero_count;
    if (total->finite_count == 0)
        return stats;

    struct float_mode theirs = float_mode_enter();
    double count = (double)total->finite_count;
    /* Adding 0 turns -0 into 0: which of the two is the extreme depends on the path. */
    stats.min = total->min + 0.0;
    stats.max = total->max + 0.0;
    /* Past 2^29 values, even the sum of a constant is rounded. */
    bool is_constant = stats.min == stats.max;
    double spread = is_constant ? 0 : total->spread;
    stats.mean = is_constant ? stats.min : total->sum / count;
    stats.std = square_root(spread / count);
    stats.l2 = square_root(spread + stats.mean * stats.mean * count);
    float_mode_leave(theirs, &stats);
    return stats;
}
