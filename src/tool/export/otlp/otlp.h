/* Requests as OpenTelemetry's spans and histograms, over OTLP/HTTP. */
#ifndef TOOL_EXPORT_OTLP_OTLP_H
#define TOOL_EXPORT_OTLP_OTLP_H

#include "tool/export/export.h"

/* To the job's file if it names one; else to the endpoint. */
void export_otlp(const struct export_job *job);

/* Fails as otel_settings() does, or without libcurl. Call it before the program starts. */
struct relay *relay_prepare(void (*tell)(const char *message));

/* Starts a process that follows the growing trace, and sends its requests. The file is its queue,
 * so no back end can hold up the recorder. */
void relay_start(void *state, int trace);

/* Waits for it, but not much longer than one export may take. */
void relay_finish(struct relay *relay);

#endif
