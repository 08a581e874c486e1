/* What a server receives and sends, as the probe's hooks see it. There is no socket, and no
 * recorder.
 *
 * The input is messages that a NUL ends. The first byte of each says what the server does with it.
 *
 * Parser: target/probes/llama/clients.c */
#include <errno.h>
#include <sys/socket.h>

#include "fuzz.h"
#include "target/probes/interpose/real_dlsym.h"
#include "target/probes/libc/libc_hook.h"
#include "target/recorder/recorder.h"

enum {
    NO_SOCKET = -1
};

int sonde_active = 1;
THREAD_LOCAL unsigned recorder_own_work;

bool recorder_is_live(void)
{
    return true;
}

/* clang-format off */
void recorder_emit(enum event_kind kind, uint32_t id, const void *fields) {}
void recorder_follow_others(void) {}
void recorder_client_waits(uint64_t waited_ns) {}
void recorder_client_sends(void) {}
void recorder_client_is_done(void) {}
/* clang-format on */

void *real_dlsym(void *handle, const char *name)
{
    return &sonde_active;
}

/* Moving no bytes stands for a client that has gone. */
static ssize_t transfer(int socket, void *bytes, size_t size, int flags)
{
    errno = EPIPE;
    return size ? (ssize_t)size : -1;
}

static int shut(int socket, int how)
{
    return 0;
}

void *libc_find(struct libc_hook *hook)
{
    return strcmp(hook->name, "shutdown") == 0 ? (void *)shut : (void *)transfer;
}

void fuzz(struct text input)
{
    while (input.size > 0) {
        bool is_received = input.bytes[0] & 1;
        size_t size = strnlen(input.bytes + 1, input.size - 1);
        char *message = memcpy(allocate(size, 1), input.bytes + 1, size);
        if (is_received)
            recv(NO_SOCKET, message, size, 0);
        else
            send(NO_SOCKET, message, size, 0);
        input = text_after(input, MIN(size + 2, input.size));
    }
    shutdown(NO_SOCKET, SHUT_RDWR);
}
