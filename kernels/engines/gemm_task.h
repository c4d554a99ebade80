// One band of a product's rows by one panel of its columns.
#pragma once

#include "kernels/engines/gemm.h"

namespace pterun::gemm_internal {

// The most steps of the shared axis that a tile takes at once.
inline constexpr int64_t kPartSteps = 1024;
inline constexpr int64_t kBandRows = 96;
// Enough to pay for handing a task out. A band of more rows has at most this many products.
inline constexpr int64_t kMinTaskProducts = 1 << 17;

// A tap beside the image reads `padding`, which has kPartSteps words.
void RunTask(const Gemm& gemm, const Word* padding, int64_t batch, int64_t panel, int64_t first_row,
             int64_t rows);

}  // namespace pterun::gemm_internal
