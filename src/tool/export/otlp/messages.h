/* OTLP's messages, by version 1.41 of OpenTelemetry's conventions for generative AI. */
#ifndef TOOL_EXPORT_OTLP_MESSAGES_H
#define TOOL_EXPORT_OTLP_MESSAGES_H

#include "tool/base/protobuf.h"
#include "tool/export/otlp/served.h"
#include "tool/export/otlp/settings.h"
#include "tool/result/result.h"

/* What every message says of the run. */
struct otel_run {
    const struct otel_settings *settings;
    const struct trace *trace;
    const struct result *analysis; /* for its findings, or NULL */
};

/* Adds a request's spans to a batch, unless the sampler passes it over. Returns how many. */
size_t add_spans(proto *batch, const struct otel_run *run, const struct served *served);

struct histograms *histograms_new(void);
void histograms_count(struct histograms *histograms, const struct served *served);

/* Adds them to a batch, as of now. Returns false if they hold nothing. */
bool add_histograms(proto *batch, const struct otel_run *run, struct histograms *histograms);

/* Makes an export request of a batch of spans or of metrics, whose wrappings are alike. */
void wrap_batch(proto *out, const struct otel_run *run, struct text batch);

/* The attributes that spans and histograms share. */
void put_subject(proto *out, unsigned field, const struct model_event *model);

#endif
