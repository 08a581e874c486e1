/* Takes a llama.cpp command apart, and puts it together again. */
#include "tool/driver/llama_command.h"

#include "core/quantity.h"
#include "tool/base/files.h"
#include "tool/base/units.h"
#include "tool/dialect/llama_settings.h"
#include "tool/doctor/program.h"
#include "tool/driver/spawn.h"

enum {
    LONGEST_HELP = 1 << 20
};

/* A GPU's driver may take long to start. */
static const uint64_t HELP_TIMEOUT_NS = 60000000000;

static bool is_assignment(const char *word)
{
    size_t name = strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
    return name > 0 && word[name] == '=';
}

static bool names_variable(const char *entry, const char *name)
{
    size_t size = strcspn(name, "=");
    return strncmp(entry, name, size) == 0 && (entry[size] == '=' || !entry[size]);
}

environment llama_command_environment(const struct llama_command *command)
{
    environment all = environment_inherit();
    vector_each (entry, &command->variables) {
        environment kept = {0};
        for (char **old = all.items; *old; old++) {
            if (!names_variable(*old, *entry))
                *vector_push(&kept) = *old;
        }
        if (strchr(*entry, '='))
            *vector_push(&kept) = (char *)*entry;
        vector_push(&kept);
        release(all.items);
        all = kept;
    }
    return all;
}

const char *llama_command_ask(const struct llama_command *command, const char *option)
{
    const char *scratch = folder_for_scratch();
    struct spawn spawn = {.out = format("%s/out", scratch),
                          .err = format("%s/err", scratch),
                          .timeout_ns = HELP_TIMEOUT_NS,
                          .environment = llama_command_environment(command).items};
    words_extend(&spawn.words, command->program.items);
    words_add(&spawn.words, option);
    struct ending ending = spawn_run(&spawn);
    if (ending.start_error)
        fail("%s%s", ending_in_words(&spawn, ending),
             strchr(spawn.words.items[0], ' ') ? "\nGive the command without quotes around it."
                                               : "");
    return file_read(spawn.out, LONGEST_HELP).bytes;
}

/* Returns the first word after the variables. Sonde sets them itself, since an LD_PRELOAD there
 * would otherwise replace its own. */
static const char *const *take_variables(struct llama_command *command, const char *const *at)
{
    const char *const *first = at;
    bool has_env = strcmp(basename(*at), "env") == 0;
    for (at += has_env; *at; at++) {
        if (has_env && strcmp(*at, "-u") == 0 && at[1])
            at++;
        else if (!is_assignment(*at))
            break;
        words_add(&command->variables, *at);
    }
    if (*at && **at != '-')
        return at;
    command->variables = (words){0};
    return first;
}

/* The first word that is a program with llama.cpp in it. Else a script may pass its options on. */
static const char *const *program_among(const char *const *first)
{
    const char *const *script = NULL;
    for (const char *const *at = first; *at; at++) {
        struct program program = program_find(*at);
        program_look_inside(&program);
        if (program.llama)
            return at;
        script = !script && program.interpreter ? at : script;
    }
    return script ? script : first;
}

struct llama_command llama_command_of(const words *given)
{
    struct llama_command command = {0};
    const char *const *at = take_variables(&command, given->items);
    const char *const *program = program_among(at);
    for (; *at; at++)
        words_add(at <= program ? &command.program : &command.arguments, *at);
    llama_options *options = NEW(llama_options);
    *options = llama_options_in(llama_command_ask(&command, "--help"));
    command.options = options;
    if (!llama_command_has(&command, LLAMA_MICRO_BATCH) && !spawn_interruption())
        fail("`%s --help` does not list llama.cpp's options\nGive the program itself, such as "
             "llama-server or llama-completion, or a script that passes its arguments on to it.",
             shell_quoted(*program));
    return command;
}

/* How many words the argument takes up. A value may look like an option. */
static size_t size_of_argument(const struct llama_command *command, const char *const *at)
{
    const struct llama_option *option = llama_option_named(command->options, *at);
    return option && option->value && at[1] && !strchr(*at, '=') ? 2 : 1;
}

static const char *variable_value(const struct llama_command *command, const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    vector_each (entry, &command->variables) {
        if (name && names_variable(*entry, name))
            value = strchr(*entry, '=') ? strchr(*entry, '=') + 1 : NULL;
    }
    return value;
}

