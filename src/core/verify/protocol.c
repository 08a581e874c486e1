/* What a program and its verifier share. */
#include "core/verify/protocol.h"

#include <errno.h>

uint64_t tensor_size(const struct tensor *tensor)
{
    uint64_t size = tensor->block_size;
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        uint64_t steps = (uint64_t)tensor->shape[axis] / (axis == 0 ? tensor->block_length : 1);
        if (steps == 0)
            return 0;
        size += (steps - 1) * tensor->strides[axis];
    }
    return size;
}

socklen_t verify_address(const struct session *session, struct sockaddr_un *address)
{
    static const char suffix[] = "-verify";
    socklen_t size = session_address(session, address);
    memcpy((char *)address + size, suffix, sizeof suffix);
    return size + (socklen_t)strlen(suffix);
}

bool verify_send(int socket, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(sent, 0);
    }
    return true;
}

bool verify_receive(int socket, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(socket, (char *)bytes + done, size - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += (size_t)MAX(got, 0);
    }
    return true;
}
