/* Tracy's C++ API, recorded by Sonde. This is not Tracy's file. See docs/tracy.md.
 *
 * Without TRACY_ENABLE the macros vanish with their arguments. */
#ifndef SONDE_TRACY_TRACY_HPP
#define SONDE_TRACY_TRACY_HPP

#include "../common/sonde_classes.hpp"
#include "../common/sonde_colors.hpp"
#include "TracyC.h"

#define TracyIsConnected SONDE_TRACY_EITHER_((___tracy_connected() != 0), false)
#define TracyIsStarted SONDE_TRACY_EITHER_(true, false)

/* Zones. N stands for a name, C for a colour, and S for the depth of a call stack. */

#define ZoneNamedNCS(zone, name, color, depth, active)                         \
    SONDE_TRACY_ON_(static uint32_t SONDE_TRACY_ID_; ::tracy::ScopedZone zone{ \
        sonde_tracy_context_(SONDE_TRACY_SITE_(name, color, depth, active))})
#define ZoneNamedNC(zone, name, color, active) ZoneNamedNCS(zone, name, color, 0, active)
#define ZoneNamedNS(zone, name, depth, active) ZoneNamedNCS(zone, name, 0, depth, active)
#define ZoneNamedCS(zone, color, depth, active) ZoneNamedNCS(zone, "", color, depth, active)
#define ZoneNamedN(zone, name, active) ZoneNamedNCS(zone, name, 0, 0, active)
#define ZoneNamedC(zone, color, active) ZoneNamedNCS(zone, "", color, 0, active)
#define ZoneNamedS(zone, depth, active) ZoneNamedNCS(zone, "", 0, depth, active)
#define ZoneNamed(zone, active) ZoneNamedNCS(zone, "", 0, 0, active)

/* Programs use Tracy's name for this variable, and nest such zones under -Wshadow. */
/* clang-format off */
#define SuppressVarShadowWarning(declaration) \
    _Pragma("GCC diagnostic push") \
    _Pragma("GCC diagnostic ignored \"-Wshadow\"") \
    declaration; \
    _Pragma("GCC diagnostic pop")
/* clang-format on */
#define ZoneScopedNCS(name, color, depth) \
    SONDE_TRACY_ON_(                      \
        SuppressVarShadowWarning(ZoneNamedNCS(___tracy_scoped_zone, name, color, depth, true)))
#define ZoneScopedNC(name, color) ZoneScopedNCS(name, color, 0)
#define ZoneScopedNS(name, depth) ZoneScopedNCS(name, 0, depth)
#define ZoneScopedCS(color, depth) ZoneScopedNCS("", color, depth)
#define ZoneScopedN(name) ZoneScopedNCS(name, 0, 0)
#define ZoneScopedC(color) ZoneScopedNCS("", color, 0)
#define ZoneScopedS(depth) ZoneScopedNCS("", 0, depth)
#define ZoneScoped ZoneScopedNCS("", 0, 0)

#define ZoneTransientNC(zone, name, color, active)                                        \
    SONDE_TRACY_ON_(::tracy::ScopedZone zone{sonde_tracy_context_(sonde_tracy_transient_( \
        name, TracyFunction, TracyFile, TracyLine, ((void)(color), (active) ? true : false)))})
#define ZoneTransientNS(zone, name, depth, active) ZoneTransientNC(zone, name, depth, active)
#define ZoneTransientN(zone, name, active) ZoneTransientNC(zone, name, 0, active)
#define ZoneTransientS(zone, depth, active) ZoneTransientNC(zone, "", depth, active)
#define ZoneTransient(zone, active) ZoneTransientNC(zone, "", 0, active)

#define ZoneNameV(zone, name, size) SONDE_TRACY_ON_((zone).Name(name, size))
#define ZoneTextV(zone, text, size) SONDE_TRACY_ON_((zone).Text(text, size))
#define ZoneNameVF(zone, ...) SONDE_TRACY_ON_((zone).NameFmt(__VA_ARGS__))
#define ZoneTextVF(zone, ...) SONDE_TRACY_ON_((zone).TextFmt(__VA_ARGS__))
#define ZoneValueV(zone, value) SONDE_TRACY_ON_((zone).Value(value))
#define ZoneIsActiveV(zone) SONDE_TRACY_EITHER_((zone).IsActive(), false)
#define ZoneName(name, size) ZoneNameV(___tracy_scoped_zone, name, size)
#define ZoneText(text, size) ZoneTextV(___tracy_scoped_zone, text, size)
#define ZoneNameF(...) ZoneNameVF(___tracy_scoped_zone, __VA_ARGS__)
#define ZoneTextF(...) ZoneTextVF(___tracy_scoped_zone, __VA_ARGS__)
#define ZoneValue(value) ZoneValueV(___tracy_scoped_zone, value)
#define ZoneIsActive ZoneIsActiveV(___tracy_scoped_zone)

