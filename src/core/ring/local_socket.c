/* Bytes and open files through a local socket. */
#include "core/ring/local_socket.h"

#include <errno.h>

bool socket_send(int socket, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(sent, 0);
    }
    return true;
}

bool socket_receive(int socket, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(socket, (char *)bytes + done, size - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += (size_t)MAX(got, 0);
    }
    return true;
}

int socket_send_file(int socket, struct msghdr message, int file, int flags)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof file)] = {0};
    if (file >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        *rights = (struct cmsghdr){CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &file, sizeof file);
    }
    while (sendmsg(socket, &message, MSG_NOSIGNAL | flags) < 0) {
        if (errno != EINTR)
            return errno;
    }
    return 0;
}

ssize_t socket_receive_file(int socket, void *bytes, size_t size, struct delivery *delivery)
{
    struct iovec body = {bytes, size};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_LEN(sizeof(int))];
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    *delivery = (struct delivery){.file = -1};
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (got < 0)
        return got;
    struct ucred sender = {0};
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
        else if (part->cmsg_type == SCM_RIGHTS && part->cmsg_len == CMSG_LEN(sizeof(int)))
            memcpy(&delivery->file, CMSG_DATA(part), sizeof(int));
    }
    delivery->lost_file = delivery->file < 0 && message.msg_flags & MSG_CTRUNC;
    delivery->sender = sender.pid;
    return got;
}

void socket_set_timeout(int socket, time_t seconds)
{
    struct timeval timeout = {.tv_sec = seconds};
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}
