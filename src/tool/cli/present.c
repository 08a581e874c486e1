/* Shows a result. */
#include "tool/cli/present.h"

#include "tool/analysis/report/options.h"
#include "tool/base/unicode.h"
#include "tool/render/render.h"

named_values format_names(void)
{
    return values_named(renderer_names());
}

struct presentation present_prepare(const struct arguments *arguments, const char *input)
{
    const char *path = option_value(arguments, "output");
    const struct renderer *renderer = renderer_for(option_value(arguments, "format"), path);
    return (struct presentation){renderer, output_open(path, input)};
}

void present_warnings(const struct result *result)
{
    vector_each (finding, &result->findings) {
        if (finding->severity != SEVERITY_NOTE)
            fprintf(stderr, "sonde: %s: %s\n", severity_name(finding->severity),
                    printable(text_of(finding->message)));
    }
}

void present(struct presentation presentation, const struct result *result)
{
    presentation.renderer->render(presentation.output->stream, result);
    output_commit(presentation.output);
    if (presentation.output->path || !presentation.renderer->is_for_people)
        present_warnings(result);
}

int status_of_findings(const struct arguments *arguments, const struct result *result)
{
    return result_has(result, SEVERITY_ERROR) ||
                   (option_value(arguments, "strict") && result_has(result, SEVERITY_WARNING))
               ? STATUS_FINDINGS
               : STATUS_FINE;
}

struct selection chosen_selection(const struct arguments *arguments)
{
    return parse_selection(option_value(arguments, "model"), option_value(arguments, "request"),
                           option_value(arguments, "process"));
}
