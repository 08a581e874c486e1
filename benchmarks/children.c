/* Times a short child process with each of several values of LD_PRELOAD, which take turns.
 *
 * usage: children ROUNDS PRELOAD... -- PROGRAM [ARGUMENT...]
 * A PRELOAD of "inherited" is this process's own. It prints a line for each round, with the
 * nanoseconds from spawn to exit for each PRELOAD. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/ring/clock.h"

enum {
    MOST_PRELOADS = 8
};

static uint64_t time_child(char **command, const posix_spawn_file_actions_t *actions)
{
    pid_t child = 0;
    int status = 0;
    uint64_t began = clock_ns(CLOCK_MONOTONIC);
    if (posix_spawn(&child, command[0], actions, NULL, command, environ) != 0 ||
        waitpid(child, &status, 0) != child || status != 0)
        exit(1);
    return clock_ns(CLOCK_MONOTONIC) - began;
}

int main(int argc, char **argv)
{
    char **preloads = argv + 2;
    int count = 0;
    while (count + 2 < argc && strcmp(preloads[count], "--") != 0)
        count++;
    const char *inherited = getenv("LD_PRELOAD"); /* setenv() frees nothing */
    if (!inherited || count > MOST_PRELOADS || count + 3 >= argc)
        return 2;
    posix_spawn_file_actions_t silent;
    posix_spawn_file_actions_init(&silent);
    posix_spawn_file_actions_addopen(&silent, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
        uint64_t ns[MOST_PRELOADS] = {0};
        for (int left = count; left > 0; left--) {
            int turn = (int)(random() % count);
            while (ns[turn])
                turn = (turn + 1) % count;
            bool inherits = strcmp(preloads[turn], "inherited") == 0;
            setenv("LD_PRELOAD", inherits ? inherited : preloads[turn], 1);
            ns[turn] = time_child(preloads + count + 1, &silent);
        }
        for (int i = 0; i < count; i++)
            printf("%llu%c", (unsigned long long)ns[i], i + 1 < count ? ' ' : '\n');
    }
    return 0;
}
