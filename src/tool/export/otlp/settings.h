/* What the standard OTEL_* variables ask for. */
#ifndef TOOL_EXPORT_OTLP_SETTINGS_H
#define TOOL_EXPORT_OTLP_SETTINGS_H

#include "tool/base/vector.h"

struct otel_pair {
    const char *key;
    const char *value;
};

typedef VECTOR(struct otel_pair) otel_pairs;

struct endpoint {
    const char *signal; /* "traces" or "metrics" */
    const char *url;    /* NULL if the signal is off */
    otel_pairs headers;
    uint64_t timeout_ms; /* for one export, with its retries */
    bool compresses;
    const char *certificate; /* these are paths, or NULL */
    const char *client_certificate;
    const char *client_key;
};

struct otel_settings {
    struct endpoint traces;
    struct endpoint metrics;
    otel_pairs resource;
    double sampled_share;
    uint64_t batch_size; /* in spans */
    uint64_t longest_value;
    uint64_t metric_interval_ms;
    bool wants_deltas;
    bool captures_text;
};

/* Fails on a value that cannot be used, and names its variable. */
struct otel_settings otel_settings(void);

#endif
