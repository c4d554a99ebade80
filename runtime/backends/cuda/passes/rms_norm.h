#pragma once

#include "runtime/support/schema.h"

namespace pterun::cuda {

// input * rsqrt(mean(input * input) + eps) * weight, along the last axis, in float32. The weight
// may be none.
inline constexpr Schema kRmsNorm{"pterun::cuda_rms_norm", "input weight eps"};

}  // namespace pterun::cuda
