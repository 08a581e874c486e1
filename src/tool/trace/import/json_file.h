/* Reads the file around Chrome's trace events, and packs those for another thread. */
#ifndef TOOL_TRACE_IMPORT_JSON_FILE_H
#define TOOL_TRACE_IMPORT_JSON_FILE_H

#include "tool/base/producer.h"
#include "tool/trace/import/source.h"

enum {
    SECTION_KINDS = 4
};

/* Set the first three, and zero the rest. */
struct json_file {
    struct source source;
    const char *path;
    bool is_compressed;

    bool is_cut;
    int64_t base_ns;
    uint64_t samples;
    const char *sections[SECTION_KINDS]; /* that hold traces of other formats; then NULLs */
};

/* The work of a producer, whose batches are for chrome_event_unpack(). */
void json_file_read(struct producer *output, void *json_file);

#endif
