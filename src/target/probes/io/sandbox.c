/* Stops the probe in a process that is about to filter its own system calls, since one of Sonde's
 * could then kill it. Filters are mostly set by a bare system call, but only after this one. */
#include <sys/prctl.h>

#include "target/probes/io/files.h"
#include "target/probes/libc/libc_hook.h"

/* Both ABIs pass variable arguments of this kind as they do fixed ones. */
LIBC_HOOK(int, prctl, int option, long second, long third, long fourth, long fifth)
{
    if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
        files_give_up();
    return NEXT(prctl)(option, second, third, fourth, fifth);
}
