/* The environment that the program is started with. */
#include "tool/base/environment.h"

#include <unistd.h>

environment environment_inherit(void)
{
    environment variables = {0};
    for (char **variable = environ; *variable; variable++)
        *vector_push(&variables) = *variable;
    vector_push(&variables);
    return variables;
}

/* The variable's place, or that of the NULL at the end. */
static char **place_of(environment *variables, const char *name)
{
    char **place = variables->items;
    while (*place && !(starts_with(*place, name) && (*place)[strlen(name)] == '='))
        place++;
    return place;
}

const char *environment_get(environment *variables, const char *name)
{
    const char *variable = *place_of(variables, name);
    return variable ? variable + strlen(name) + 1 : "";
}

void environment_set(environment *variables, const char *name, const char *value)
{
    *place_of(variables, name) = format("%s=%s", name, value);
    if (variables->items[variables->count - 1])
        vector_push(variables);
}

void environment_append(environment *variables, const char *name, const char *item, bool is_first)
{
    const char *list = environment_get(variables, name);
    environment_set(variables, name,
                    !list[0] ? item
                             : format("%s:%s", is_first ? item : list, is_first ? list : item));
}

void environment_preload(environment *variables, const char *path, bool is_first)
{
    if (strpbrk(path, ":;"))
        fail("cannot preload %s: the loader allows no colon or semicolon in a path\nMove Sonde to "
             "another folder.",
             path);
    /* LD_PRELOAD is split at spaces too, but LD_LIBRARY_PATH is not. */
    if (strchr(path, ' ')) {
        const char *name = strrchr(path, '/') + 1;
        environment_append(variables, "LD_LIBRARY_PATH",
                           format("%.*s", (int)(name - 1 - path), path), false);
        path = name;
    }
    environment_append(variables, "LD_PRELOAD", path, is_first);
    /* AddressSanitizer otherwise refuses to start behind a preloaded library. */
    static const char option[] = "verify_asan_link_order=0";
    if (!strstr(environment_get(variables, "ASAN_OPTIONS"), option))
        environment_append(variables, "ASAN_OPTIONS", option, false);
}
