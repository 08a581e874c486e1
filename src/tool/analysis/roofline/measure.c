/* Times a bare read of memory, and multiply-adds that never leave the registers. */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/ring/clock.h"
#include "tool/analysis/roofline/roofline.h"
#include "tool/base/machine.h"
#include "tool/base/units.h"

enum {
    TRIES = 9, /* of which the best counts: other programs can only slow a try down */
    LEAST_MEMORY = 512 << 20,
    CACHES_EXCEEDED = 4,
    STREAMS = 4, /* a core keeps more reads in flight along several */
    CHAINS = 12, /* enough to hide an instruction's latency, and few enough for 16 registers */
    STEPS = 20000000
};

/* Low enough for slow cores beside fast ones, which finish their equal part early. */
static const double LEAST_CPU_SHARE = 0.65;

/* Each returns the bytes or FLOPs that it got through. */
typedef uint64_t kernel(const char *memory, size_t size);

struct kernels {
    kernel *read;
    kernel *multiply;
};

#ifdef __x86_64__
#define KEEP(value) __asm__ volatile("" : "+v"(value))
#else
#define KEEP(value) __asm__ volatile("" : "+w"(value))
#endif

#define EACH_CHAIN _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++)

/* CMakeLists.txt has this file optimised, and its multiplications and additions fused. */
#define KERNELS(name, width, attributes)                                        \
    typedef float name##_vector __attribute__((vector_size(width)));            \
    attributes static uint64_t name##_read(const char *memory, size_t size)     \
    {                                                                           \
        size_t count = size / (width) / STREAMS;                                \
        const name##_vector *values = (const name##_vector *)memory;            \
        for (size_t at = 0; at < count; at++) {                                 \
            _Pragma("GCC unroll 4") for (size_t i = 0; i < STREAMS; i++)        \
            {                                                                   \
                name##_vector value = values[i * count + at];                   \
                KEEP(value);                                                    \
            }                                                                   \
        }                                                                       \
        return count * STREAMS * (width);                                       \
    }                                                                           \
    attributes static uint64_t name##_multiply(const char *memory, size_t size) \
    {                                                                           \
        name##_vector half = (name##_vector){0} + 0.5F;                         \
        name##_vector sums[CHAINS];                                             \
        KEEP(half);                                                             \
        EACH_CHAIN sums[i] = half;                                              \
        for (int step = 0; step < STEPS; step++) {                              \
            EACH_CHAIN                                                          \
            {                                                                   \
                name##_vector sum = sums[i] * half + half;                      \
                KEEP(sum);                                                      \
                sums[i] = sum;                                                  \
            }                                                                   \
        }                                                                       \
        return 2ULL * STEPS * CHAINS * (width) / sizeof(float);                 \
    }                                                                           \
    static const struct kernels name = {name##_read, name##_multiply};

KERNELS(baseline, 16, )
#ifdef __x86_64__
KERNELS(avx2, 32, __attribute__((target("avx2,fma"))))
KERNELS(avx512, 64, __attribute__((target("avx512f"))))
#endif

static struct kernels widest_kernels(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return avx2;
#endif
    return baseline;
}

struct share {
    pthread_t thread;
    kernel *run;
    char *memory;
    size_t size;
    uint64_t done;
};

static void *work(void *context)
{
    struct share *share = context;
    share->done = share->run(share->memory, share->size);
    return NULL;
}

/* Per second, with each thread on a part of the memory. Starting them is a small part of it. */
static uint64_t rate_of(kernel *run, struct share whole, size_t threads)
{
    struct share *shares = allocate(threads, sizeof *shares);
    size_t size = whole.size / threads / 4096 * 4096;
    uint64_t began = clock_ns(CLOCK_MONOTONIC);
    size_t started = 0;
    int error = 0;
    for (; started < threads && !error; started += !error) {
        shares[started] = (struct share){0, run, whole.memory + started * size, size};
        error = pthread_create(&shares[started].thread, NULL, work, &shares[started]);
    }
    double done = 0;
    for (size_t i = 0; i < started; i++) {
        pthread_join(shares[i].thread, NULL);
        done += (double)shares[i].done;
    }
    if (error)
        fail("cannot start %zu threads to measure with: %s", threads, strerror(error));
    return (uint64_t)(done * 1e9 / (double)(clock_ns(CLOCK_MONOTONIC) - began));
}

/* By the threads that will read it, so that it is spread over the machine's memory nodes. */
static uint64_t fill(const char *memory, size_t size)
{
    memset((char *)memory, 1, size);
    return size;
}

static void unmap(void *context)
{
    const struct share *whole = context;
    munmap(whole->memory, whole->size);
}

roofs roofs_measure(bool *was_busy)
{
    size_t cpus = (size_t)MAX(machine_cpus(), 1);
    size_t cache = (size_t)MAX(sysconf(_SC_LEVEL3_CACHE_SIZE), 0);
    size_t installed = (size_t)(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    struct share *whole = NEW(struct share);
    whole->size = MIN(MAX(CACHES_EXCEEDED * cache, (size_t)LEAST_MEMORY), installed / 4);
    whole->memory =
        mmap(NULL, whole->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (whole->memory == MAP_FAILED)
        fail("cannot take %s of memory to measure with: %s", show_scaled((double)whole->size, "B"),
             strerror(errno));
    defer(unmap, whole);
    madvise(whole->memory, whole->size, MADV_HUGEPAGE);
    rate_of(fill, *whole, cpus);

    struct kernels kernels = widest_kernels();
    roofs measured = {0};
    for (size_t threads = 1; threads < 2 * cpus; threads *= 2)
        vector_push(&measured)->threads = MIN(threads, cpus);
    bool *had_cpus = allocate(measured.count, sizeof *had_cpus);
    for (int try = 0; try < TRIES; try++) {
        vector_each (roof, &measured) {
            uint64_t bytes = rate_of(kernels.read, *whole, roof->threads);
            uint64_t began = clock_ns(CLOCK_MONOTONIC);
            uint64_t cpu_before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
            uint64_t flops = rate_of(kernels.multiply, *whole, roof->threads);
            double cpu_ns = (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before);
            double offered_ns = (double)((clock_ns(CLOCK_MONOTONIC) - began) * roof->threads);
            had_cpus[roof - measured.items] |= cpu_ns >= LEAST_CPU_SHARE * offered_ns;
            roof->bytes_per_s = MAX(roof->bytes_per_s, bytes);
            roof->flops_per_s = MAX(roof->flops_per_s, flops);
        }
    }
    for (size_t i = 0; i < measured.count; i++)
        *was_busy |= !had_cpus[i];
    return measured;
}
