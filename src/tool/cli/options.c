/* Parses command lines. Long options cannot be abbreviated: a later option would break the habit.
 */
#include "tool/cli/options.h"

#include <stdio.h>

#include "tool/render/terminal.h"

named_values values_named(const char *const *names)
{
    named_values values = {0};
    for (; *names; names++)
        vector_push(&values)->name = *names;
    return values;
}

static void print_help(const struct command *command)
{
    enum {
        VALUE_COLUMN = 8,
        HELP_COLUMN = 24
    };
    struct terminal terminal = terminal_of(stdout);
    printf("usage: sonde %s %s\n\n%s.\n\n", command->name, command->usage, command->about);
    terminal_wrap(&terminal, STYLE_PLAIN, command->details, 0, 0);
    putchar('\n');
    for (const struct option *option = command->options; option->name; option++) {
        const char *letter = option->letter ? format("-%c,", option->letter) : "";
        const char *name =
            format("  %-3s --%s %s", letter, option->name, option->value ? option->value : "");
        if (strlen(name) < HELP_COLUMN)
            printf("%-*s", HELP_COLUMN, name);
        else
            printf("%s\n%*s", name, HELP_COLUMN, "");
        terminal_wrap(&terminal, STYLE_PLAIN, option->help, HELP_COLUMN, HELP_COLUMN);
        named_values values = values_of(option);
        vector_each (value, &values) {
            if (!value->about)
                continue;
            printf("%*s%-*s", VALUE_COLUMN, "", HELP_COLUMN - VALUE_COLUMN, value->name);
            terminal_wrap(&terminal, STYLE_PLAIN, value->about, HELP_COLUMN, HELP_COLUMN);
        }
    }
    printf("\nexamples:\n%s", command->examples);
}

static _Noreturn void reject_option(const struct command *command, const char *word)
{
    VECTOR(const char *) names = {0};
    for (const struct option *option = command->options; option->name; option++)
        *vector_push(&names) = option->name;
    *vector_push(&names) = "help";
    vector_push(&names);
    int length = (int)strcspn(word, "=");
    const char *closest =
        closest_choice(format("%.*s", length, word) + strspn(word, "-"), names.items);
    if (closest)
        fail("unknown option '%.*s'; did you mean '--%s'?", length, word, closest);
    fail("unknown option '%.*s'; see 'sonde %s --help'", length, word, command->name);
}

/* Returns how many words it took. */
static size_t take_option(struct arguments *arguments, char **words)
{
    const char *word = words[0];
    bool is_long = word[1] == '-';
    struct text name = {word + 2, strcspn(word + 2, "=")};
    const struct option *option = arguments->command->options;
    /* -view is a slip for --view, not -v with the value "iew". */
    for (const struct option *other = option; other->name && !is_long; other++) {
        if (strcmp(word + 1, other->name) == 0)
            reject_option(arguments->command, word);
    }
    while (option->name &&
           !(is_long ? text_equal(name, text_of(option->name)) : word[1] == option->letter))
        option++;
    if (!option->name)
        reject_option(arguments->command, word);
    const char *rest = is_long ? name.bytes + name.size : word + 2;
    if (*rest && !option->value)
        fail("--%s takes no value", option->name);
    bool takes_next = option->value && !*rest;
    const char *value = takes_next ? words[1] : rest + (*rest == '=');
    if (option->value && (!value || !*value || strcmp(value, "--") == 0))
        fail("--%s needs a value: %s", option->name, option->value);
    option_list *values = &arguments->values[option - arguments->command->options];
    *vector_push(values) = value;
    size_t taken = takes_next ? 2 : 1;
    if (!option->value || !strchr(option->value, ' '))
        return taken;
    if (!words[taken])
        fail("--%s needs two values: %s", option->name, option->value);
    *vector_push(values) = words[taken];
    return taken + 1;
}

bool parse_arguments(struct arguments *arguments, char **words)
{
    size_t count = 0;
    while (arguments->command->options[count].name)
        count++;
    arguments->values = allocate(count, sizeof *arguments->values);
    for (bool only_operands = false; *words;) {
        if (only_operands || words[0][0] != '-' || words[0][1] == '\0') {
            *vector_push(&arguments->operands) = *words++;
            only_operands |= arguments->command->takes_command;
        } else if (strcmp(*words, "--") == 0) {
            only_operands = true;
            words++;
        } else if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0) {
            print_help(arguments->command);
            return false;
        } else {
            words += take_option(arguments, words);
        }
    }
    vector_push(&arguments->operands);
    arguments->operands.count--;
    return true;
}

const option_list *option_values(const struct arguments *arguments, const char *name)
{
    size_t i = 0;
    while (strcmp(arguments->command->options[i].name, name) != 0)
        i++;
    return &arguments->values[i];
}

const char *option_value(const struct arguments *arguments, const char *name)
{
    const option_list *values = option_values(arguments, name);
    return values->count ? values->items[values->count - 1] : NULL;
}

option_list option_items(const struct arguments *arguments, const char *name)
{
    option_list items = {0};
    vector_each (value, option_values(arguments, name)) {
        for (char *rest = format("%s", *value); rest;)
            *vector_push(&items) = strsep(&rest, ",");
    }
    return items;
}

void refuse_options(const struct arguments *arguments, const char *const *names, const char *what)
{
    for (; *names; names++) {
        if (option_value(arguments, *names))
            fail("--%s does not apply to %s", *names, what);
    }
}

const char *single_operand(const struct arguments *arguments, const char *usual)
{
    if (arguments->operands.count > 1)
        fail("unexpected '%s'; usage: sonde %s %s", arguments->operands.items[1],
             arguments->command->name, arguments->command->usage);
    return arguments->operands.count ? arguments->operands.items[0] : usual;
}
