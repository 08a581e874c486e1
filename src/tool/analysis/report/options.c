/* Reads the words of a request for a report. Each error names the option, with an example. */
#include "tool/analysis/report/options.h"

#include "core/quantity.h"
#include "tool/base/choice.h"
#include "tool/base/numbers.h"

struct range parse_range(const char *option, const char *word)
{
    if (!word)
        return (struct range){0};
    const char *at = word;
    struct range range = {.is_set = true, .first = take_number(&at)};
    range.last = range.first;
    if (*at == '-' || starts_with(at, "..")) {
        at += *at == '-' ? 1 : 2;
        range.last = *at ? take_number(&at) : INT64_MAX;
    }
    if (*at || range.first < 0 || range.last < range.first)
        fail("--%s takes a number or a rising range, such as 7, 3-9 or 3-, not '%s'", option, word);
    return range;
}

static uint64_t parse_count(const char *option, const char *word)
{
    const char *at = word;
    int64_t count = take_number(&at);
    if (*at || count <= 0)
        fail("--%s takes a positive whole number, not '%s'", option, word);
    return (uint64_t)count;
}

static const struct view *view_named(const char *name)
{
    VECTOR(const char *) names = {0};
    for (const struct view *const *view = views; *view; view++)
        *vector_push(&names) = (*view)->name;
    vector_push(&names);
    if (name && strcmp(name, "phases") == 0) /* another spelling */
        return &loops_view;
    return name ? views[choose("view", name, names.items)] : &summary_view;
}

static unsigned parse_phases(const char *list)
{
    const char *names[PHASE_LIMIT + 1] = {0};
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++)
        names[phase] = phase_name(phase);
    unsigned phases = 0;
    for (char *rest = list ? format("%s", list) : NULL; rest;)
        phases |= 1U << choose("phase", strsep(&rest, ","), names);
    return phases;
}

struct selection parse_selection(const char *model, const char *request, const char *process)
{
    if ((model && !model[0]) || (process && !process[0]))
        fail("--%s is empty", model && !model[0] ? "model" : "process");
    return (struct selection){model, process, parse_range("request", request)};
}

size_t parse_top(const char *word)
{
    return !word ? 0 : strcmp(word, "all") == 0 ? SIZE_MAX : parse_count("top", word);
}

double parse_speedup(const char *word)
{
    double speedup = parse_share("--speedup", word);
    if (speedup == 0)
        fail("--speedup takes a share above 0, such as 20%%");
    return speedup;
}

step_set parse_steps(const char *filter)
{
    step_set left_out = 0;
    char problem[STEPS_PROBLEM_SIZE];
    if (!steps_parse(filter, &left_out, problem))
        fail("%s", problem);
    return left_out;
}

struct report_options parse_report_options(const sonde_report_options *words)
{
    struct report_options options = {view_named(words->view), .names_view = words->view != NULL};
    options.query = (struct query){
        .selection = parse_selection(words->model, words->request, words->process),
        .phases = parse_phases(words->phase),
        .tokens = parse_range("tokens", words->tokens),
        .positions = parse_range("positions", words->positions),
        .layers = parse_range("layer", words->layer),
        .steps_left_out = parse_steps(words->steps),
        .speedup = words->speedup ? parse_speedup(words->speedup) : 0,
        .verbose = words->verbose,
        .top = parse_top(words->top),
    };
    if (words->layer && !options.view->has_layers)
        fail("--layer does not apply to the %s view; try it with --view ops", options.view->name);
    if (words->positions && options.view != &tensors_view)
        fail("--positions does not apply to the %s view; try it with --view tensors",
             options.view->name);
    /* The tensors view takes --tokens as another spelling. */
    if (!words->positions && (options.view == &tensors_view || !words->view))
        options.query.positions = options.query.tokens;
    if (words->steps && options.view != &steps_view)
        fail("--steps does not apply to the %s view; try it with --view steps", options.view->name);
    if (words->speedup && options.view != &causal_view)
        fail("--speedup does not apply to the %s view; try it with --view causal",
             options.view->name);
    return options;
}
