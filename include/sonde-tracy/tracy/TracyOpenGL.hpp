/* Tracy's macros for OpenGL, which record nothing here.
 * This is not Tracy's file. See docs/tracy.md. */
#ifndef SONDE_TRACY_TRACYOPENGL_HPP
#define SONDE_TRACY_TRACYOPENGL_HPP

#include "Tracy.hpp"

#define TracyGpuContext
#define TracyGpuCollect
#define TracyGpuZone(...)
#define TracyGpuZoneC(...)
#define TracyGpuZoneS(...)
#define TracyGpuZoneCS(...)
#define TracyGpuNamedZone(...)
#define TracyGpuNamedZoneC(...)
#define TracyGpuNamedZoneS(...)
#define TracyGpuNamedZoneCS(...)
#define TracyGpuZoneTransient(...)
#define TracyGpuZoneTransientS(...)
#define TracyGpuContextName(...)

#endif
