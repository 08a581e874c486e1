/* Hands a trace's events to a function of the program's, as their blocks are written. */
#ifndef TARGET_RECORDER_SELF_SINK_H
#define TARGET_RECORDER_SELF_SINK_H

#include <sonde/event.h>

struct sink;

/* NULL when out of memory. */
struct sink *sink_new(void (*receive)(const sonde_event *, void *), void *user_data);
void sink_free(struct sink *sink);

/* An uncompressed block of this process's own writer. */
void sink_take_block(struct sink *sink, const void *block);

#endif
