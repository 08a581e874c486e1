/* Stands in for a function of another library, and finds the real one.
 *
 *     HOOK(int, llama_decode, struct llama_context *context, struct llama_batch batch)
 *     {
 *         return REAL(llama_decode)(context, batch);
 *     }
 */
#ifndef TARGET_PROBES_INTERPOSE_HOOK_H
#define TARGET_PROBES_INTERPOSE_HOOK_H

#include <stdatomic.h>

#include "core/common.h"
#include "target/probes/interpose/real_dlsym.h"

/* The real function for callers in one range of addresses. A process may hold several private
 * copies of a library (two Python wheels with a ggml each), and every caller must get its own. */
struct binding {
    uintptr_t start;
    _Atomic uintptr_t size; /* Released by hook_bind(), acquired by hook_real(). */
    void *real;
};

struct hook {
    struct binding bindings[8];
    const char *name;
    void *wrapper;
    _Atomic(void *) by_handle; /* what dlsym() would have returned in place of the wrapper */
};

#define HOOK(type, function, ...)                                                               \
    __attribute__((visibility("default"))) type function(__VA_ARGS__);                          \
    static __typeof__(function) wrapper_##function __attribute__((alias(#function)));           \
    static struct hook hook_##function = {.name = #function, .wrapper = wrapper_##function};    \
    __attribute__((section("sonde_hooks"), used)) static struct hook *const listed_##function = \
        &hook_##function;                                                                       \
    type function(__VA_ARGS__)

/* Only in the wrapper itself, since it goes by the return address. */
#define REAL(function) \
    ((__typeof__(&(function)))hook_real(&hook_##function, __builtin_return_address(0)))

void *hook_bind(struct hook *hook, const void *caller);

static inline void *hook_real(struct hook *hook, const void *caller)
{
    for (size_t i = 0; i < COUNT_OF(hook->bindings); i++) {
        struct binding *binding = &hook->bindings[i];
        uintptr_t size = atomic_load_explicit(&binding->size, memory_order_acquire);
        if (size == 0)
            break;
        if (LIKELY((uintptr_t)caller - binding->start < size))
            return binding->real;
    }
    return hook_bind(hook, caller);
}

/* The hook of this name, or NULL. */
struct hook *hook_named(const char *name);

/* A function in the library that holds `neighbour`, or in one that it needs; else NULL. */
void *symbol_near(const void *neighbour, const char *name);

/* A struct that is passed by value and changes with every version. Both ABIs put a large struct in
 * the caller's frame, so forwarding more bytes than it has is harmless, and all of it arrives. */
struct opaque_struct {
    uint64_t words[64];
};

#endif
