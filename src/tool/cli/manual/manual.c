/* Writes the manual pages and the shells' completions from the commands' own tables, at build time.
 *
 *     sonde-manual FOLDER
 */
#include <sonde/base.h>

#include "tool/base/files.h"
#include "tool/base/output.h"
#include "tool/base/units.h"
#include "tool/cli/commands.h"

#define commands_each(command) \
    for (const struct command *const *at_ = commands, *command = NULL; (command = *at_); at_++)

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define options_each(item, command) \
    for (const struct option *item = (command)->options; item->name; item++)

static const char *roff(const char *text)
{
    string_builder out = {0};
    for (const char *at = text; *at; at++) {
        if (at == text || at[-1] == '\n')
            append(&out, text_of("\\&"));
        append(&out, *at == '-'             ? text_of("\\-")
                     : *at == '\''          ? text_of("\\(aq")
                     : *at == '`'           ? text_of("\\(ga")
                     : *at == '\\'          ? text_of("\\e")
                     : starts_with(at, "…") ? text_of("...")
                                            : (struct text){at, 1});
        at += starts_with(at, "…") ? strlen("…") - 1 : 0;
    }
    return built(&out).bytes;
}

static void begin_page(FILE *out, const char *name, const char *about, const char *usage)
{
    fprintf(out,
            ".TH %s 1 \"\" \"Sonde " SONDE_VERSION
            "\"\n.ad l\n.SH NAME\n%s \\- %s\n.SH SYNOPSIS\n%s\n",
            name, name, roff(about), roff(usage));
}

static void write_main_page(FILE *out, const struct command *unused)
{
    begin_page(out, "sonde", "a profiler and numerical debugger for model inference",
               "sonde COMMAND [OPTIONS]");
    fputs(".SH COMMANDS\n", out);
    commands_each (command)
        fprintf(out, ".TP\n.BR sonde\\-%s (1)\n%s.\n", command->name, roff(command->about));
    fputs(
        ".SH EXIT STATUS\nA command exits with 0 if all is fine, 1 if it found an error, 2 for bad "
        "usage or input, and 3 if the runs cannot be compared.\n"
        ".B sonde record\nexits with the status of the program that it ran.\n"
        ".B sonde replay\nexits with 125 if it cannot tell whether the operation is right.\n"
        ".SH SEE ALSO\nThe manual begins at\n.I share/doc/sonde/docs/README.md\n"
        "under the prefix of the installation.\n",
        out);
}

static void write_page(FILE *out, const struct command *command)
{
    begin_page(out, format("sonde-%s", command->name), command->about,
               format("sonde %s %s", command->name, command->usage));
    fprintf(out, ".SH DESCRIPTION\n%s\n", roff(command->details));
    fputs(".SH OPTIONS\n", out);
    options_each (option, command) {
        fprintf(out, ".TP\n\\fB%s\\-\\-%s\\fR \\fI%s\\fR\n%s\n",
                option->letter ? format("\\-%c, ", option->letter) : "", roff(option->name),
                option->value ? option->value : "", roff(option->help));
        named_values values = values_of(option);
        vector_each (value, &values) {
            if (value->about)
                fprintf(out, ".RS\n.TP\n.B %s\n%s\n.RE\n", roff(value->name), roff(value->about));
        }
    }
    fprintf(out, ".SH EXAMPLES\n.nf\n%s.fi\n.SH SEE ALSO\n.BR sonde (1)\n",
            roff(command->examples));
}

/* With spaces between; NULL if any value will do. */
static const char *words_for(const struct option *option)
{
    string_builder words = {0};
    named_values values = values_of(option);
    vector_each (value, &values)
        append_format(&words, "%s%s", words.count ? " " : "", value->name);
    return words.items;
}

