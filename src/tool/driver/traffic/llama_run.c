/* Starts a llama.cpp command under `sonde record`. */
#include "tool/driver/traffic/llama_run.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/ring/session.h"
#include "tool/base/curl.h"
#include "tool/base/files.h"
#include "tool/collect/follow.h"
#include "tool/dialect/llama_settings.h"
#include "tool/dialect/remedies.h"
#include "tool/driver/traffic/clients.h"

enum {
    LOG_READ = 1 << 14,
    LONGEST_ERROR = 300
};

/* Every run must read the same, and a pipe gives it to the first alone. */
static void refuse_pipes(const struct llama_command *command)
{
    vector_each (word, &command->arguments) {
        struct stat about;
        if (strcmp(*word, "/dev/stdin") == 0 ||
            (stat(*word, &about) == 0 && S_ISFIFO(about.st_mode)))
            fail("%s can be read only once, but the command is run many times\nSave the input in a "
                 "file, and name that.",
                 *word);
    }
}

void llama_run_check(const struct llama_command *command, const struct traffic *traffic)
{
    const char *name = basename(command->program.items[command->program.count - 1]);
    refuse_pipes(command);
    bool is_server = llama_command_has(command, LLAMA_PORT);
    if (traffic && !is_server)
        fail("--traffic is sent to llama-server, and %s is no server", name);
    if (is_server && !traffic)
        fail("a server is only as fast as it is for some load, so %s needs --traffic\nRun `sonde "
             "record -- %s …` while your clients use it, and pass --traffic trace.sonde.",
             name, name);
    bool has_input = !llama_command_has(command, LLAMA_ONE_TURN);
    for (const char *const *option = llama_input_options; *option; option++)
        has_input |= llama_command_value(command, *option) != NULL;
    if (!has_input)
        fail("%s would wait for you to type\nGive it a typical prompt, with -p or -f.", name);
    if (traffic)
        curl_load("--traffic");
    if (traffic && !curl.multi_poll)
        fail("--traffic takes libcurl 7.66 or later");
}

static int free_port(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, size) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0)
        fail("cannot find a free port on 127.0.0.1: %s", strerror(errno));
    close(listener);
    return ntohs(address.sin_port);
}

static void change(struct llama_command *command, const char *line)
{
    words list = {0};
    words_split(line, &list);
    const char *problem = llama_command_change(command, &list, NULL);
    if (problem)
        fail("the program %s", problem);
}

/* Only Sonde knows its key, so the machine's other users get nothing from it. */
static void make_private(struct llama_command *command, struct clients *clients)
{
    uint64_t secret[2];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        fail("cannot make a key for the server: %s", strerror(errno));
    clients->key = format("%016" PRIx64 "%016" PRIx64, secret[0], secret[1]);
    clients->port = free_port();
    change(command, with_number(LLAMA_OWN_SERVER, (uint64_t)clients->port));
    const struct llama_option *key = llama_option_named(command->options, LLAMA_API_KEY);
    if (key && key->variable)
        change(command, format("%s=%s", key->variable, clients->key));
}

static const char *failure_in_words(const struct spawn *spawn, struct ending ending)
{
    const char *last = ending_in_words(spawn, ending);
    const char *first = llama_first_error(file_tail(spawn->err, LOG_READ).bytes);
    return ending.timed_out || !first || strstr(last, first)
               ? last
               : format("%s. Its first error was: %.*s", last, LONGEST_ERROR, first);
}

void llama_run(struct llama_run *run)
{
    struct llama_command command = *run->command;
    struct clients clients = {run->traffic};
    change(&command, LLAMA_OWN_RUN);
    if (run->traffic)
        make_private(&command, &clients);
    else if (llama_command_has(&command, LLAMA_ONE_TURN))
        change(&command, LLAMA_ONE_TURN);

    environment variables = llama_command_environment(&command);
    if (run->answers.size > 0)
        environment_set(&variables, FOLLOW_VARIABLE,
                        follow_save(format("%s.follow", run->trace), run->answers));
    struct spawn spawn = {words_for_recording(run->trace, run->flags),
                          .err = format("%s.stderr", run->trace),
                          .timeout_ns = run->timeout_ns,
                          .environment = variables.items,
                          .is_recorder = true,
                          .attend = run->traffic ? clients_attend : NULL,
                          .context = &clients};
    words_extend(&spawn.words, command.program.items);
    vector_each (word, &command.arguments)
        words_add(&spawn.words, *word);
    run->ending = spawn_run(&spawn);
    run->metrics = run->traffic ? clients.metrics : json_object();

    /* A server that dies first drops its connections. */
    bool has_died = run->ending.status != 0 && !run->ending.was_stopped;
    if (clients.problem && !has_died)
        run->problem = clients.problem;
    else if (run->traffic ? !clients.metrics : !ending_is_good(run->ending))
        run->problem = failure_in_words(&spawn, run->ending);
}
