/* Stands in for a function of another library, and finds the real one.
 *
 *     HOOK(llama_get_logits_ith, struct llama_context *context, int32_t index)
 *     {
 *         before(context, index);
 *         after(forward_call(call).pointer);
 *     }
 *
 * A wrapper names only the first arguments, those that it reads: at most five integers or pointers,
 * and one float. If it returns without forward_call(), the real function runs next. See forward.h.
 * It follows a pointer only once library_observes() has vouched for `call->real`.
 */
#ifndef TARGET_PROBES_INTERPOSE_HOOK_H
#define TARGET_PROBES_INTERPOSE_HOOK_H

#include <stdatomic.h>

#include "target/probes/interpose/forward.h"
#include "target/probes/interpose/real_dlsym.h"

/* The real function for callers in one range of addresses. A process may hold several private
 * copies of a library (two Python wheels with a ggml each), and every caller must get its own. */
struct binding {
    uintptr_t start;
    _Atomic uintptr_t size; /* Released by hook_bind(), acquired by hook_real(). */
    void *real;
};

enum {
    HOOK_BINDINGS = 8
};

/* The assembly in forward.c knows where the first binding and the wrapper are. The loader writes to
 * every hook as each process starts, so the other bindings lie apart, in pages that stay untouched.
 */
struct hook {
    struct binding first;
    void *wrapper;
    const char *name;
    void *entry;               /* what is exported under the name */
    _Atomic(void *) by_handle; /* what dlsym() would have returned in place of the entry */
    struct binding *others;
};

#define HOOK(function, ...) HOOK_THROUGH_(FORWARD_STUB_, function, ##__VA_ARGS__)
#define HOOK_THROUGH_(stub, function, ...)                                                      \
    FORWARD_EXPORT(function, stub);                                                             \
    __attribute__((visibility("hidden"))) void entry_##function(void);                          \
    static void wrapper_##function(struct hooked_call *call, ##__VA_ARGS__);                    \
    LARGE_ARRAY struct binding others_##function[HOOK_BINDINGS - 1];                            \
    __attribute__((used)) static struct hook hook_##function = {.name = #function,              \
                                                                .entry = entry_##function,      \
                                                                .wrapper = wrapper_##function,  \
                                                                .others = others_##function};   \
    __attribute__((section("sonde_hooks"), used)) static struct hook *const listed_##function = \
        &hook_##function;                                                                       \
    static void wrapper_##function(struct hooked_call *call, ##__VA_ARGS__)

void *hook_bind(struct hook *hook, const void *caller);

static inline struct binding *hook_binding(struct hook *hook, size_t index)
{
    return index == 0 ? &hook->first : &hook->others[index - 1];
}

static inline void *hook_real(struct hook *hook, const void *caller)
{
    for (size_t i = 0; i < HOOK_BINDINGS; i++) {
        struct binding *binding = hook_binding(hook, i);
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

/* A function in the library that holds `neighbour`, or in one that it needs; else NULL. A call of
 * it passes no hook. */
void *symbol_near(const void *neighbour, const char *name);

#endif
