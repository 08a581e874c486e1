/* What the macros for Tracy's C and C++ APIs are made of. Nothing here is for a program to use. */
#ifndef SONDE_TRACY_SUPPORT_H
#define SONDE_TRACY_SUPPORT_H

#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>

/* A program may define these itself. */
#ifndef TracyFunction
#define TracyFunction __func__
#endif
#ifndef TracyFile
#define TracyFile __FILE__
#endif
#ifndef TracyLine
#define TracyLine __LINE__
#endif
#ifndef TracyConcat
#define TracyConcat(left, right) TracyConcatIndirect(left, right)
#endif
#ifndef TracyConcatIndirect
#define TracyConcatIndirect(left, right) left##right
#endif

/* For a macro that records nothing. It evaluates up to five arguments, as Tracy's would. */
#define SONDE_TRACY_UNUSED_(...) SONDE_TRACY_ON_(SONDE_TRACY_EVALUATE_(__VA_ARGS__, 0, 0, 0, 0, 0))
#define SONDE_TRACY_EVALUATE_(a, b, c, d, e, ...) \
    ((void)(a), (void)(b), (void)(c), (void)(d), (void)(e))

#ifndef TRACY_ENABLE

#define SONDE_TRACY_ON_(...)
#define SONDE_TRACY_EITHER_(on, off) off

#else

#define SONDE_TRACY_ON_(...) __VA_ARGS__
#define SONDE_TRACY_EITHER_(on, off) on

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <sonde/tracy.h>

#ifndef TRACY_CALLSTACK
#define TRACY_CALLSTACK 0
#endif

#ifdef __cplusplus
#define SONDE_TRACY_NULL_ nullptr
#define SONDE_TRACY_AS_(type, value) static_cast<type>(value)
#else
#define SONDE_TRACY_NULL_ NULL
#define SONDE_TRACY_AS_(type, value) ((type)(value))
#endif

#define SONDE_TRACY_PRINTF_(at) __attribute__((format(printf, at, at + 1)))

/* More than Sonde keeps of a text, so that it is Sonde which cuts one, and says so. */
#define SONDE_TRACY_ROOM_ 1032

/* Fills `room` in a function whose last named parameter is `format`. */
#define SONDE_TRACY_FORMAT_(room, format)                     \
    do {                                                      \
        const int saved_errno = errno;                        \
        va_list values;                                       \
        va_start(values, format);                             \
        if (vsnprintf(room, sizeof room, format, values) < 0) \
            room[0] = '\0';                                   \
        va_end(values);                                       \
        errno = saved_errno;                                  \
    } while (0)

static inline size_t sonde_tracy_size_(const char *text)
{
    return text ? strlen(text) : 0;
}

static inline uint32_t sonde_tracy_label_(const char *name, size_t size)
{
    return sonde_tracy_name(name, size, "", 0, "", 0, 0);
}

static inline uint32_t sonde_tracy_place_(const char *name, const char *function, const char *file,
                                          uint32_t line)
{
    return sonde_tracy_name(name, sonde_tracy_size_(name), function, sonde_tracy_size_(function),
                            file, sonde_tracy_size_(file), line);
}

/* Begins a zone whose name never changes, and so is looked up once and kept in `id`. */
SONDE_INLINE_ uint32_t sonde_tracy_site_(uint32_t *id, const char *name, const char *function,
                                         const char *file, uint32_t line, bool is_active)
{
    if (!is_active || !SONDE_RECORDING())
        return 0;
    uint32_t known = __atomic_load_n(id, __ATOMIC_ACQUIRE);
    if (__builtin_expect(!known, 0)) {
        known = sonde_tracy_place_(name, function, file, line);
        __atomic_store_n(id, known, __ATOMIC_RELEASE); /* acquired above */
    }
    return sonde_tracy_begin(known, true);
}

#define SONDE_TRACY_ID_ TracyConcat(sonde_tracy_id_, __LINE__)
#define SONDE_TRACY_SITE_(name, color, depth, active)                              \
    sonde_tracy_site_(&SONDE_TRACY_ID_, name, TracyFunction, TracyFile, TracyLine, \
                      ((void)(color), (void)(depth), (active) ? true : false))

static inline uint32_t sonde_tracy_transient_(const char *name, const char *function,
                                              const char *file, uint32_t line, bool is_active)
{
    return is_active && SONDE_RECORDING()
               ? sonde_tracy_begin(sonde_tracy_place_(name, function, file, line), true)
               : 0;
}

SONDE_INLINE_ void sonde_tracy_end_(uint32_t zone)
{
    if (__builtin_expect(zone != 0, 0))
        sonde_tracy_end(zone);
}

static inline void sonde_tracy_rename_(uint32_t zone, const char *name, size_t size)
{
    if (zone && name && size)
        sonde_tracy_rename(zone, sonde_tracy_label_(name, size));
}

/* An instant with a text that need not end in a NUL. */
static inline void sonde_tracy_note_(const char *instant, const char *text, size_t size)
{
    if (!SONDE_RECORDING())
        return;
    char room[SONDE_TRACY_ROOM_];
    size_t kept = 0;
    for (; text && kept < size && kept + 1 < sizeof room; kept++)
        room[kept] = text[kept];
    room[kept] = '\0';
    const sonde_arg arg = sonde_text("text", room);
    sonde_instant(instant, &arg, 1);
}

static inline void sonde_tracy_message_(const char *text, size_t size)
{
    sonde_tracy_note_("message", text, size);
}

static inline void sonde_tracy_whole_message_(const char *text)
{
    if (SONDE_RECORDING())
        sonde_tracy_message_(text, sonde_tracy_size_(text));
}

static inline void sonde_tracy_text_(uint32_t zone, const char *text, size_t size)
{
    if (zone)
        sonde_tracy_note_("zone text", text, size);
}

static inline void sonde_tracy_value_(uint32_t zone, uint64_t value)
{
    const sonde_arg arg = sonde_uint("value", value);
    if (zone)
        sonde_instant("zone value", &arg, 1);
}

SONDE_TRACY_PRINTF_(2)
static inline void sonde_tracy_text_of_(uint32_t zone, const char *format, ...)
{
    char room[SONDE_TRACY_ROOM_];
    if (!zone)
        return;
    SONDE_TRACY_FORMAT_(room, format);
    sonde_tracy_text_(zone, room, strlen(room));
}

SONDE_TRACY_PRINTF_(2)
static inline void sonde_tracy_name_of_(uint32_t zone, const char *format, ...)
{
    char room[SONDE_TRACY_ROOM_];
    if (!zone)
        return;
    SONDE_TRACY_FORMAT_(room, format);
    sonde_tracy_rename_(zone, room, strlen(room));
}

SONDE_TRACY_PRINTF_(1) static inline uint32_t sonde_tracy_section_(const char *format, ...)
{
    char room[SONDE_TRACY_ROOM_];
    if (!SONDE_RECORDING())
        return 0;
    SONDE_TRACY_FORMAT_(room, format);
    return sonde_tracy_begin(sonde_tracy_label_(room, strlen(room)), false);
}

/* A function, so that a caller may ignore what it returns. */
static inline int sonde_tracy_false_(void)
{
    return 0;
}

#endif

/* Tracy names the thread in the kernel too, and does so even without TRACY_ENABLE. */
static inline void sonde_tracy_thread_name_(const char *name)
{
    if (name)
        prctl(PR_SET_NAME, name, 0UL, 0UL, 0UL);
    SONDE_TRACY_ON_(sonde_thread_name(name);)
}

#endif
