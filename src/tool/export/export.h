/* A trace in other formats. Each reads the trace, and writes as it goes. */
#ifndef TOOL_EXPORT_EXPORT_H
#define TOOL_EXPORT_EXPORT_H

#include <sonde/event.h>

#include "tool/base/output.h"
#include "tool/timeline/timeline.h"

struct export_job {
    struct trace *trace;
    struct output *output;
    struct window window;
    void (*tell)(const char *message); /* the user */
};

void export_perfetto(const struct export_job *job);
void export_chrome(const struct export_job *job);
void export_jsonl(const struct export_job *job);
void export_sqlite(const struct export_job *job);
void export_folded(const struct export_job *job);

/* These take no window. */
void export_inference_json(const struct export_job *job);
void export_safetensors(const struct export_job *job);
void export_coz(const struct export_job *job);

/* What viewers show of a slice: where it is in the inference, and those of its own that are known.
 */
enum {
    MOST_DETAILS = 40
};
size_t slice_details(const struct slice *slice, sonde_field details[MOST_DETAILS]);

void json_write_field(FILE *out, const sonde_field *field);

/* As one object. */
void json_write_fields(FILE *out, const sonde_field *fields, size_t count);

#endif
