/* Finds the command, runs it as a job, and prints its error. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include <sonde/base.h>

#include "tool/base/document.h"
#include "tool/cli/commands.h"
#include "tool/collect/keeper.h"

struct invocation {
    char **words;
    struct arguments arguments;
    int status;
};

static void print_usage(FILE *out)
{
    fputs("usage: sonde COMMAND [OPTIONS]\n\nSonde says where the time of a model's inference "
          "goes, and where its numbers go wrong.\n\n",
          out);
    for (size_t i = 0; commands[i]; i++)
        fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->about);
    fputs("\nexamples:\n"
          "  sonde record -- llama-completion -m model.gguf -p \"Once upon a time\" -n 64 -no-cnv\n"
          "  sonde report trace.sonde\n"
          "\n'sonde COMMAND --help' explains a command, and 'sonde --version' prints the version.\n"
          "The manual begins at docs/README.md, in Sonde's source or in share/doc/sonde.\n",
          out);
}

static const struct command *command_named(const char *name)
{
    VECTOR(const char *) names = {0};
    for (size_t i = 0; commands[i]; i++)
        *vector_push(&names) = commands[i]->name;
    vector_push(&names);
    const char *option =
        name[0] == '-' ? closest_choice(name, (const char *[]){"--help", "--version", NULL}) : NULL;
    if (option)
        fail("unknown option '%s'; did you mean '%s'?", name, option);
    return commands[choose("command", name, names.items)];
}

static void dispatch(void *context)
{
    struct invocation *invocation = context;
    char **words = invocation->words;
    bool wants_help = words[0] && (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
                                   strcmp(words[0], "help") == 0);
    if (!words[0]) {
        print_usage(stderr);
        invocation->status = STATUS_BAD_INPUT;
    } else if (wants_help && !words[1]) {
        print_usage(stdout);
    } else if (strcmp(words[0], "--version") == 0) {
        puts("sonde " SONDE_VERSION);
    } else {
        struct arguments *arguments = &invocation->arguments;
        arguments->command = command_named(words[wants_help]);
        if (parse_arguments(arguments, wants_help ? (char *[]){"--help", NULL} : words + 1))
            invocation->status = arguments->command->run(arguments);
    }
    if (fflush(stdout) != 0)
        fail("cannot write the output: %s", strerror(errno));
}

/* A file must not get the number of a stream that is closed, or messages would be written into it.
 * What takes the place cannot be read or written, and a program that is started finds it closed. */
static void reserve_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
    }
}

int main(int argc, char **argv)
{
    struct invocation invocation = {
        argv + (argc > 0), {.failure_status = STATUS_BAD_INPUT}, STATUS_FINE};
    reserve_closed_streams();
    documents_use_jobs();
    struct failure failure;
    if (keeper_is_reducer(argc, argv) ? keeper_reduce(argv, &failure)
                                      : job_run(dispatch, &invocation, &failure))
        return invocation.status;
    complain(failure.message);
    return invocation.arguments.failure_status;
}
