// Convolutions with few inputs or few outputs, as in first layers and in narrow groups. A tile of a
// product would spend more time finding their pixels than multiplying them.
#pragma once

#include "kernels/engines/gemm.h"

namespace pterun::gemm_internal {

// It does not depend on how many lines the images have.
bool SuitsLines(const PackedLayout& layout, const Window& window);
// That, and whether its epilogue suits too.
bool SuitsLines(const Gemm& gemm);
void ConvolveByLines(const Gemm& gemm);

}  // namespace pterun::gemm_internal
