/* Threads that help a job. */
#ifndef TOOL_BASE_THREAD_H
#define TOOL_BASE_THREAD_H

#include <pthread.h>

/* Returns 0 or an errno. The thread takes no signals, which stay with the program's own. While
 * it runs, a child of fork() may inherit a held lock, and must only make system calls or exec. */
int thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

#endif
