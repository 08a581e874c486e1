/* The whole terminal, showing one result after another. */
#ifndef TOOL_RENDER_SCREEN_H
#define TOOL_RENDER_SCREEN_H

#include "tool/result/result.h"

/* Takes the terminal over until the job ends. Fails if it cannot be drawn on. */
void screen_open(void);

/* The result is shortened to fit. */
void screen_show(struct result *result);

enum screen_event {
    SCREEN_NOTHING,
    SCREEN_STALE, /* it was resized, or the user asks for it to be drawn again */
    SCREEN_QUIT   /* by a key or a signal, or the terminal is gone */
};

enum screen_event screen_wait(int ms);

#endif
