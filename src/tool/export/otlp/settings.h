/* What the standard OTEL_* variables ask for. */
#ifndef TOOL_EXPORT_OTLP_SETTINGS_H
#define TOOL_EXPORT_OTLP_SETTINGS_H

#include "tool/base/vector.h"

struct otel_pair {
    const char *key;
    const char *value;
};

typedef VECTOR(struct otel_pair) otel_pairs;

enum {
    USUAL_TIMEOUT_MS = 10000
};

struct endpoint {
    const char *url; /* NULL if the signal is off */
    otel_pairs headers;
    uint64_t timeout_ms; /* for one export, with its retries; 0 for no limit */
    bool compresses;
    const char *certificate; /* these are paths, or NULL */
    const char *client_certificate;
    const char *client_key;
    const char *why_off; /* the setting, if there is no `url` */
};

struct otel_settings {
    struct endpoint traces;
    struct endpoint metrics;
    otel_pairs resource;
    double sampled_share;
    const char *why_none_sampled; /* the setting that lets none through, or NULL */
    uint64_t batch_size;          /* in spans */
    uint64_t longest_value;
    uint64_t metric_interval_ms;
    bool wants_deltas;
    bool captures_text;
};

/* As the specification asks, a value that cannot be used is told of and ignored. Only a bad
 * endpoint, protocol or header fails, since nothing could arrive as it was meant to. */
struct otel_settings otel_settings(void (*tell)(const char *message));

#endif
