/* Keeps Ctrl-C from a daemon that has stayed in the recorder's process group.
 *
 * Without Sonde, the shell would have taken the terminal back when the program ended, and no key
 * would reach the daemon. The recorder cannot leave a group that it leads. So a process in a group
 * of its own takes the terminal, and passes its signals to the recorder alone. */
#ifndef TOOL_COLLECT_TERMINAL_HOLDER_H
#define TOOL_COLLECT_TERMINAL_HOLDER_H

#include <sys/types.h>

/* Returns its pid, or 0 unless the recorder is in the foreground of a terminal. SIGTTOU must be
 * blocked. */
pid_t terminal_holder_start(void);

/* Takes the terminal back, unless the shell has. `holder` is not 0. */
void terminal_holder_stop(pid_t holder);

#endif
