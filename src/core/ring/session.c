/* How a process finds `sonde record`, and what it says to it. */
#include "core/ring/session.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/ring/local_socket.h"

enum {
    NUMBERS = sizeof(struct session) / sizeof(uint64_t)
};

/* The socket's queue is short. A stopped recorder delays a new process by this much at most. */
static const time_t HANDOVER_SECONDS = 5;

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

socklen_t session_address(const struct session *session, const char *service,
                          struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          "sonde-%" PRIx64 "%s", session->address, service);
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
        .msg_namelen = session_address(session, "", &address),
        .msg_iov = &body,
        .msg_iovlen = 1,
    };
    if (!only_wake)
        socket_set_timeout(sender, HANDOVER_SECONDS);
    int error = socket_send_file(sender, message, ring_file, only_wake ? MSG_DONTWAIT : 0);
    close(sender);
    return only_wake && error == EAGAIN ? 0 : error;
}

/* Returns the socket if it is good, and else closes it and keeps errno. */
static int kept_if(bool is_good, int socket)
{
    int error = errno;
    if (!is_good && socket >= 0)
        close(socket);
    errno = error;
    return is_good ? socket : -1;
}

int session_listen(const struct session *session, const char *service)
{
    struct sockaddr_un address;
    socklen_t size = session_address(session, service, &address);
    int listening = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return kept_if(listening >= 0 && bind(listening, (struct sockaddr *)&address, size) == 0 &&
                       listen(listening, SOMAXCONN) == 0,
                   listening);
}

int session_connect(const struct session *session, const char *service, time_t patience)
{
    struct sockaddr_un address;
    socklen_t size = session_address(session, service, &address);
    int socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (socket_ < 0)
        return -1;
    socket_set_timeout(socket_, patience);
    /* Anyone can take the socket's name once the recorder is gone. */
    struct ucred peer = {.uid = (uid_t)-1};
    return kept_if(
        connect(socket_, (struct sockaddr *)&address, size) == 0 &&
            getsockopt(socket_, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
            (peer.uid == 0 || peer.uid == geteuid()) &&
            socket_send(socket_, &session->secret, sizeof session->secret),
        socket_);
}

int session_accept(const struct session *session, int listening)
{
    for (;;) {
        int socket = accept4(listening, NULL, NULL, SOCK_CLOEXEC);
        if (socket < 0 && errno != EINTR && errno != ECONNABORTED)
            return -1;
        if (socket < 0)
            continue;
        uint64_t secret = 0;
        socket_set_timeout(socket, HANDOVER_SECONDS);
        if (socket_receive(socket, &secret, sizeof secret) && secret == session->secret)
            return socket;
        close(socket);
    }
}
