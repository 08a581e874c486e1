/* Tracy's macros for CUDA, which record nothing here: `sonde record --gpu` sees the device's work
 * without them. This is not Tracy's file. See docs/tracy.md. */
#ifndef SONDE_TRACY_TRACYCUDA_HPP
#define SONDE_TRACY_TRACYCUDA_HPP

#include "Tracy.hpp"

namespace tracy
{
class CUDACtx
{
};
} // namespace tracy

#define TracyCUDAContext(...) ::tracy::sonde_context_<::tracy::CUDACtx>()
#define TracyCUDAContextName(...)
#define TracyCUDAStartProfiling(...)
#define TracyCUDAStopProfiling(...)
#define TracyCUDACollect(...)
#define TracyCUDAContextDestroy(...)

#endif
