/* Hooks the calls that give a descriptor another meaning.
 *
 * A descriptor is forgotten before it closes, since another thread may get its number at once, and
 * after, since one may have used it meanwhile. Some libraries close by a bare system call, so a new
 * descriptor is forgotten too. */
#include <fcntl.h>
#include <stdarg.h>
#include <sys/socket.h>

#include "target/probes/io/files.h"
#include "target/probes/libc/libc_hook.h"

#define CLOSES(function, parameters, arguments) \
    LIBC_HOOK(int, function, UNWRAP parameters) \
    {                                           \
        files_forget(descriptor);               \
        int result = NEXT(function) arguments;  \
        files_forget(descriptor);               \
        return result;                          \
    }

#define MAKES(function, note, parameters, arguments) \
    LIBC_HOOK(int, function, UNWRAP parameters)      \
    {                                                \
        return note(NEXT(function) arguments);       \
    }

#define OPENS(function, parameters, arguments)                               \
    LIBC_HOOK(int, function, UNWRAP parameters, int flags, ...)              \
    {                                                                        \
        va_list list;                                                        \
        va_start(list, flags);                                               \
        bool has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; \
        mode_t mode = has_mode ? va_arg(list, mode_t) : 0;                   \
        va_end(list);                                                        \
        return files_forget(NEXT(function)(UNWRAP arguments, flags, mode));  \
    }

/* clang-format off */
CLOSES(close, (int descriptor), (descriptor))
CLOSES(dup2, (int source, int descriptor), (source, descriptor))
CLOSES(dup3, (int source, int descriptor, int flags), (source, descriptor, flags))
CLOSES(connect, (int descriptor, const void *peer, socklen_t length), (descriptor, peer, length))

OPENS(open, (const char *path), (path))
OPENS(open64, (const char *path), (path))
OPENS(openat, (int folder, const char *path), (folder, path))
OPENS(openat64, (int folder, const char *path), (folder, path))
MAKES(__open_2, files_forget, (const char *path, int flags), (path, flags))
MAKES(__open64_2, files_forget, (const char *path, int flags), (path, flags))
MAKES(socket, files_forget, (int family, int type, int protocol), (family, type, protocol))
MAKES(accept, files_accepted, (int listener, void *peer, socklen_t *length), (listener, peer, length))
MAKES(accept4, files_accepted, (int listener, void *peer, socklen_t *length, int flags),
      (listener, peer, length, flags))
/* clang-format on */

LIBC_HOOK(int, close_range, unsigned first, unsigned last, int flags)
{
    int result = NEXT(close_range)(first, last, flags);
    files_forget_from(first);
    return result;
}

LIBC_HOOK(void, closefrom, int first)
{
    NEXT(closefrom)(first);
    files_forget_from((unsigned)MAX(first, 0));
}
