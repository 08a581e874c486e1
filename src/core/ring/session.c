/* How a process finds `sonde record`, and what it says to it. */
#include "core/ring/session.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    NUMBERS = sizeof(struct session) / sizeof(uint64_t)
};

/* The socket's queue is short. A stopped recorder delays a new process by this much at most. */
static const struct timeval HANDOVER_TIMEOUT = {.tv_sec = 5};

void session_print(const struct session *session, char text[SESSION_TEXT_SIZE])
{
    uint64_t numbers[NUMBERS];
    memcpy(numbers, session, sizeof numbers);
    size_t size = 0;
    for (int i = 0; i < NUMBERS; i++)
        size += (size_t)snprintf(text + size, SESSION_TEXT_SIZE - size, "%" PRIx64 ".", numbers[i]);
}

bool session_parse(struct session *session, const char *text)
{
    uint64_t numbers[NUMBERS];
    for (int i = 0; i < NUMBERS; i++) {
        char *end = NULL;
        numbers[i] = strtoull(text, &end, 16);
        if (end == text || *end != '.')
            return false;
        text = end + 1;
    }
    memcpy(session, numbers, sizeof numbers);
    return true;
}

socklen_t session_address(const struct session *session, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "sonde-%" PRIx64,
                          session->address);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int session_send(const struct session *session, int ring_file)
{
    bool only_wake = ring_file < 0;
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0)
        return errno;

    struct sockaddr_un address;
    uint64_t secret = session->secret;
    struct iovec body = {&secret, sizeof secret};
    struct msghdr message = {
        .msg_name = &address,
        .msg_namelen = session_address(session, &address),
        .msg_iov = &body,
        .msg_iovlen = 1,
    };
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    if (!only_wake) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        *rights = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &ring_file, sizeof ring_file);
        setsockopt(sender, SOL_SOCKET, SO_SNDTIMEO, &HANDOVER_TIMEOUT, sizeof HANDOVER_TIMEOUT);
    }
    ssize_t sent = 0;
    do
        sent = sendmsg(sender, &message, MSG_NOSIGNAL | (only_wake ? MSG_DONTWAIT : 0));
    while (sent < 0 && errno == EINTR);
    int error = sent >= 0 || (only_wake && errno == EAGAIN) ? 0 : errno;
    close(sender);
    return error;
}
