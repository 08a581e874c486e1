/* Writes imported items as a trace: each lane as a thread. */
#ifndef TOOL_TRACE_IMPORT_CONVERSION_H
#define TOOL_TRACE_IMPORT_CONVERSION_H

#include "tool/base/producer.h"
#include "tool/trace/import/items.h"

/* The trace's bytes go to `output`. */
struct conversion *conversion_begin(struct items *items, struct producer *output);

/* A lane's items come together, by time. */
void conversion_add(struct conversion *conversion, const struct item *item, const char *payload);

void conversion_finish(struct conversion *conversion);

#endif
