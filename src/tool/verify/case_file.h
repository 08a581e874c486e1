/* A case as a file in the layout of safetensors. docs/replay.md lists what it holds. */
#ifndef TOOL_VERIFY_CASE_FILE_H
#define TOOL_VERIFY_CASE_FILE_H

#include "tool/verify/case.h"

#define CASE_FORMAT "sonde-case"
#define CASE_VERSION "1"

/* Only its owner may read the file. Fails if it cannot be written. */
void case_write(const char *path, const struct op_case *op_case);

/* Fails, naming the cause, unless every size, index and range is within bounds. Whether the shapes
 * suit the ops is not looked at. The values and the pattern are left out. */
struct op_case *case_read(const char *path);

#endif
