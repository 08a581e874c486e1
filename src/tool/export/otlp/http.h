/* Posts to an OTLP endpoint, with the protocol's rules for trying again. */
#ifndef TOOL_EXPORT_OTLP_HTTP_H
#define TOOL_EXPORT_OTLP_HTTP_H

#include "tool/export/otlp/settings.h"

/* Fails without libcurl. */
void http_load(void);

struct http *http_open(const struct endpoint *endpoint);

struct delivery {
    bool was_taken;    /* but for `rejected` */
    uint64_t rejected; /* spans or data points */
    const char *words; /* what went wrong, or the back end's warning; valid until the next post */
    long status;       /* 0 without an answer */
};

struct delivery http_post(struct http *http, struct text body);

#endif
