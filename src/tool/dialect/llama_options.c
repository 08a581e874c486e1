/* Reads llama.cpp's --help, in which an entry is
 *
 *     -ub,   --ubatch-size N      physical maximum batch size (default: 512)
 *                                 (env: LLAMA_ARG_UBATCH)
 */
#include "tool/dialect/llama_options.h"

enum {
    DEEPEST_ENTRY = 2 /* llama-bench indents its entries so far */
};

static const char *word_after(const char *text, const char *opening)
{
    const char *at = strstr(text, opening);
    if (!at)
        return NULL;
    at += strlen(opening);
    at += strspn(at, " '");
    return format("%.*s", (int)strcspn(at, " ',)"), at);
}

static void add_entry(llama_options *options, const char *entry, bool is_sampling)
{
    if (strstr(entry, "has been removed"))
        return;
    struct llama_option option = {.usual = word_after(entry, "default:"),
                                  .variable = word_after(entry, "(env:"),
                                  .is_sampling = is_sampling};
    const char *at = entry;
    size_t gap = 0;
    for (bool goes_on = true; goes_on && *at == '-'; at += gap) {
        size_t size = strcspn(at, " ,");
        *vector_push(&option.spellings) = format("%.*s", (int)size, at);
        at += size;
        gap = strspn(at, " ,");
        goes_on = *at == ',' || gap == 1;
    }
    option.value = gap == 1 && *at ? format("%.*s", (int)strcspn(at, " "), at) : NULL;
    *vector_push(options) = option;
}

llama_options llama_options_in(const char *help)
{
    llama_options options = {0};
    string_builder entry = {0};
    bool is_sampling = false;
    for (char *rest = format("%s\n-", help); rest;) {
        const char *line = strsep(&rest, "\n");
        size_t indent = strspn(line, " ");
        if (indent > DEEPEST_ENTRY) {
            append_format(&entry, "  %s", line + indent);
            continue;
        }
        if (built(&entry).bytes[0] == '-' && !starts_with(entry.items, "---"))
            add_entry(&options, entry.items, is_sampling);
        if (starts_with(line, "---"))
            is_sampling = strstr(line, "sampling");
        entry.count = 0;
        append_format(&entry, "%s", line + indent);
    }
    return options;
}

const struct llama_option *llama_option_named(const llama_options *options, const char *word)
{
    char *name = format("%.*s", (int)strcspn(word, "="), word);
    for (char *at = name; starts_with(name, "--") && (at = strchr(at, '_'));)
        *at = '-';
    vector_each (option, options) {
        vector_each (spelling, &option->spellings) {
            if (strcmp(*spelling, name) == 0)
                return option;
        }
    }
    return NULL;
}

const char *llama_first_error(const char *log)
{
    for (char *rest = format("%s", log); rest;) {
        const char *line = strsep(&rest, "\n");
        if (strstr(line, "error") || strstr(line, "failed to open"))
            return line;
    }
    return NULL;
}