const char *llama_command_value(const struct llama_command *command, const char *option)
{
    const struct llama_option *wanted = llama_option_named(command->options, option);
    const char *value = wanted ? variable_value(command, wanted->variable) : NULL;
    for (const char *const *at = command->arguments.items; wanted && at && *at;) {
        size_t size = size_of_argument(command, at);
        if (llama_option_named(command->options, *at) == wanted)
            value = size == 2 ? at[1] : strchr(*at, '=') ? strchr(*at, '=') + 1 : "";
        at += size;
    }
    return value;
}

static const char *value_in_effect(const struct llama_command *command, const char *option)
{
    const struct llama_option *known = llama_option_named(command->options, option);
    return llama_command_value(command, option) ?: known ? known->usual : NULL;
}

int64_t llama_command_number(const struct llama_command *command, const char *option)
{
    const char *value = value_in_effect(command, option);
    return value ? take_number(&value) : -1;
}

/* Puts `instead` in the place of the option's first use, or at the end, and drops its other uses.
 * Returns how the command spelled it, or NULL. */
static const char *replace(struct llama_command *command, const struct llama_option *option,
                           const char *const *instead)
{
    words list = {0};
    const char *spelled = NULL;
    for (const char *const *at = command->arguments.items; at && *at;) {
        size_t size = size_of_argument(command, at);
        if (llama_option_named(command->options, *at) != option) {
            words_add(&list, at[0], size == 2 ? at[1] : NULL);
        } else if (!spelled) {
            spelled = *at;
            words_extend(&list, instead);
        }
        at += size;
    }
    words_extend(&list, spelled ? (const char *[]){NULL} : instead);
    command->arguments = list;
    return spelled;
}

static void set_variable(struct llama_command *command, const char *entry)
{
    words list = {0};
    vector_each (old, &command->variables) {
        if (!names_variable(*old, entry))
            words_add(&list, *old);
    }
    if (strchr(entry, '=') || getenv(entry))
        words_add(&list, entry);
    command->variables = list;
}

static void take_out(struct llama_command *command, const char *name, words *done)
{
    const struct llama_option *option = llama_option_named(command->options, name);
    if (!option)
        return;
    const char *spelled = replace(command, option, (const char *[]){NULL});
    if (variable_value(command, option->variable)) {
        set_variable(command, option->variable);
        spelled = spelled ? spelled : option->variable;
    }
    if (spelled)
        words_add(done,
                  done->count > 1 && strcmp(done->items[done->count - 2], "without") == 0
                      ? "and"
                      : "without",
                  spelled);
}

static bool may_be(const struct llama_option *option, const char *value)
{
    bool is_listed = !strchr(option->value, '|');
    for (char *rest = format("%s", option->value); rest && !is_listed;)
        is_listed = strcmp(strsep(&rest, "[<|>]"), value) == 0 && *value;
    return is_listed;
}

static void set_value(struct llama_command *command, const struct llama_option *option,
                      const char *value, words *done)
{
    const char *name = option->spellings.items[0];
    const char *now = value_in_effect(command, name);
    bool only_raises = value[0] == '>';
    value += only_raises;
    int64_t number = llama_command_number(command, name);
    if ((now && strcmp(now, value) == 0) ||
        (only_raises && (number < 0 || number >= strtoll(value, NULL, 10))))
        return;
    replace(command, option, (const char *[]){name, value, NULL});
    words_add(done, name, value);
}

const char *llama_command_change(struct llama_command *command, const words *change, words *done)
{
    done = done ? done : NEW(words);
    for (const char *const *at = change->items; at && *at; at++) {
        const struct llama_option *option = llama_option_named(command->options, *at);
        if (**at == '!') {
            take_out(command, *at + 1, done);
        } else if (is_assignment(*at)) {
            set_variable(command, *at);
            words_add(done, *at);
        } else if (!option) {
            return format("has no option '%s'", *at);
        } else if (option->value) {
            const char *name = *at;
            const char *value = strchr(name, '=') ? strchr(name, '=') + 1 : *++at;
            if (!value || !may_be(option, value))
                return format("takes %s after %s", option->value, name);
            set_value(command, option, value, done);
        } else if (!text_equal(text_of(replace(command, option, (const char *[]){*at, NULL})),
                               text_of(*at))) {
            words_add(done, *at);
        }
    }
    return NULL;
}

words llama_command_words(const struct llama_command *command)
{
    words list = {0};
    if (command->variables.count > 0)
        words_add(&list, "env");
    vector_each (entry, &command->variables) {
        if (!strchr(*entry, '='))
            words_add(&list, "-u", *entry);
    }
    vector_each (entry, &command->variables) {
        if (strchr(*entry, '='))
            words_add(&list, *entry);
    }
    words_extend(&list, command->program.items);
    vector_each (word, &command->arguments)
        words_add(&list, *word);
    return list;
}
