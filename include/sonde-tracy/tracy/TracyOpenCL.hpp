/* Tracy's macros for OpenCL, which record nothing here: `sonde record --gpu` sees the device's work
 * without them. This is not Tracy's file. See docs/tracy.md. */
#ifndef SONDE_TRACY_TRACYOPENCL_HPP
#define SONDE_TRACY_TRACYOPENCL_HPP

#include "Tracy.hpp"

namespace tracy
{
class OpenCLCtx
{
};
} // namespace tracy

using TracyCLCtx = tracy::OpenCLCtx *;

#define TracyCLContext(...) ::tracy::sonde_context_<::tracy::OpenCLCtx>()
#define TracyCLZone(...)
#define TracyCLZoneC(...)
#define TracyCLZoneS(...)
#define TracyCLZoneCS(...)
#define TracyCLNamedZone(...)
#define TracyCLNamedZoneC(...)
#define TracyCLNamedZoneS(...)
#define TracyCLNamedZoneCS(...)
#define TracyCLZoneTransient(...)
#define TracyCLZoneTransientS(...)
#define TracyCLContextName(...)
#define TracyCLZoneSetEvent(...)
#define TracyCLNamedZoneSetEvent(...)
#define TracyCLCollect(...)
#define TracyCLDestroy(...)

#endif
