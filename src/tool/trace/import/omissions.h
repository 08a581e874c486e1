/* What an import left out or did not understand. */
#ifndef TOOL_TRACE_IMPORT_OMISSIONS_H
#define TOOL_TRACE_IMPORT_OMISSIONS_H

#include "core/format/writer.h"
#include "tool/base/map.h"

enum skip_reason {
    SKIP_SAMPLE,
    SKIP_OBJECT,
    SKIP_MEMORY_DUMP,
    SKIP_OTHER_PHASE,
    SKIP_NO_TIME,
    SKIP_NO_DURATION,
    SKIP_NO_ID,
    SKIP_NO_VALUE,
    SKIP_NO_BEGIN,
    SKIP_REASON_LIMIT
};

struct omissions {
    uint64_t events[SKIP_REASON_LIMIT];
    uint64_t arguments;
    uint64_t shortened; /* events */
    uint64_t unnamed;   /* names past the reader's limit */
    uint64_t unshaped;  /* ops whose shapes were too many or too long */
    uint64_t untied;    /* work on a device, whose launch is one of several */
    double in_ops_ns;
    double beside_ops_ns; /* in graphs, and in none of their operations */
    double longest_graph_ns;
    const char *longest_graph;
    struct map sections;
    struct map categories; /* of slices that no dialect knows */
    VECTOR(struct unknown_category {
        uint64_t count;
        bool seems_a_device;
    }) unknown;
};

/* Writes a notice for each kind. `has_producer` is whether a dialect knew some of the events. */
void omissions_tell(const struct omissions *omissions, struct writer *writer, bool has_items,
                    bool has_producer);

#endif
