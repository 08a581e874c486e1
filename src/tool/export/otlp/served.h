/* Each request that a program served, once it is over. */
#ifndef TOOL_EXPORT_OTLP_SERVED_H
#define TOOL_EXPORT_OTLP_SERVED_H

#include "tool/timeline/window.h"

struct served {
    const struct request *request;
    const struct model_event *model;
    struct text output; /* empty unless text is wanted */
};

struct served_sink {
    void (*take)(void *state, const struct served *served);
    void *state;
    struct window window;
    bool wants_text;
};

void serving_begin(struct trace *trace, struct served_sink sink);

#endif
