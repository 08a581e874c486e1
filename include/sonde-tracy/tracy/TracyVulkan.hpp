/* Tracy's macros for Vulkan, which record nothing here: `sonde record --gpu` sees the device's work
 * without them. This is not Tracy's file. See docs/tracy.md. */
#ifndef SONDE_TRACY_TRACYVULKAN_HPP
#define SONDE_TRACY_TRACYVULKAN_HPP

#include "Tracy.hpp"

namespace tracy
{
class VkCtx
{
};
} // namespace tracy

using TracyVkCtx = tracy::VkCtx *;

#define TracyVkContext(...) ::tracy::sonde_context_<::tracy::VkCtx>()
#define TracyVkContextCalibrated(...) ::tracy::sonde_context_<::tracy::VkCtx>()
#define TracyVkContextHostCalibrated(...) ::tracy::sonde_context_<::tracy::VkCtx>()
#define TracyVkZone(...)
#define TracyVkZoneC(...)
#define TracyVkZoneS(...)
#define TracyVkZoneCS(...)
#define TracyVkNamedZone(...)
#define TracyVkNamedZoneC(...)
#define TracyVkNamedZoneS(...)
#define TracyVkNamedZoneCS(...)
#define TracyVkZoneTransient(...)
#define TracyVkZoneTransientS(...)
#define TracyVkContextName(...)
#define TracyVkCollect(...)
#define TracyVkCollectHost(...)
#define TracyVkDestroy(...)

#endif
