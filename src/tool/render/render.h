/* A result in each format. */
#ifndef TOOL_RENDER_RENDER_H
#define TOOL_RENDER_RENDER_H

#include <stdio.h>

#include "tool/render/terminal.h"
#include "tool/result/result.h"

void render_text(FILE *out, const struct result *result);
void render_text_on(const struct terminal *terminal, const struct result *result);
void render_json(FILE *out, const struct result *result);
void render_csv(FILE *out, const struct result *result);
void render_markdown(FILE *out, const struct result *result);
void render_html(FILE *out, const struct result *result);
void render_github(FILE *out, const struct result *result);

/* The headlines and findings alone, as a message from Sonde that begins with `opening`. */
void render_brief(FILE *out, const char *opening, const struct result *result);

struct renderer {
    const char *name;
    const char *extension;
    void (*render)(FILE *out, const struct result *result);
    bool is_for_people;
};

/* NULL ends the list. */
const char *const *renderer_names(void);

/* By name, else by the extension of the path, else text. Both may be NULL. */
const struct renderer *renderer_for(const char *name, const char *path);

#endif
