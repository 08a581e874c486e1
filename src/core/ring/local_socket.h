/* Bytes and open files through a local socket. Nothing here raises SIGPIPE. */
#ifndef CORE_RING_LOCAL_SOCKET_H
#define CORE_RING_LOCAL_SOCKET_H

#include <sys/socket.h>

#include "core/common.h"

/* All of it, or false. */
bool socket_send(int socket, const void *bytes, size_t size);
bool socket_receive(int socket, void *bytes, size_t size);

/* One message, with `file` unless that is -1. Returns 0 or an errno. */
int socket_send_file(int socket, struct msghdr message, int file, int flags);

struct delivery {
    int file;       /* -1 if none came */
    bool lost_file; /* there was no descriptor free for it */
    pid_t sender;   /* 0 unless the socket has SO_PASSCRED */
};

/* One message. Returns as recv() does. */
ssize_t socket_receive_file(int socket, void *bytes, size_t size, struct delivery *delivery);

/* Of each later call that waits. 0 is for ever. */
void socket_set_timeout(int socket, time_t seconds);

#endif
