/* Says what a wrong op's error looks like. */
#ifndef TOOL_VERIFY_PATTERN_H
#define TOOL_VERIFY_PATTERN_H

#include "tool/verify/spread.h"

/* The worst comparison comes first. */
struct pattern pattern_of(struct reference *reference, const comparisons *made);

#endif
