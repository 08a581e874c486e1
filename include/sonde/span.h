/* Spans, instants, counters, flows and progress points.
 *
 * The macros take a name that never changes at that place in the source, and cost one branch when
 * nothing records. The functions take any name, at the price of a hash look-up. All of them may be
 * called from any thread, copy the strings that they are given, and leave errno alone. */
#ifndef SONDE_SPAN_H
#define SONDE_SPAN_H

#include <sonde/inline.h>

enum {
    SONDE_ARG_INT = 1,
    SONDE_ARG_UINT = 2,
    SONDE_ARG_REAL = 3,
    SONDE_ARG_TEXT = 4
};

/* A named value on a span or instant. Make one with sonde_int() and its siblings. */
typedef struct sonde_arg {
    const char *name;
    uint32_t type;
    union {
        int64_t i;
        uint64_t u;
        double real;
        const char *text;
    } value;
} sonde_arg;

static inline sonde_arg sonde_int(const char *name, int64_t value)
{
    sonde_arg arg = {name, SONDE_ARG_INT, {value}};
    return arg;
}

static inline sonde_arg sonde_uint(const char *name, uint64_t value)
{
    sonde_arg arg = {name, SONDE_ARG_UINT, {0}};
    arg.value.u = value;
    return arg;
}

static inline sonde_arg sonde_real(const char *name, double value)
{
    sonde_arg arg = {name, SONDE_ARG_REAL, {0}};
    arg.value.real = value;
    return arg;
}

static inline sonde_arg sonde_text(const char *name, const char *value)
{
    sonde_arg arg = {name, SONDE_ARG_TEXT, {0}};
    arg.value.text = value;
    return arg;
}

/* A span that ends with the enclosing scope. */
#define SONDE_SPAN(name) SONDE_SCOPED_(__COUNTER__, SONDE_BEGIN(name))
/* The same with arguments: SONDE_SPAN_WITH("ffn", sonde_int("layer", 3)). */
#define SONDE_SPAN_WITH(name, ...) SONDE_SCOPED_(__COUNTER__, SONDE_BEGIN_WITH(name, __VA_ARGS__))

/* A span that lasts until the matching SONDE_END() on the same thread. */
#define SONDE_BEGIN(name) SONDE_AT_SITE_(name, sonde_begin_inline_(&sonde_site_))
#define SONDE_BEGIN_WITH(name, ...) SONDE_WITH_ARGS_(name, sonde_site_begin_with, __VA_ARGS__)
#define SONDE_END() (SONDE_RECORDING() ? sonde_end_inline_() : (void)0)

/* Ends the innermost span and begins another, on one clock read. */
#define SONDE_NEXT(name) SONDE_AT_SITE_(name, sonde_next_inline_(&sonde_site_))

#define SONDE_INSTANT(name) SONDE_AT_SITE_(name, sonde_site_instant(&sonde_site_, NULL, 0))
#define SONDE_INSTANT_WITH(name, ...) SONDE_WITH_ARGS_(name, sonde_site_instant, __VA_ARGS__)
#define SONDE_COUNTER(name, value) SONDE_AT_SITE_(name, sonde_site_counter(&sonde_site_, (value)))

/* Links two places, on any threads, that give the same name and id: a job queued and picked up. */
#define SONDE_FLOW_BEGIN(name, id) SONDE_AT_SITE_(name, sonde_site_flow_begin(&sonde_site_, (id)))
#define SONDE_FLOW_END(name, id) SONDE_AT_SITE_(name, sonde_site_flow_end(&sonde_site_, (id)))

/* One unit of useful work is done, such as a request. A causal profile goes by their rate. */
#define SONDE_PROGRESS(name) (SONDE_RECORDING() ? sonde_progress(name) : (void)0)

SONDE_DECLARATIONS_BEGIN

/* The same as functions. `args` may be NULL when `count` is 0. */
SONDE_API void sonde_begin(const char *name, const sonde_arg *args, size_t count) SONDE_OR();
SONDE_API void sonde_next(const char *name) SONDE_OR();
SONDE_API SONDE_HOT_ void sonde_end(void) SONDE_OR();
SONDE_API void sonde_instant(const char *name, const sonde_arg *args, size_t count) SONDE_OR();
SONDE_API void sonde_counter(const char *name, double value) SONDE_OR();
SONDE_API void sonde_flow_begin(const char *name, uint64_t id) SONDE_OR();
SONDE_API void sonde_flow_end(const char *name, uint64_t id) SONDE_OR();
SONDE_API void sonde_progress(const char *name) SONDE_OR();

/* Names the calling thread in the trace. The default is its name in the kernel. */
SONDE_API void sonde_thread_name(const char *name) SONDE_OR();

/* The rest of this file serves the macros. */

typedef struct sonde_site {
    const char *name;
    uint32_t id; /* 0 until the name is in the dictionary */
} sonde_site;

SONDE_API SONDE_HOT_ void sonde_site_begin(sonde_site *site) SONDE_OR();
SONDE_API void sonde_site_begin_with(sonde_site *site, const sonde_arg *args, size_t count)
    SONDE_OR();
SONDE_API SONDE_HOT_ void sonde_site_next(sonde_site *site) SONDE_OR();
SONDE_API void sonde_site_instant(sonde_site *site, const sonde_arg *args, size_t count) SONDE_OR();
SONDE_API void sonde_site_counter(sonde_site *site, double value) SONDE_OR();
SONDE_API void sonde_site_flow_begin(sonde_site *site, uint64_t id) SONDE_OR();
SONDE_API void sonde_site_flow_end(sonde_site *site, uint64_t id) SONDE_OR();

SONDE_DECLARATIONS_END

SONDE_INLINE_ bool sonde_put_site_(sonde_site *site, uint32_t kind)
{
    const uint32_t id = __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
    return __builtin_expect(id != 0, 1) && sonde_put_here_(id << SONDE_ID_SHIFT_ | kind);
}

SONDE_INLINE_ void sonde_begin_inline_(sonde_site *site)
{
    if (!sonde_put_site_(site, SONDE_KIND_BEGIN_))
        sonde_site_begin(site);
}

SONDE_INLINE_ void sonde_next_inline_(sonde_site *site)
{
    if (!sonde_put_site_(site, SONDE_KIND_NEXT_))
        sonde_site_next(site);
}

SONDE_INLINE_ void sonde_end_inline_(void)
{
    if (!sonde_put_here_(SONDE_KIND_END_))
        sonde_end();
}

SONDE_INLINE_ void sonde_scope_end_(const bool *begun)
{
    if (__builtin_expect(*begun, 0))
        sonde_end_inline_();
}

/* An expression: whether the call was made. */
#define SONDE_AT_SITE_(name, ...)                    \
    __extension__({                                  \
        static sonde_site sonde_site_ = {(name), 0}; \
        const bool sonde_on_ = SONDE_RECORDING();    \
        if (sonde_on_) {                             \
            __VA_ARGS__;                             \
        }                                            \
        sonde_on_;                                   \
    })

#define SONDE_WITH_ARGS_(name, function, ...)                           \
    SONDE_AT_SITE_(name, const sonde_arg sonde_args_[] = {__VA_ARGS__}; \
                   function(&sonde_site_, sonde_args_, sizeof sonde_args_ / sizeof *sonde_args_))

#define SONDE_JOIN_(a, b) a##b
#define SONDE_SCOPED_(number, begin)                                                        \
    __attribute__((cleanup(sonde_scope_end_), unused)) const bool SONDE_JOIN_(sonde_scope_, \
                                                                              number) = begin

#endif
