/* Starts a relay for each of the program's two streams, or one where both go to the same place. */
#include "tool/collect/log_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tool/dialect/ollama_log.h"

enum {
    LONGEST_LINE = 8 << 10, /* the rest of one is passed on unread */
    LAST_LINES_MS = 2000,

    /* A relay's descriptors. */
    SOURCE = 0,
    DESTINATION = 1,
    RECORDER = 2
};

struct message {
    uint64_t time_ns; /* on CLOCK_MONOTONIC */
    bool follows_loss;
    struct log_entry entry;
};

struct relay {
    struct ollama_log log;
    struct message message;
    size_t size;
    char line[LONGEST_LINE];
};

static void end_line(struct relay *relay)
{
    struct message *message = &relay->message;
    relay->line[relay->size] = '\0';
    relay->size = 0;
    if (!ollama_log_read(&relay->log, relay->line, message->time_ns, &message->entry))
        return;
    size_t size = message->entry.kind == EVENT_LOGGED_LOAD ? sizeof *message
                                                           : offsetof(struct message, entry.path);
    message->follows_loss = send(RECORDER, message, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0;
}

/* Returns false once nobody reads there. Other errors lose the bytes, as they would without it. */
static bool pass_on(const char *bytes, size_t size)
{
    for (ssize_t done = 0; size > 0; bytes += MAX(done, 0), size -= (size_t)MAX(done, 0)) {
        done = write(DESTINATION, bytes, size);
        if (done < 0 && errno == EAGAIN)
            poll(&(struct pollfd){DESTINATION, POLLOUT, 0}, 1, -1);
        else if (done < 0 && errno != EINTR)
            return errno != EPIPE;
    }
    return true;
}

static _Noreturn void be_relay(int source, int destination, int recorder)
{
    static struct relay relay;
    static char bytes[64 << 10];
    prctl(PR_SET_NAME, "log-relay");
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    int own[] = {[SOURCE] = source, [DESTINATION] = destination, [RECORDER] = recorder};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        own[i] = fcntl(own[i], F_DUPFD, (int)COUNT_OF(own));
    for (size_t i = 0; i < COUNT_OF(own); i++)
        dup2(own[i], (int)i);
    closefrom(COUNT_OF(own));
    for (ssize_t size = 0; (size = read(SOURCE, bytes, sizeof bytes)) > 0;) {
        relay.message.time_ns = clock_ns(CLOCK_MONOTONIC);
        for (const char *at = bytes; at < bytes + size; at++) {
            if (*at == '\n')
                end_line(&relay);
            else if (relay.size + 1 < sizeof relay.line)
                relay.line[relay.size++] = *at;
        }
        if (!pass_on(bytes, (size_t)size))
            break;
    }
    _exit(0);
}

/* A program that writes to a terminal must still find one, or it would leave its colours out. */
static bool open_channel(int stream, int ends[2])
{
    struct termios raw;
    if (tcgetattr(stream, &raw) != 0)
        return pipe2(ends, O_CLOEXEC) == 0;
    cfmakeraw(&raw);
    return openpty(&ends[0], &ends[1], NULL, &raw, NULL) == 0 &&
           fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
}

/* Returns what the program is to write to, or 0. The relay is a grandchild, as the witness is. */
static int start_relay(int stream, int recorder)
{
    int ends[2];
    if (!open_channel(stream, ends))
        return 0;
    pid_t middle = fork();
    if (middle == 0) {
        pid_t relay = fork();
        if (relay == 0)
            be_relay(ends[0], stream, recorder);
        _exit(relay < 0);
    }
    close(ends[0]);
    int status = 1;
    if (middle > 0 && waitpid(middle, &status, 0) == middle && status == 0)
        return ends[1];
    close(ends[1]);
    return 0;
}

struct log_relay log_relay_start(struct child *child)
{
    struct stat output;
    struct stat errors;
    int ends[2];
    if (fstat(STDOUT_FILENO, &output) != 0 || fstat(STDERR_FILENO, &errors) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct log_relay){-1};
    /* One relay keeps the order of their lines. */
    bool are_same = output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
    child->errors = start_relay(STDERR_FILENO, ends[1]);
    child->output = are_same ? child->errors : start_relay(STDOUT_FILENO, ends[1]);
    close(ends[1]);
    return (struct log_relay){ends[0]};
}

static void record_message(struct trace_file *file, const struct message *message)
{
    const struct log_entry *entry = &message->entry;
    uint64_t ticks = clock_elapsed(&file->clock);
    uint64_t age_ns = clock_ns(CLOCK_MONOTONIC) - message->time_ns;
    union event_fields fields;
    if (entry->kind == EVENT_LOGGED_ANSWER)
        fields.logged_answer = (struct logged_answer_event){age_ns, entry->duration_ns};
    else if (entry->kind == EVENT_LOGGED_CUT)
        fields.logged_cut = (struct logged_cut_event){age_ns, entry->sent, entry->kept};
    else
        fields.logged_load = (struct logged_load_event){
            age_ns,       entry->duration_ns, text_of(entry->path), text_of(entry->settings),
            entry->slots, entry->slot_size};
    writer_note(file->writer, 0, ticks, entry->kind, &fields);
    if (message->follows_loss)
        writer_note(file->writer, 0, ticks, EVENT_NOTICE,
                    &(struct notice_event){
                        text_of("unread-log"), true,
                        text_of("The recorder fell behind Ollama's log, so some arrivals, reloads "
                                "or cut prompts are missing."),
                        text_of("The log itself is whole.")});
}

void log_relay_serve(struct log_relay *relay, struct trace_file *file)
{
    struct message message;
    ssize_t size = -1;
    while (relay->entries >= 0 &&
           (size = recv(relay->entries, &message, sizeof message, MSG_DONTWAIT)) > 0)
        record_message(file, &message);
    if (size == 0) {
        close(relay->entries);
        relay->entries = -1;
    }
}

void log_relay_finish(struct log_relay *relay, struct trace_file *file)
{
    uint64_t deadline_ms = clock_ns(CLOCK_MONOTONIC) / 1000000 + LAST_LINES_MS;
    for (uint64_t now_ms = 0;
         relay->entries >= 0 && (now_ms = clock_ns(CLOCK_MONOTONIC) / 1000000) < deadline_ms;) {
        poll(&(struct pollfd){relay->entries, POLLIN, 0}, 1, (int)(deadline_ms - now_ms));
        log_relay_serve(relay, file);
    }
    if (relay->entries >= 0)
        close(relay->entries);
}
