// Means and variances, for the norms.
#pragma once

#include "kernels/core/workspace.h"
#include "kernels/engines/lines.h"

namespace pterun {

struct Moments {
  double mean;
  double variance;
};

// Those of each line of a dense float32 or float64 tensor. They are in the workspace, and are
// computed unless that is planning. Lines of equal elements have exact ones.
const Moments* MeasureLines(Workspace& space, const Tensor& dense, const LineLayout& layout);

// The moments of `count` equally large sets together, which lie `stride` apart.
Moments Combine(const Moments* parts, int64_t count, int64_t stride = 1);

}  // namespace pterun
