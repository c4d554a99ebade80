// Pooling of row-major float32 images, with vectors along their lines.
#pragma once

#include "kernels/engines/pool_windows.h"

namespace pterun::pooling {

// For windows that `are_planes`. It gives averages if there is a divisor, and otherwise maxima.
// It only takes scratch memory while planning.
void PoolPlanes(Workspace& space, const Windows& windows, float* to, const float* from,
                const std::optional<Divisor>& divisor);

}  // namespace pterun::pooling
