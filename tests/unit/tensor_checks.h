/* Checks of the tensor code that need no cmocka, so that they also run on an emulated CPU. Each
 * prints the first difference that it finds, and returns false. */
#ifndef TESTS_UNIT_TENSOR_CHECKS_H
#define TESTS_UNIT_TENSOR_CHECKS_H

#include "core/tensor/accumulator.h"
#include "core/tensor/path.h"

bool stats_agree(sonde_tensor_stats actual, sonde_tensor_stats expected);

/* Against the scalar path, on all lengths around its boundaries, special values in every place,
 * and every 16-bit pattern. */
bool path_agrees_with_scalar(const struct tensor_path *path);

/* With denormals flushed, rounding upward and traps on. */
bool float_mode_is_ignored_and_kept(void);

#endif
