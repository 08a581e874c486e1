/* Tracy's C API, recorded by Sonde. This is not Tracy's file. See docs/tracy.md.
 *
 * Without TRACY_ENABLE the macros vanish with their arguments. Those that end in a semicolon do so
 * in Tracy too, and programs leave theirs out. */
#ifndef SONDE_TRACY_TRACYC_H
#define SONDE_TRACY_TRACYC_H

#include "../common/sonde_support.h"

#ifdef TRACY_ENABLE
#include "../common/sonde_functions.h"
#else
typedef const void *TracyCZoneCtx;
#define TracyCLockCtx(lock)
#define TracyCSharedLockCtx(lock)
#endif

typedef void *TracyCLockCtx;
typedef void *TracyCSharedLockCtx;

enum TracyPlotFormatEnum {
    TracyPlotFormatNumber,
    TracyPlotFormatMemory,
    TracyPlotFormatPercentage,
    TracyPlotFormatWatt
};

static inline void ___tracy_set_thread_name(const char *name)
{
    sonde_tracy_thread_name_(name);
}

#define TracyCSetThreadName(name) ___tracy_set_thread_name(name);
#define TracyCIsConnected SONDE_TRACY_EITHER_(___tracy_connected(), 0)
#define TracyCIsStarted SONDE_TRACY_EITHER_(1, 0)

/* Zones. N stands for a name, C for a colour, and S for the depth of a call stack. */

#define TracyCZoneNCS(zone, name, color, depth, active) \
    SONDE_TRACY_ON_(static uint32_t SONDE_TRACY_ID_;    \
                    TracyCZoneCtx zone =                \
                        sonde_tracy_context_(SONDE_TRACY_SITE_(name, color, depth, active));)
#define TracyCZoneNC(zone, name, color, active) TracyCZoneNCS(zone, name, color, 0, active)
#define TracyCZoneNS(zone, name, depth, active) TracyCZoneNCS(zone, name, 0, depth, active)
#define TracyCZoneCS(zone, color, depth, active) TracyCZoneNCS(zone, "", color, depth, active)
#define TracyCZoneN(zone, name, active) TracyCZoneNCS(zone, name, 0, 0, active)
#define TracyCZoneC(zone, color, active) TracyCZoneNCS(zone, "", color, 0, active)
#define TracyCZoneS(zone, depth, active) TracyCZoneNCS(zone, "", 0, depth, active)
#define TracyCZone(zone, active) TracyCZoneNCS(zone, "", 0, 0, active)
#define TracyCZoneEnd(zone) SONDE_TRACY_ON_(___tracy_emit_zone_end(zone);)

#define TracyCZoneName(zone, name, size) SONDE_TRACY_ON_(___tracy_emit_zone_name(zone, name, size);)
#define TracyCZoneText(zone, text, size) SONDE_TRACY_ON_(___tracy_emit_zone_text(zone, text, size);)
#define TracyCZoneValue(zone, value) SONDE_TRACY_ON_(___tracy_emit_zone_value(zone, value);)
#define TracyCZoneNameF(zone, ...) \
    SONDE_TRACY_ON_(sonde_tracy_name_of_(sonde_tracy_zone_(zone), __VA_ARGS__);)
#define TracyCZoneTextF(zone, ...) \
    SONDE_TRACY_ON_(sonde_tracy_text_of_(sonde_tracy_zone_(zone), __VA_ARGS__);)

#define TracyCFiberEnter(name) SONDE_TRACY_ON_(((void)(name), sonde_tracy_fiber(true));)
#define TracyCFiberLeave SONDE_TRACY_ON_(sonde_tracy_fiber(false);)

/* Frames, plots and messages */

#define TracyCFrameMark TracyCFrameMarkNamed(SONDE_TRACY_NULL_)
#define TracyCFrameMarkNamed(name) SONDE_TRACY_ON_(___tracy_emit_frame_mark(name);)
#define TracyCFrameMarkStart(name) SONDE_TRACY_ON_(___tracy_emit_frame_mark_start(name);)
#define TracyCFrameMarkEnd(name) SONDE_TRACY_ON_(___tracy_emit_frame_mark_end(name);)

#define TracyCPlot(name, value) SONDE_TRACY_ON_(___tracy_emit_plot(name, value);)
#define TracyCPlotF(name, value) SONDE_TRACY_ON_(___tracy_emit_plot_float(name, value);)
#define TracyCPlotI(name, value) SONDE_TRACY_ON_(___tracy_emit_plot_int(name, value);)

#define TracyCMessageCS(text, size, color, depth) \
    SONDE_TRACY_ON_(((void)(color), (void)(depth), sonde_tracy_message_(text, size)))
#define TracyCMessageC(text, size, color) TracyCMessageCS(text, size, color, 0)
#define TracyCMessageS(text, size, depth) TracyCMessageCS(text, size, 0, depth)
#define TracyCMessage(text, size) TracyCMessageCS(text, size, 0, 0)
#define TracyCMessageLCS(text, color, depth) \
    SONDE_TRACY_ON_(((void)(color), (void)(depth), sonde_tracy_whole_message_(text)))
#define TracyCMessageLC(text, color) TracyCMessageLCS(text, color, 0)
#define TracyCMessageLS(text, depth) TracyCMessageLCS(text, 0, depth)
#define TracyCMessageL(text) TracyCMessageLCS(text, 0, 0)
#define TracyCAppInfo(text, size) SONDE_TRACY_ON_(sonde_tracy_message_(text, size);)

/* The rest record nothing. */

#define SONDE_TRACY_SKIP_(...) SONDE_TRACY_ON_(SONDE_TRACY_UNUSED_(__VA_ARGS__);)

#define TracyCZoneColor(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCPlotConfig(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCFrameImage(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCBeginSamplingProfiling() SONDE_TRACY_EITHER_(sonde_tracy_false_(), 0)
#define TracyCEndSamplingProfiling() SONDE_TRACY_UNUSED_(0)

#define TracyCAlloc(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCAllocN(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCAllocS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCAllocNS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCFree(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCFreeN(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCFreeS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCFreeNS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCMemoryDiscard(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCMemoryDiscardS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCSecureAlloc(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCSecureAllocN(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCSecureAllocS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCSecureAllocNS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCSecureFree(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCSecureFreeN(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCSecureFreeS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCSecureFreeNS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyCSecureMemoryDiscard(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCSecureMemoryDiscardS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)

#define TracyCLockAnnounce(lock) SONDE_TRACY_ON_((lock) = &(lock);)
#define TracyCLockBeforeLock(lock) SONDE_TRACY_ON_(((void)(lock), sonde_tracy_false_());)
#define TracyCLockAfterLock(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCLockAfterTryLock(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCLockAfterUnlock(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCLockMark(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCLockCustomName(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCLockTerminate(...) SONDE_TRACY_SKIP_(__VA_ARGS__)

#define TracyCSharedLockAnnounce(lock) TracyCLockAnnounce(lock)
#define TracyCSharedLockBeforeLock(lock) TracyCLockBeforeLock(lock)
#define TracyCSharedLockBeforeSharedLock(lock) TracyCLockBeforeLock(lock)
#define TracyCSharedLockAfterLock(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCSharedLockAfterTryLock(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCSharedLockAfterUnlock(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCSharedLockAfterSharedLock(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCSharedLockAfterTrySharedLock(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCSharedLockAfterSharedUnlock(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCSharedLockMark(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCSharedLockCustomName(...) SONDE_TRACY_SKIP_(__VA_ARGS__)
#define TracyCSharedLockTerminate(...) SONDE_TRACY_SKIP_(__VA_ARGS__)

#endif
