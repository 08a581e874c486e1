/* Hooks the calls that move bytes through a descriptor. */
#include <sys/socket.h>
#include <sys/uio.h>

#include "target/probes/io/call.h"

/* `moved` is an expression of `result`. */
#define TRANSFER(type, function, op, via, moved, parameters, arguments) \
    LIBC_HOOK(type, function, int descriptor, UNWRAP parameters)        \
    {                                                                   \
        struct call call = call_begin(descriptor);                      \
        type result = NEXT(function)(descriptor, UNWRAP arguments);     \
        call_end(call, op, via, moved);                                 \
        return result;                                                  \
    }

#define READS(function, ...) \
    TRANSFER(ssize_t, function, IO_FILE_READ, IO_VIA_CALL, result, __VA_ARGS__)
#define WRITES(function, ...) \
    TRANSFER(ssize_t, function, IO_FILE_WRITE, IO_VIA_CALL, result, __VA_ARGS__)
#define SENDS(function, ...) \
    TRANSFER(ssize_t, function, IO_FILE_WRITE, IO_VIA_UNCOUNTED, result, __VA_ARGS__)

/* What is only peeked at will be read again. */
#define RECEIVES(function, ...)                                 \
    TRANSFER(ssize_t, function, IO_FILE_READ, IO_VIA_UNCOUNTED, \
             (flags & MSG_PEEK) ? MIN(result, 0) : result, __VA_ARGS__)

static int64_t bytes_in(const struct mmsghdr *messages, int count)
{
    int64_t bytes = MIN(count, 0);
    for (int i = 0; i < count; i++)
        bytes += messages[i].msg_len;
    return bytes;
}

/* Its time goes to the side that is written. */
#define COPIES(function, via, parameters, arguments)                \
    LIBC_HOOK(ssize_t, function, UNWRAP parameters)                 \
    {                                                               \
        struct call reading = call_begin_untimed(from);             \
        struct call writing = call_begin(to);                       \
        ssize_t result = NEXT(function) arguments;                  \
        if (result >= 0) { /* else the program tries another way */ \
            call_end(writing, IO_FILE_WRITE, via, result);          \
            call_end(reading, IO_FILE_READ, via, result);           \
        }                                                           \
        return result;                                              \
    }

/* clang-format off */
READS(read, (void *to, size_t size), (to, size))
READS(__read_chk, (void *to, size_t size, size_t room), (to, size, room))
READS(pread, (void *to, size_t size, off_t at), (to, size, at))
READS(pread64, (void *to, size_t size, off_t at), (to, size, at))
READS(__pread_chk, (void *to, size_t size, off_t at, size_t room), (to, size, at, room))
READS(__pread64_chk, (void *to, size_t size, off_t at, size_t room), (to, size, at, room))
READS(readv, (const void *parts, int count), (parts, count))
READS(preadv, (const void *parts, int count, off_t at), (parts, count, at))
READS(preadv64, (const void *parts, int count, off_t at), (parts, count, at))
READS(preadv2, (const void *parts, int count, off_t at, int flags), (parts, count, at, flags))
READS(preadv64v2, (const void *parts, int count, off_t at, int flags), (parts, count, at, flags))

WRITES(write, (const void *from, size_t size), (from, size))
WRITES(pwrite, (const void *from, size_t size, off_t at), (from, size, at))
WRITES(pwrite64, (const void *from, size_t size, off_t at), (from, size, at))
WRITES(writev, (const void *parts, int count), (parts, count))
WRITES(pwritev, (const void *parts, int count, off_t at), (parts, count, at))
WRITES(pwritev64, (const void *parts, int count, off_t at), (parts, count, at))
WRITES(pwritev2, (const void *parts, int count, off_t at, int flags), (parts, count, at, flags))
WRITES(pwritev64v2, (const void *parts, int count, off_t at, int flags), (parts, count, at, flags))

RECEIVES(recv, (void *to, size_t size, int flags), (to, size, flags))
RECEIVES(__recv_chk, (void *to, size_t size, size_t room, int flags), (to, size, room, flags))
RECEIVES(recvfrom, (void *to, size_t size, int flags, void *peer, socklen_t *length),
         (to, size, flags, peer, length))
RECEIVES(__recvfrom_chk, (void *to, size_t size, size_t room, int flags, void *peer, socklen_t *length),
         (to, size, room, flags, peer, length))
RECEIVES(recvmsg, (void *message, int flags), (message, flags))
TRANSFER(int, recvmmsg, IO_FILE_READ, IO_VIA_UNCOUNTED,
         bytes_in(messages, (flags & MSG_PEEK) ? MIN(result, 0) : result),
         (struct mmsghdr *messages, unsigned count, int flags, void *timeout),
         (messages, count, flags, timeout))

SENDS(send, (const void *from, size_t size, int flags), (from, size, flags))
SENDS(sendto, (const void *from, size_t size, int flags, const void *peer, socklen_t length),
      (from, size, flags, peer, length))
SENDS(sendmsg, (const void *message, int flags), (message, flags))
TRANSFER(int, sendmmsg, IO_FILE_WRITE, IO_VIA_UNCOUNTED, bytes_in(messages, result),
         (struct mmsghdr *messages, unsigned count, int flags), (messages, count, flags))

COPIES(sendfile, IO_VIA_CALL, (int to, int from, off_t *at, size_t size), (to, from, at, size))
COPIES(sendfile64, IO_VIA_CALL, (int to, int from, off_t *at, size_t size), (to, from, at, size))
COPIES(copy_file_range, IO_VIA_CALL,
       (int from, off_t *from_at, int to, off_t *to_at, size_t size, unsigned flags),
       (from, from_at, to, to_at, size, flags))
COPIES(splice, IO_VIA_UNCOUNTED,
       (int from, off_t *from_at, int to, off_t *to_at, size_t size, unsigned flags),
       (from, from_at, to, to_at, size, flags))
/* clang-format on */
