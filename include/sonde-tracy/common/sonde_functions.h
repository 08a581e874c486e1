/* The functions behind Tracy's C macros, which programs call for names that they make at run time.
 * They are static, so they never meet those of a real Tracy in the same process. */
#ifndef SONDE_TRACY_FUNCTIONS_H
#define SONDE_TRACY_FUNCTIONS_H

#include "sonde_support.h"

struct ___tracy_source_location_data {
    const char *name;
    const char *function;
    const char *file;
    uint32_t line;
    uint32_t color;
};

typedef struct ___tracy_c_zone_context {
    uint32_t id;
    int32_t active;
} TracyCZoneCtx;

SONDE_INLINE_ TracyCZoneCtx sonde_tracy_context_(uint32_t zone)
{
    const TracyCZoneCtx context = {zone, zone ? 1 : 0};
    return context;
}

SONDE_INLINE_ uint32_t sonde_tracy_zone_(TracyCZoneCtx context)
{
    return context.active ? context.id : 0;
}

static inline TracyCZoneCtx
___tracy_emit_zone_begin(const struct ___tracy_source_location_data *place, int32_t active)
{
    return sonde_tracy_context_(active ? sonde_tracy_transient_(place->name, place->function,
                                                                place->file, place->line, true)
                                       : 0);
}

static inline TracyCZoneCtx
___tracy_emit_zone_begin_callstack(const struct ___tracy_source_location_data *place, int32_t depth,
                                   int32_t active)
{
    (void)depth;
    return ___tracy_emit_zone_begin(place, active);
}

/* These two end with a colour from Tracy 0.11 on. */
static inline uint64_t ___tracy_alloc_srcloc(uint32_t line, const char *file, size_t file_size,
                                             const char *function, size_t function_size, ...)
{
    return sonde_tracy_name("", 0, function, function_size, file, file_size, line);
}

static inline uint64_t ___tracy_alloc_srcloc_name(uint32_t line, const char *file, size_t file_size,
                                                  const char *function, size_t function_size,
                                                  const char *name, size_t name_size, ...)
{
    return sonde_tracy_name(name, name_size, function, function_size, file, file_size, line);
}

static inline TracyCZoneCtx ___tracy_emit_zone_begin_alloc(uint64_t place, int32_t active)
{
    return sonde_tracy_context_(active ? sonde_tracy_begin(SONDE_TRACY_AS_(uint32_t, place), true)
                                       : 0);
}

static inline TracyCZoneCtx ___tracy_emit_zone_begin_alloc_callstack(uint64_t place, int32_t depth,
                                                                     int32_t active)
{
    (void)depth;
    return ___tracy_emit_zone_begin_alloc(place, active);
}

static inline void ___tracy_emit_zone_end(TracyCZoneCtx context)
{
    sonde_tracy_end_(sonde_tracy_zone_(context));
}

static inline void ___tracy_emit_zone_text(TracyCZoneCtx context, const char *text, size_t size)
{
    sonde_tracy_text_(sonde_tracy_zone_(context), text, size);
}

static inline void ___tracy_emit_zone_name(TracyCZoneCtx context, const char *name, size_t size)
{
    sonde_tracy_rename_(sonde_tracy_zone_(context), name, size);
}

static inline void ___tracy_emit_zone_value(TracyCZoneCtx context, uint64_t value)
{
    sonde_tracy_value_(sonde_tracy_zone_(context), value);
}

static inline void ___tracy_emit_zone_color(TracyCZoneCtx context, uint32_t color)
{
    SONDE_TRACY_UNUSED_(context, color);
}

static inline void ___tracy_emit_frame_mark(const char *name)
{
    if (SONDE_RECORDING())
        sonde_tracy_frame(name, SONDE_TRACY_FRAME_NEXT_);
}

static inline void ___tracy_emit_frame_mark_start(const char *name)
{
    if (SONDE_RECORDING())
        sonde_tracy_frame(name, SONDE_TRACY_FRAME_START_);
}

static inline void ___tracy_emit_frame_mark_end(const char *name)
{
    if (SONDE_RECORDING())
        sonde_tracy_frame(name, SONDE_TRACY_FRAME_END_);
}

static inline void ___tracy_emit_plot(const char *name, double value)
{
    if (SONDE_RECORDING())
        sonde_counter(name, value);
}

static inline void ___tracy_emit_plot_float(const char *name, float value)
{
    ___tracy_emit_plot(name, SONDE_TRACY_AS_(double, value));
}

static inline void ___tracy_emit_plot_int(const char *name, int64_t value)
{
    ___tracy_emit_plot(name, SONDE_TRACY_AS_(double, value));
}

static inline int32_t ___tracy_connected(void)
{
    return SONDE_RECORDING() ? 1 : 0;
}

static inline void ___tracy_startup_profiler(void)
{
}

static inline void ___tracy_shutdown_profiler(void)
{
}

#endif
