/* Makes one kind of call over and over, and prints the median nanoseconds that it took. In
 * turns with that it calls libc directly, past any probe, and prints the median difference.
 *
 * usage: calls read|fread|malloc COUNT */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/ring/clock.h"

enum {
    STRETCHES = 210,
    LIVE_BLOCKS = 1024
};

struct functions {
    __typeof__(read) *read;
    __typeof__(fread) *fread;
    __typeof__(malloc) *malloc;
    __typeof__(free) *free;
    void *blocks[LIVE_BLOCKS];
};

static FILE *zeros;

static void read_a_little(struct functions *use, long count)
{
    char bytes[64];
    int descriptor = fileno(zeros);
    for (long i = 0; i < count; i++)
        use->read(descriptor, bytes, sizeof bytes);
}

static void fread_a_little(struct functions *use, long count)
{
    char bytes[8];
    for (long i = 0; i < count; i++)
        use->fread(bytes, sizeof bytes, 1, zeros);
}

/* Blocks of 16 to 1,024 bytes, each of which lives through a thousand others. */
static void allocate_and_free(struct functions *use, long count)
{
    static uint32_t state;
    for (long i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        use->free(use->blocks[i % LIVE_BLOCKS]);
        use->blocks[i % LIVE_BLOCKS] = use->malloc((size_t)((state >> 26) + 1) * 16);
    }
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double values[STRETCHES])
{
    qsort(values, STRETCHES, sizeof *values, by_size);
    return values[STRETCHES / 2];
}

static double time_loop(void (*loop)(struct functions *, long), struct functions *use, long count)
{
    uint64_t began = clock_ns(CLOCK_MONOTONIC);
    loop(use, count);
    return (double)(clock_ns(CLOCK_MONOTONIC) - began) / (double)count;
}

int main(int argc, char **argv)
{
    void *libc = dlopen("libc.so.6", RTLD_LAZY);
    zeros = fopen("/dev/zero", "r");
    if (argc != 3 || !zeros || !libc)
        return 2;
    struct functions usual = {read, fread, malloc, free};
    struct functions direct = {dlsym(libc, "read"), dlsym(libc, "fread"), dlsym(libc, "malloc"),
                               dlsym(libc, "free")};
    __auto_type loop = strcmp(argv[1], "read") == 0    ? read_a_little
                       : strcmp(argv[1], "fread") == 0 ? fread_a_little
                                                       : allocate_and_free;
    long count = strtol(argv[2], NULL, 10) / STRETCHES;
    double ns[STRETCHES];
    double added[STRETCHES];
    for (int i = 0; i < STRETCHES; i++) {
        ns[i] = time_loop(loop, &usual, count);
        added[i] = ns[i] - time_loop(loop, &direct, count);
    }
    printf("ns %.2f %.2f\n", median(ns), median(added));
    return 0;
}
