/* Makes one kind of call over and over, and prints the median nanoseconds that it took.
 *
 * usage: calls read|fread|malloc COUNT */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/ring/clock.h"

enum {
    STRETCHES = 21,
    LIVE_BLOCKS = 1024
};

static FILE *zeros;

static void read_a_little(long count)
{
    char bytes[64];
    int descriptor = fileno(zeros);
    for (long i = 0; i < count && read(descriptor, bytes, sizeof bytes) > 0;)
        i++;
}

static void fread_a_little(long count)
{
    char bytes[8];
    for (long i = 0; i < count && fread(bytes, sizeof bytes, 1, zeros) > 0;)
        i++;
}

/* Blocks of 16 to 1,024 bytes, each of which lives through a thousand others. */
static void allocate_and_free(long count)
{
    static void *blocks[LIVE_BLOCKS];
    static uint32_t state;
    for (long i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        free(blocks[i % LIVE_BLOCKS]);
        blocks[i % LIVE_BLOCKS] = malloc((size_t)((state >> 26) + 1) * 16);
    }
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    zeros = fopen("/dev/zero", "r");
    if (argc != 3 || !zeros)
        return 2;
    void (*loop)(long) = strcmp(argv[1], "read") == 0    ? read_a_little
                         : strcmp(argv[1], "fread") == 0 ? fread_a_little
                                                         : allocate_and_free;
    long count = strtol(argv[2], NULL, 10) / STRETCHES;
    double ns[STRETCHES];
    for (int i = 0; i < STRETCHES; i++) {
        uint64_t began = clock_ns(CLOCK_MONOTONIC);
        loop(count);
        ns[i] = (double)(clock_ns(CLOCK_MONOTONIC) - began) / (double)count;
    }
    qsort(ns, STRETCHES, sizeof *ns, by_size);
    printf("ns %.2f\n", ns[STRETCHES / 2]);
    return 0;
}
