/* Reads /proc/PID/fd and /proc/PID/net. */
#include "tool/collect/open_files.h"

#include <dirent.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_PORTS = 16,
    TEXT_SIZE = 512
};

static const char *const device_paths[] = {"/dev/nvidia", "/dev/kfd",    "/dev/dri/", "/dev/accel",
                                           "/dev/dxg",    "/dev/mali",   "/dev/kgsl", "/dev/nvgpu",
                                           "/dev/nvhost", "/dev/davinci"};

static bool has_open(pid_t pid, const char *const *beginnings, size_t count)
{
    char text[TEXT_SIZE];
    snprintf(text, sizeof text, "/proc/%d/fd", pid);
    DIR *folder = opendir(text);
    bool is_open = false;
    for (const struct dirent *entry = NULL; folder && !is_open && (entry = readdir(folder));) {
        ssize_t size = readlinkat(dirfd(folder), entry->d_name, text, sizeof text - 1);
        text[MAX(size, 0)] = '\0';
        for (size_t i = 0; i < count; i++)
            is_open |= starts_with(text, beginnings[i]);
    }
    if (folder)
        closedir(folder);
    return is_open;
}

bool has_device_open(pid_t pid)
{
    return has_open(pid, device_paths, COUNT_OF(device_paths));
}

/* A line of /proc/PID/net/tcp. */
struct socket_line {
    char local[48]; /* ADDRESS:PORT, in hexadecimal */
    unsigned long state;
    unsigned long unread;
    char link[40]; /* as /proc/PID/fd shows it */
};

static bool next_socket(FILE *table, struct socket_line *socket)
{
    char line[TEXT_SIZE];
    char state[4];
    char unread[12];
    char inode[24];
    while (fgets(line, sizeof line, table)) {
        if (sscanf(line, "%*s %47s %*s %3s %*[0-9A-F]:%11s %*s %*s %*s %*s %23s", socket->local,
                   state, unread, inode) != 4 ||
            !strchr(socket->local, ':'))
            continue;
        socket->state = strtoul(state, NULL, 16);
        socket->unread = strtoul(unread, NULL, 16);
        snprintf(socket->link, sizeof socket->link, "socket:[%s]", inode);
        return true;
    }
    return false;
}

/* An address of zeros stands for all. */
static bool listens_for(const char *listener, const char *local)
{
    const char *port = strchr(listener, ':');
    bool takes_all = listener + strspn(listener, "0") == port;
    return takes_all ? strcmp(port, strchr(local, ':')) == 0 : strcmp(listener, local) == 0;
}

/* The kernel lists the sockets that listen first. */
static uint64_t count_in(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/net/%s", pid, name);
    FILE *table = fopen(path, "re");
    struct socket_line listeners[MOST_PORTS];
    size_t ports = 0;
    uint64_t unread = 0;
    for (struct socket_line socket; table && next_socket(table, &socket);) {
        if (socket.state == TCP_LISTEN && ports < MOST_PORTS &&
            has_open(pid, &(const char *){socket.link}, 1))
            listeners[ports++] = socket;
        for (size_t i = 0; socket.state == TCP_ESTABLISHED && socket.unread > 0 && i < ports; i++) {
            if (listens_for(listeners[i].local, socket.local)) {
                unread++;
                break;
            }
        }
    }
    if (table)
        fclose(table);
    return unread;
}

uint64_t count_unread_clients(pid_t pid)
{
    return count_in(pid, "tcp") + count_in(pid, "tcp6");
}