#define TracySectionEnter(...) SONDE_TRACY_EITHER_(sonde_tracy_section_(__VA_ARGS__), 0)
#define TracySectionEnterCategory(category, ...) \
    SONDE_TRACY_EITHER_(((void)(category), sonde_tracy_section_(__VA_ARGS__)), 0)
#define TracySectionLeave(section) SONDE_TRACY_ON_(sonde_tracy_end_(section))

#define TracyFiberEnterHint(name, group) \
    SONDE_TRACY_ON_(((void)(name), (void)(group), sonde_tracy_fiber(true)))
#define TracyFiberEnter(name) TracyFiberEnterHint(name, 0)
#define TracyFiberLeave SONDE_TRACY_ON_(sonde_tracy_fiber(false))

/* Frames, plots and messages */

#define FrameMark FrameMarkNamed(nullptr)
#define FrameMarkNamed(name) SONDE_TRACY_ON_(___tracy_emit_frame_mark(name))
#define FrameMarkStart(name) SONDE_TRACY_ON_(___tracy_emit_frame_mark_start(name))
#define FrameMarkEnd(name) SONDE_TRACY_ON_(___tracy_emit_frame_mark_end(name))

#define TracyPlot(name, ...) \
    SONDE_TRACY_ON_(___tracy_emit_plot(name, static_cast<double>(__VA_ARGS__)))

#define TracyMessageCS(text, size, color, depth) TracyCMessageCS(text, size, color, depth)
#define TracyMessageC(text, size, color) TracyCMessageC(text, size, color)
#define TracyMessageS(text, size, depth) TracyCMessageS(text, size, depth)
#define TracyMessage(text, size) TracyCMessage(text, size)
#define TracyMessageLCS(text, color, depth) TracyCMessageLCS(text, color, depth)
#define TracyMessageLC(text, color) TracyCMessageLC(text, color)
#define TracyMessageLS(text, depth) TracyCMessageLS(text, depth)
#define TracyMessageL(text) TracyCMessageL(text)
#define TracyAppInfo(text, size) TracyCMessage(text, size)
#define TracyLogString(severity, color, depth, ...) \
    SONDE_TRACY_ON_((SONDE_TRACY_UNUSED_(severity, color, depth), ::tracy::sonde_log_(__VA_ARGS__)))

/* The rest record nothing. A lock is the plain one that the program asked for. */

#define TracyLockable(type, lock) type lock
#define TracyLockableN(type, lock, name) type lock
#define TracySharedLockable(type, lock) type lock
#define TracySharedLockableN(type, lock, name) type lock
#define LockableBase(type) type
#define SharedLockableBase(type) type
#define LockMark(lock) (void)(lock)
#define LockableName(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)

#define TracyNoop SONDE_TRACY_UNUSED_(0)
#define TracySectionSetup(category, ...) \
    SONDE_TRACY_ON_(::tracy::sonde_ignore_(category, __VA_ARGS__))
#define ZoneColor(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define ZoneColorV(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define FrameImage(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyPlotConfig(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySetProgramName(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySourceCallbackRegister(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyParameterRegister(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyParameterSetup(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyParamTypeInt 0
#define TracyParamTypeBool 1
#define TracyParamTypeTrigger 2

#define TracyAlloc(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyAllocN(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyAllocS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyAllocNS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyFree(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyFreeN(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyFreeS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyFreeNS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyMemoryDiscard(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracyMemoryDiscardS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySecureAlloc(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySecureAllocN(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySecureAllocS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySecureAllocNS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySecureFree(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySecureFreeN(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySecureFreeS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySecureFreeNS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySecureMemoryDiscard(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)
#define TracySecureMemoryDiscardS(...) SONDE_TRACY_UNUSED_(__VA_ARGS__)

#endif
