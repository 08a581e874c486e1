/* A process under `sonde record`: makes a ring in shared memory, and hands it over. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "target/recorder/hosts.h"

/* Wake-up calls in a row that could not be sent (no free descriptor, say) before giving up. */
enum {
    MAX_WAKE_FAILURES = 10000
};

static atomic_uint wake_failures;

static int open_ring(const struct session *session, struct ring **ring)
{
    size_t size = ring_size((uint32_t)session->chunk_count);
    int error = check_file_size(size);
    if (error)
        return error;
    int file = memfd_create("sonde-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0)
        return errno;

    /* The seal promises the drain that it gets no SIGBUS. */
    *ring = ftruncate(file, (off_t)size) == 0 && fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) == 0
                ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                : MAP_FAILED;
    if (*ring == MAP_FAILED) {
        error = errno;
    } else {
        process_prepare_ring(*ring, session);
        error = session_send(session, file);
        if (error)
            munmap(*ring, size);
    }
    close(file);
    return error;
}

static bool wake(void)
{
    if (wake_failures >= MAX_WAKE_FAILURES)
        return false;
    int error = session_send(recorder_session(), -1);
    if (error)
        wake_failures += error == ECONNREFUSED ? MAX_WAKE_FAILURES : 1;
    else
        wake_failures = 0;
    return wake_failures < MAX_WAKE_FAILURES;
}

static bool start_child(void)
{
    return true;
}

bool recording_join(void)
{
    static const struct host host = {open_ring, wake, start_child};
    const char *text = secure_getenv(SESSION_VARIABLE);
    struct session session;
    return text && session_parse(&session, text) && session.chunk_count >= RING_MIN_CHUNKS &&
           session.chunk_count <= RING_MAX_CHUNKS && process_begin(&host, &session, false) == 0;
}
