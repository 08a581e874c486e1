/* What people type: command lines, numbers with units, OTEL_* variables and `diff --map` files.
 * Each parser gets the whole input.
 *
 * Parser: tool/driver/words.c tool/collect/privacy.c core/quantity.c tool/base/numbers.c
 * Parser: tool/export/otlp/settings.c */
#include "core/quantity.h"
#include "fuzz.h"
#include "tool/base/numbers.h"
#include "tool/collect/privacy.h"
#include "tool/driver/words.h"
#include "tool/export/otlp/settings.h"
#include "tool/tensors/keys.h"

static void read_whole(void *word)
{
    parse_whole("--runs", word, 1, INT32_MAX);
}

static void read_share(void *word)
{
    parse_share("--threshold", word);
}

static void read_timeout(void *word)
{
    parse_timeout("--timeout", word);
}

static void restore_environment(void *own)
{
    environ = own;
}

/* One NAME=VALUE to a line. */
static void read_variables(void *lines)
{
    words list = {0};
    for (char *rest = format("%s", (char *)lines); rest;)
        words_add(&list, strsep(&rest, "\n"));
    describe_environment((char **)list.items);
    defer(restore_environment, environ);
    environ = (char **)list.items;
    otel_settings(fuzz_say_nothing);
}

void fuzz(struct text input)
{
    char *line = (char *)text_copy(input).bytes;
    needs_shell(line);
    line_to_show(line);
    quantity_of_bytes(line);
    quantity_of_ns(line);
    fuzz_part(read_whole, line);
    fuzz_part(read_share, line);
    fuzz_part(read_timeout, line);
    fuzz_part(read_variables, line);
    keys_read_map(&(struct keys){0}, fuzz_file(input));
}
