/* The worst case for memory: stops the recorder, fills the dictionary and the whole buffer, and
 * prints its own status from /proc. Without a recorder it does the same work. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include <sonde/sonde.h>

enum {
    NAMES = 1000000,
    SPANS = 10000000
};

int main(void)
{
    SONDE_INSTANT("start");
    if (sonde_recording())
        kill(getppid(), SIGSTOP);
    for (int i = 0; i < NAMES; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        sonde_instant(name, NULL, 0);
    }
    for (int i = 0; i < SPANS; i++) {
        SONDE_SPAN("span");
    }
    if (sonde_recording())
        kill(getppid(), SIGCONT);

    FILE *status = fopen("/proc/self/status", "re");
    for (int byte = 0; status && (byte = getc(status)) != EOF;)
        putchar(byte);
    return status ? fclose(status) : 1;
}
