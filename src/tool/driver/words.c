/* Splits command lines. */
#include "tool/driver/words.h"

#include <unistd.h>
#include <wordexp.h>

#include "tool/base/machine.h"
#include "tool/base/units.h"
#include "tool/collect/privacy.h"

static const char BLANKS[] = " \t\r\n";

/* Those that are no programs. */
static const char *const shell_words[] = {"!",     ".",     ":",      "case",   "cd",   "command",
                                          "eval",  "exec",  "exit",   "export", "for",  "if",
                                          "read",  "set",   "source", "trap",   "type", "ulimit",
                                          "umask", "unset", "until",  "wait",   "while"};

void words_extend(words *list, const char *const *more)
{
    for (; *more; more++)
        *vector_push(list) = *more;
    *vector_push(list) = NULL;
    list->count--;
}

/* Moves past one word. Returns NULL if a quote is left open. */
static const char *take_word(const char **line, bool *has_syntax)
{
    string_builder word = {0};
    char quote = 0;
    const char *at = *line;
    *has_syntax |= *at == '#' || *at == '~';
    for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == quote || (!quote && (*at == '\'' || *at == '"'))) {
            quote = quote ? 0 : *at;
            continue;
        }
        bool is_escape =
            *at == '\\' && at[1] && quote != '\'' && (!quote || strchr("\"\\$`\n", at[1]));
        at += is_escape;
        *has_syntax |= !is_escape && quote != '\'' && strchr(quote ? "$`" : "$`|&;<>()*?[", *at);
        *has_syntax |= is_escape && *at == '\n';
        append(&word, (struct text){at, 1});
    }
    *line = at;
    return quote ? NULL : built(&word).bytes;
}

static bool split(const char *line, words *list, bool *has_syntax)
{
    for (const char *at = line + strspn(line, BLANKS); *at;) {
        const char *word = take_word(&at, has_syntax);
        if (!word)
            return false;
        words_add(list, word);
        size_t gap = strspn(at, BLANKS);
        *has_syntax |= at[gap] && memchr(at, '\n', gap);
        at += gap;
    }
    return list->count > 0;
}

bool words_split(const char *line, words *list)
{
    return split(line, list, &(bool){false});
}

bool needs_shell(const char *line)
{
    words list = {0};
    bool has_syntax = false;
    if (!split(line, &list, &has_syntax) || has_syntax || strchr(list.items[0], '='))
        return true;
    for (size_t i = 0; i < COUNT_OF(shell_words); i++) {
        if (strcmp(list.items[0], shell_words[i]) == 0)
            return true;
    }
    return false;
}

words words_for_shell(const char *line)
{
    words list = {0};
    words_add(&list, "/bin/sh", "-c", line);
    return list;
}

words words_expand(const char *line)
{
    wordexp_t expanded;
    if (wordexp(line, &expanded, WRDE_NOCMD) != 0)
        fail("cannot split into words: %s\nClose its quotes, and leave out pipes, redirections and "
             "further commands.",
             line_to_show(line));
    words list = {0};
    for (size_t i = 0; i < expanded.we_wordc; i++)
        words_add(&list, format("%s", expanded.we_wordv[i]));
    wordfree(&expanded);
    if (list.count == 0)
        fail("there are no words in '%s'", line);
    return list;
}

words words_for_recording(const char *trace, const char *const *flags)
{
    words list = {0};
    words_add(&list, own_path(), "record", "--quiet", "--lossless", "--wait", "0", "-o", trace);
    words_extend(&list, flags);
    words_add(&list, "--");
    unlink(trace);
    return list;
}

const char *line_to_show(const char *line)
{
    words list = {0};
    if (!line || !words_split(line, &list))
        return line;
    string_builder plain = {0};
    vector_each (word, &list)
        append_format(&plain, "%s%s", plain.count ? " " : "", shell_quoted(*word));
    const char *masked = describe_command((char *const *)list.items, true);
    return strcmp(masked, built(&plain).bytes) == 0 ? line : masked;
}
