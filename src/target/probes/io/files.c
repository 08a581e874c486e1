/* Names the file, pipe or socket behind a descriptor. */
#include "target/probes/io/files.h"

#include <arpa/inet.h>

#include "target/probes/io/python_files.h"
#include "target/probes/libc/fork_safe.h"
#include "target/recorder/io/device.h"
#include "target/recorder/recorder.h"

_Atomic(void *) files_table;
static atomic_int highest;
static atomic_bool is_confined;

/* A child of vfork() or of a bare clone() has its parent's ring, and must keep out of it. Its table
 * is wiped or is the parent's, and it adds nothing there. */
static pid_t recorded_pid;

static void note_pid(void)
{
    recorded_pid = getpid();
}

__attribute__((constructor)) static void watch_forks(void)
{
    note_pid();
    pthread_atfork(NULL, NULL, note_pid);
}

bool files_are_ours(void)
{
    return !is_confined && (!recorded_pid || getpid() == recorded_pid);
}

void files_give_up(void)
{
    is_confined = true;
    files_forget_from(0);
}

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
    struct sockaddr_storage largest; /* so that a local name ends with a NUL */
};

/* By the service's end, since a client's port differs each time. */
static int name_socket(int descriptor, bool was_accepted, char *out, size_t capacity)
{
    union address address = {.largest = {0}};
    socklen_t size = sizeof address;
    if (was_accepted || getpeername(descriptor, &address.any, &size) != 0)
        getsockname(descriptor, &address.any, &size);
    char host[INET6_ADDRSTRLEN];
    const char *local = address.local.sun_path;
    if (address.any.sa_family == AF_INET)
        return snprintf(out, capacity, "socket %s:%u",
                        inet_ntop(AF_INET, &address.v4.sin_addr, host, sizeof host),
                        ntohs(address.v4.sin_port));
    if (address.any.sa_family == AF_INET6)
        return snprintf(out, capacity, "socket [%s]:%u",
                        inet_ntop(AF_INET6, &address.v6.sin6_addr, host, sizeof host),
                        ntohs(address.v6.sin6_port));
    if (address.any.sa_family == AF_UNIX && (local[0] || local[1]))
        return snprintf(out, capacity, "socket %s%s", local[0] ? "" : "@", local + !local[0]);
    return snprintf(out, capacity, "socket");
}

static uint32_t path_of(int descriptor, const struct stat *status, bool was_accepted)
{
    static const char *const pipes[] = {"pipe (stdin)", "pipe (stdout)", "pipe (stderr)", "pipe"};
    char link[32];
    char path[EVENT_MAX_TEXT + 1]; /* a longer one is cut, and the cut counted */
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", descriptor);
    ssize_t size = S_ISSOCK(status->st_mode)
                       ? name_socket(descriptor, was_accepted, path, sizeof path)
                       : readlink(link, path, sizeof path);
    if (size <= 0)
        size = snprintf(path, sizeof path, "descriptor %d", descriptor);
    if (S_ISFIFO(status->st_mode) && path[0] != '/')
        return recorder_name(pipes[MIN((size_t)descriptor, COUNT_OF(pipes) - 1)]);
    struct text name = {path, (size_t)size};
    return is_python_import(name) ? recorder_name("(Python modules)") : recorder_path(name);
}

static void keep(int descriptor, uint32_t file)
{
    if (!files_table)
        fork_safe_map(&files_table, FILES_KEPT * sizeof(uint32_t));
    _Atomic uint32_t *place = files_place(descriptor);
    if (!place)
        return;
    for (int seen = highest; seen < descriptor;)
        atomic_compare_exchange_weak(&highest, &seen, descriptor);
    *place = file;
}

uint32_t files_look_up(int descriptor)
{
    OWN_WORK();
    struct stat status;
    if (descriptor < 0 || !files_are_ours() || fstat(descriptor, &status) != 0)
        return 0;
    _Atomic uint32_t *place = files_place(descriptor);
    uint32_t file = place ? *place & FILE_WAS_ACCEPTED : 0;
    file |= path_of(descriptor, &status, file != 0) |
            (uint32_t)recorder_device_of(descriptor, &status) << FILE_DEVICE_SHIFT |
            (S_ISSOCK(status.st_mode) ? FILE_IS_SOCKET : 0);
    keep(descriptor, file);
    return file;
}

void files_forget_from(unsigned first)
{
    for (unsigned descriptor = first; descriptor <= (unsigned)highest; descriptor++)
        files_forget((int)descriptor);
}

int files_accepted(int descriptor)
{
    if (descriptor >= 0 && SONDE_RECORDING() && !is_confined)
        keep(descriptor, FILE_WAS_ACCEPTED);
    return descriptor;
}
