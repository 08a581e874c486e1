/* Hooks the malloc family. This probe comes first among the preloads, before any allocator. */
#include "target/probes/heap/heap.h"

#include <dlfcn.h>

#include "target/probes/heap/stacks.h"
#include "target/probes/interpose/real_dlsym.h"
#include "target/probes/libc/libc_hook.h"
#include "target/recorder/recorder.h"

/* Every thread changes this, so it has a cache line to itself. */
static struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t bytes;
} live;

/* Libraries allocate before the recorder is ready, while there is one thread. */
static bool is_prepared;
static struct heap_event early;

static inline void count_allocation(uint64_t size)
{
    uint64_t now = atomic_fetch_add_explicit(&live.bytes, size, memory_order_relaxed) + size;
    if (LIKELY(is_prepared)) {
        recorder_add_allocation(size, now);
    } else {
        early.allocations++;
        early.bytes += size;
        early.peak = MAX(early.peak, now);
    }
}

static inline void count_free(uint32_t word)
{
    struct block block = take_block(word);
    atomic_fetch_sub_explicit(&live.bytes, block.size, memory_order_relaxed);
    if (LIKELY(is_prepared)) {
        recorder_add_free(block.size);
    } else {
        early.frees++;
        early.freed_bytes += block.size;
    }
    if (UNLIKELY(block.stands_for))
        EMIT(HEAP_SAMPLE, heap_sample, 0, block.stack, block.size, block.stands_for);
}

static inline bool is_programs(const void *caller)
{
    return (SONDE_RECORDING() || !is_prepared) && !recorder_own_work &&
           !code_holds(recorder_code, caller) && !code_holds(ggml_probe_code, caller);
}

/* LeakSanitizer forgives what the loader allocates, but behind this probe cannot see who did. */
__attribute__((weak, visibility("default"))) void __lsan_ignore_object(const void *block);

void *heap_allocated(void *block, size_t size, const void *caller)
{
    if (UNLIKELY(__lsan_ignore_object) && code_holds(loader_code, caller))
        __lsan_ignore_object(block);
    uint32_t *word = block && is_programs(caller) ? shadow_of(block, true) : NULL;
    if (word && !*word) {
        struct block known = {size};
        stacks_consider(&known, caller);
        *word = word_of(&known);
        count_allocation(known.size);
    }
    return block;
}

/* Returns 0 for a block that is not known. */
static inline uint32_t take_word(void *block)
{
    uint32_t *place = block ? shadow_of(block, false) : NULL;
    uint32_t word = place ? *place : 0;
    if (word)
        *place = 0;
    return word;
}

void heap_freeing(void *block)
{
    uint32_t word = take_word(block);
    if (word)
        count_free(word);
}

#define ALLOCATES(function, size, parameters, arguments)                                    \
    LIBC_HOOK(void *, function, UNWRAP parameters)                                          \
    {                                                                                       \
        return heap_allocated(NEXT(function) arguments, size, __builtin_return_address(0)); \
    }

/* clang-format off */
ALLOCATES(malloc, size, (size_t size), (size))
ALLOCATES(calloc, count * size, (size_t count, size_t size), (count, size))
ALLOCATES(aligned_alloc, size, (size_t alignment, size_t size), (alignment, size))
ALLOCATES(memalign, size, (size_t alignment, size_t size), (alignment, size))
ALLOCATES(valloc, size, (size_t size), (size))
ALLOCATES(pvalloc, size, (size_t size), (size))
/* clang-format on */

LIBC_HOOK(int, posix_memalign, void **block, size_t alignment, size_t size)
{
    int error = NEXT(posix_memalign)(block, alignment, size);
    if (!error)
        heap_allocated(*block, size, __builtin_return_address(0));
    return error;
}

LIBC_HOOK(void, free, void *block)
{
    heap_freeing(block);
    NEXT(free)(block);
}

/* A free and an allocation, whether or not the block moves. */
LIBC_HOOK(void *, realloc, void *block, size_t size)
{
    uint32_t word = take_word(block); /* first: another thread may get the address */
    void *resized = NEXT(realloc)(block, size);
    if (word && !resized && size > 0)
        *shadow_of(block, false) = word;
    else if (word)
        count_free(word);
    return heap_allocated(resized, size, __builtin_return_address(0));
}

/* glibc calls realloc() for this, which would then not know whose call it is. */
LIBC_HOOK(void *, reallocarray, void *block, size_t count, size_t size)
{
    bool is_own = !is_programs(__builtin_return_address(0));
    recorder_own_work += is_own;
    void *resized = NEXT(reallocarray)(block, count, size);
    recorder_own_work -= is_own;
    return resized;
}

static void start_child(void)
{
    live.bytes = 0;
}

/* A program's own malloc() comes before any library's. Its address would not tell: that may be a
 * stub's. */
static bool is_bypassed(void)
{
    struct heap_event before = early;
    void *(*allocate)(size_t) = real_dlsym(RTLD_DEFAULT, "malloc");
    void (*release)(void *) = real_dlsym(RTLD_DEFAULT, "free");
    release(allocate(1));
    bool was_seen = early.allocations > before.allocations;
    early = before;
    return !was_seen;
}

__attribute__((constructor)) static void prepare(void)
{
    if (SONDE_RECORDING()) {
        if (is_bypassed())
            recorder_notice("own-allocator", true,
                            "The program has a malloc of its own, so its heap is not counted.",
                            "Link the allocator as a shared library, or preload it.");
        stacks_prepare();
        OWN_WORK();
        pthread_atfork(NULL, NULL, start_child);
        if (early.allocations > 0)
            recorder_emit(EVENT_HEAP, 0, &early);
    }
    is_prepared = true;
}
