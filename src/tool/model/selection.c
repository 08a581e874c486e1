/* What the words of --model and --process stand for. */
#include "tool/model/selection.h"

#include <fnmatch.h>

#include "core/quantity.h"

/* UNKNOWN unless the word is a number and nothing else. */
static int64_t number_in(const char *word)
{
    int64_t number = take_number(&word);
    return *word ? UNKNOWN : number;
}

static bool is_named(const char *pattern, const char *name)
{
    return name[0] && (strcmp(pattern, name) == 0 || fnmatch(pattern, name, FNM_CASEFOLD) == 0);
}

bool selection_holds_model(const struct selection *selection, const struct model *model)
{
    const char *word = selection->model;
    if (!word)
        return true;
    if (model->id == 0)
        return false;
    const char *path = model->about.path.bytes;
    return (model->number >= 0 && number_in(word) == model->number) ||
           strcmp(word, role_name(role_of(model))) == 0 || strcmp(word, model->label) == 0 ||
           is_named(word, model->about.name.bytes) || is_named(word, path) ||
           is_named(word, basename(path));
}

bool selection_holds_process(const struct selection *selection, struct process_id id,
                             const char *name)
{
    const char *word = selection->process;
    if (!word)
        return true;
    bool only_rank = starts_with(word, "rank=");
    bool only_pid = starts_with(word, "pid=");
    int64_t number = number_in(only_rank || only_pid ? strchr(word, '=') + 1 : word);
    if (number < 0)
        return is_named(word, name);
    return (!only_pid && number == id.rank) || (!only_rank && id.pid && (uint64_t)number == id.pid);
}