static void write_bash(FILE *out, const struct command *unused)
{
    fputs("_sonde() {\n    local word=$2 choices= at\n"
          "    for ((at = 2; at < COMP_CWORD; at++)); do\n"
          "        [[ ${COMP_WORDS[at]} == -- ]] || continue\n"
          "        ((at + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- \"$word\")\n"
          "        return\n    done\n    case ${COMP_WORDS[1]}:$3:$word in\n",
          out);
    string_builder names = {0};
    commands_each (command) {
        string_builder flags = {0};
        options_each (option, command) {
            append_format(&flags, "--%s ", option->name);
            if (words_for(option))
                fprintf(out, "    %s:--%s:*%s) choices='%s' ;;\n", command->name, option->name,
                        option->letter ? format(" | %s:-%c:*", command->name, option->letter) : "",
                        words_for(option));
        }
        fprintf(out, "    %s:*:-*) choices='%s--help' ;;\n", command->name, built(&flags).bytes);
        append_format(&names, "%s ", command->name);
    }
    fprintf(out,
            "    esac\n    ((COMP_CWORD == 1)) && choices='%s--help --version'\n"
            "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n}\n"
            "complete -o default -F _sonde sonde\n",
            built(&names).bytes);
}

static void write_zsh(FILE *out, const struct command *unused)
{
    fputs("#compdef sonde\nif ((CURRENT == 2)); then\n    local -a names=(\n", out);
    commands_each (command)
        fprintf(out, "        %s\n", shell_quoted(format("%s:%s", command->name, command->about)));
    fputs("    )\n    _describe command names\n    return\nfi\nshift words\n((CURRENT--))\ncase "
          "$words[1] in\n",
          out);
    commands_each (command) {
        fprintf(out, "%s) _arguments -S \\\n", command->name);
        options_each (option, command) {
            const char *action = words_for(option) ? format("(%s)", words_for(option)) : "_files";
            const char *rest = format("[%s]%s", option->help,
                                      option->value ? format(":%s:%s", option->value, action) : "");
            fprintf(out, "    %s \\\n", shell_quoted(format("--%s%s", option->name, rest)));
            if (option->letter)
                fprintf(out, "    %s \\\n", shell_quoted(format("-%c%s", option->letter, rest)));
        }
        fprintf(out, "    '%s' ;;\n",
                command->takes_command ? "*::command:_normal" : "*:file:_files");
    }
    fputs("esac\n", out);
}

static void write_fish(FILE *out, const struct command *unused)
{
    commands_each (command) {
        fprintf(out, "complete -c sonde -f -n __fish_use_subcommand -a %s -d %s\n", command->name,
                shell_quoted(command->about));
        options_each (option, command)
            fprintf(out, "complete -c sonde -n '__fish_seen_subcommand_from %s' -l %s%s%s -d %s\n",
                    command->name, option->name,
                    option->letter ? format(" -s %c", option->letter) : "",
                    words_for(option) ? format(" -x -a '%s'", words_for(option))
                    : option->value   ? " -r"
                                      : "",
                    shell_quoted(option->help));
    }
}

static void write_file(const char *folder, const char *name,
                       void (*write)(FILE *, const struct command *), const struct command *command)
{
    folder_make(folder);
    struct output *output = output_open(format("%s/%s", folder, name), NULL);
    write(output->stream, command);
    output_commit(output);
}

static void write_all(void *share)
{
    const char *pages = format("%s/man/man1", (char *)share);
    write_file(pages, "sonde.1", write_main_page, NULL);
    commands_each (command)
        write_file(pages, format("sonde-%s.1", command->name), write_page, command);
    write_file(format("%s/bash-completion/completions", (char *)share), "sonde", write_bash, NULL);
    write_file(format("%s/zsh/vendor-completions", (char *)share), "_sonde", write_zsh, NULL);
    write_file(format("%s/fish/vendor_completions.d", (char *)share), "sonde.fish", write_fish,
               NULL);
}

int main(int argc, char **argv)
{
    struct failure failure = {"usage: sonde-manual FOLDER"};
    if (argc == 2 && job_run(write_all, argv[1], &failure))
        return 0;
    complain(failure.message);
    return STATUS_BAD_INPUT;
}
