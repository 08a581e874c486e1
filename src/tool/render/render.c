/* Chooses a format. */
#include "tool/render/render.h"

#include "tool/base/choice.h"

static const struct renderer renderers[] = {
    {"text", ".txt", render_text, true},
    {"json", ".json", render_json, false},
    {"csv", ".csv", render_csv, false},
    {"markdown", ".md", render_markdown, true},
    {"html", ".html", render_html, false},
    {"github-benchmark", ".github.json", render_github, false},
};

const char *const *renderer_names(void)
{
    const char **names = allocate(COUNT_OF(renderers) + 1, sizeof *names);
    for (size_t i = 0; i < COUNT_OF(renderers); i++)
        names[i] = renderers[i].name;
    return names;
}

const struct renderer *renderer_for(const char *name, const char *path)
{
    const char *const *names = renderer_names();
    const struct renderer *renderer = renderers;
    for (size_t i = 0; i < COUNT_OF(renderers); i++) {
        if (ends_with(text_of(path), renderers[i].extension))
            renderer = &renderers[i];
    }
    if (name)
        renderer = &renderers[choose("format", strcmp(name, "md") == 0 ? "markdown" : name, names)];
    return renderer;
}
