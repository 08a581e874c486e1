/* What programs use of Tracy's namespace, apart from its colours. */
#ifndef SONDE_TRACY_CLASSES_HPP
#define SONDE_TRACY_CLASSES_HPP

#include "../tracy/TracyC.h"

/* Keeps a member from meeting that of a real Tracy in the same process. */
#define SONDE_TRACY_OWN_ __attribute__((visibility("hidden")))

namespace tracy
{

static inline void SetThreadName(const char *name)
{
    sonde_tracy_thread_name_(name);
}

static inline void SetThreadNameWithHint(const char *name, int32_t)
{
    sonde_tracy_thread_name_(name);
}

/* A GPU's context. Programs take NULL for a failure. */
template <class Context> static inline Context *sonde_context_()
{
    SONDE_TRACY_ON_(static Context context;)
    return SONDE_TRACY_EITHER_(&context, nullptr);
}

#ifdef TRACY_ENABLE

enum class PlotFormatType : uint8_t {
    Number,
    Memory,
    Percentage
};

enum class MessageSeverity : uint8_t {
    Trace,
    Debug,
    Info,
    Warning,
    Error,
    Fatal
};

struct SourceLocationData {
    const char *name;
    const char *function;
    const char *file;
    uint32_t line;
    uint32_t color;
};

template <class Mutex> using Lockable = Mutex;
template <class Mutex> using SharedLockable = Mutex;

class ScopedZone
{
  public:
    SONDE_TRACY_OWN_ explicit ScopedZone(TracyCZoneCtx begun) : zone_(begun.id)
    {
    }

    SONDE_TRACY_OWN_ ScopedZone(const SourceLocationData *place, int32_t, bool is_active)
        : zone_(is_active ? sonde_tracy_transient_(place->name, place->function, place->file,
                                                   place->line, true)
                          : 0)
    {
    }

    /* A second argument is a depth. Before Tracy 0.12, a bool there said whether to record. */
    template <class Second = int32_t>
    SONDE_TRACY_OWN_ ScopedZone(const SourceLocationData *place, Second second = 0)
        : ScopedZone(place, 0, is_active_by(second))
    {
    }

    SONDE_TRACY_OWN_ ScopedZone(uint32_t line, const char *file, size_t file_size,
                                const char *function, size_t function_size, const char *name,
                                size_t name_size, uint32_t, int32_t, bool is_active)
        : zone_(is_active
                    ? sonde_tracy_begin(sonde_tracy_name(name, name_size, function, function_size,
                                                         file, file_size, line),
                                        true)
                    : 0)
    {
    }

    /* A colour or a depth may come before the bool, and all may be left out. */
    template <class First = int32_t, class Second = int32_t>
    SONDE_TRACY_OWN_ ScopedZone(uint32_t line, const char *file, size_t file_size,
                                const char *function, size_t function_size, const char *name,
                                size_t name_size, First first = 0, Second second = 0)
        : ScopedZone(line, file, file_size, function, function_size, name, name_size, 0, 0,
                     is_active_by(first) && is_active_by(second))
    {
    }

    ScopedZone(const ScopedZone &) = delete;
    ScopedZone &operator=(const ScopedZone &) = delete;

    SONDE_TRACY_OWN_ ~ScopedZone()
    {
        sonde_tracy_end_(zone_);
    }

    SONDE_TRACY_OWN_ void Name(const char *name, size_t size)
    {
        sonde_tracy_rename_(zone_, name, size);
    }

    SONDE_TRACY_OWN_ void Text(const char *text, size_t size)
    {
        sonde_tracy_text_(zone_, text, size);
    }

    SONDE_TRACY_OWN_ SONDE_TRACY_PRINTF_(2) void NameFmt(const char *format, ...)
    {
        char room[SONDE_TRACY_ROOM_];
        if (!zone_)
            return;
        SONDE_TRACY_FORMAT_(room, format);
        Name(room, strlen(room));
    }

    SONDE_TRACY_OWN_ SONDE_TRACY_PRINTF_(2) void TextFmt(const char *format, ...)
    {
        char room[SONDE_TRACY_ROOM_];
        if (!zone_)
            return;
        SONDE_TRACY_FORMAT_(room, format);
        Text(room, strlen(room));
    }

    SONDE_TRACY_OWN_ void Value(uint64_t value)
    {
        sonde_tracy_value_(zone_, value);
    }

    SONDE_TRACY_OWN_ void Color(uint32_t)
    {
    }

    SONDE_TRACY_OWN_ bool IsActive() const
    {
        return zone_ != 0;
    }

  private:
    SONDE_TRACY_OWN_ static bool is_active_by(bool is_active)
    {
        return is_active;
    }

    template <class Other> SONDE_TRACY_OWN_ static bool is_active_by(Other)
    {
        return true;
    }

    uint32_t zone_;
};

/* Sonde needs no start, and has every event when the program ends. */
class Profiler
{
  public:
    SONDE_TRACY_OWN_ bool IsConnected() const
    {
        return ___tracy_connected() != 0;
    }

    SONDE_TRACY_OWN_ void RequestShutdown()
    {
    }

    SONDE_TRACY_OWN_ bool HasShutdownFinished() const
    {
        return true;
    }
};

static inline Profiler &GetProfiler()
{
    return *sonde_context_<Profiler>();
}

static inline bool ProfilerAvailable()
{
    return true;
}

static inline bool IsProfilerStarted()
{
    return true;
}

static inline void StartupProfiler()
{
}

static inline void ShutdownProfiler()
{
}

static inline void sonde_log_(const char *text)
{
    sonde_tracy_whole_message_(text);
}

static inline void sonde_log_(size_t size, const char *text)
{
    sonde_tracy_message_(text, size);
}

template <class... Values> static inline void sonde_ignore_(Values...)
{
}

#endif

} // namespace tracy

#endif
