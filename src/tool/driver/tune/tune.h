/* Looks for a faster llama.cpp command. One recorded run says what to try, a search races those
 * changes against the best so far, and new runs then hold the winner against the user's command.
 * Only those runs decide what is claimed. */
#ifndef TOOL_DRIVER_TUNE_TUNE_H
#define TOOL_DRIVER_TUNE_TUNE_H

#include "tool/driver/tune/options.h"
#include "tool/result/result.h"

struct result *tune(const struct tune_options *options);

#endif
