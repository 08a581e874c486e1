/* Preloaded into llama.cpp in place of Sonde, this does the least that a kind of recording must do,
 * and records nothing. The program chooses that work for each token. See floors.py. */
#include <dlfcn.h>

#include <ggml.h>

#include "core/ring/clock.h"
#include "core/tensor/sketch.h"

#define EXPORTED __attribute__((visibility("default")))

/* floors.py has the same numbers. */
enum work {
    TIME_NODES = 1,
    TIME_BARRIERS = 2,
    READ_OUTPUTS = 4,
    SKETCH_OUTPUTS = 8
};

enum {
    TIMES_KEPT = 1024
};

struct worker {
    int index;
    int count;
};

EXPORTED void floor_choose(int chosen);
EXPORTED void floor_read(const float *values, size_t count);
EXPORTED bool ggml_cpu_extra_compute_forward(const struct worker *worker, struct ggml_tensor *node);
EXPORTED void ggml_compute_forward_rms_norm_mul_fused(const struct worker *worker,
                                                      struct ggml_tensor *norm,
                                                      struct ggml_tensor *product);
EXPORTED void ggml_barrier(void *pool);

static int work;

static THREAD_LOCAL struct {
    bool leads;
    unsigned nodes;
    uint64_t released; /* from the latest barrier */
    const struct ggml_tensor *last;
} own;

/* Only the leader writes these. */
static volatile _Alignas(64) uint64_t times[TIMES_KEPT];
static THREAD_LOCAL volatile uint64_t waited;

/* llama-cpp-python loads ggml privately, so RTLD_NEXT would not find it. */
static void *find_beside(const void *caller, const char *name)
{
    Dl_info library;
    dladdr(caller, &library);
    return dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

#define REAL(function)                                                   \
    ({                                                                   \
        static _Atomic(void *) real_;                                    \
        if (!real_)                                                      \
            real_ = find_beside(__builtin_return_address(0), #function); \
        (__typeof__(&(function)))(void *)real_;                          \
    })

void floor_choose(int chosen)
{
    work = chosen;
    own.leads = true;
}

/* One value of each cache line, which is all that it takes to fetch them. */
void floor_read(const float *values, size_t count)
{
    for (size_t i = 0; work && i < count; i += CACHE_LINE / sizeof *values)
        (void)((const volatile float *)values)[i];
}

/* Each worker takes an equal part, and none waits for another, even if the next node is writing
 * over that part. */
static void read_part(const struct worker *worker, const struct ggml_tensor *output)
{
    if (!output || output->type != GGML_TYPE_F32)
        return;
    size_t count = output->nb[3] * (size_t)output->ne[3] / sizeof(float) / (size_t)worker->count;
    const float *part = (const float *)output->data + count * (size_t)worker->index;
    if (work & SKETCH_OUTPUTS)
        summarize_row(&(sonde_tensor){part, SONDE_F32, 1, {(int64_t)count}},
                      &(struct row_summary){0});
    else
        floor_read(part, count);
}

static inline void enter_node(const struct worker *worker, const struct ggml_tensor *node)
{
    if (work & TIME_NODES && own.leads)
        times[own.nodes++ % TIMES_KEPT] = work & TIME_BARRIERS ? own.released : clock_counter();
    if (work & (READ_OUTPUTS | SKETCH_OUTPUTS)) {
        read_part(worker, own.last);
        own.last = node;
    }
}

bool ggml_cpu_extra_compute_forward(const struct worker *worker, struct ggml_tensor *node)
{
    enter_node(worker, node);
    return REAL(ggml_cpu_extra_compute_forward)(worker, node);
}

void ggml_compute_forward_rms_norm_mul_fused(const struct worker *worker, struct ggml_tensor *norm,
                                             struct ggml_tensor *product)
{
    enter_node(worker, product);
    REAL(ggml_compute_forward_rms_norm_mul_fused)(worker, norm, product);
}

void ggml_barrier(void *pool)
{
    __auto_type real = REAL(ggml_barrier);
    if (!(work & TIME_BARRIERS && own.leads)) {
        real(pool);
        return;
    }
    uint64_t arrived = clock_counter();
    real(pool);
    own.released = clock_counter();
    waited += own.released - arrived;
}
