// A transposed convolution multiplies a batch of input pixels by the weights of all taps at once,
// and adds each product to the output pixel under its tap. No product with a zero is ever formed,
// whatever the stride.
#pragma once

#include "kernels/engines/convolver.h"

namespace pterun {

// The scratch memory that it needs, in floats.
int64_t CountTransposedProducts(const Convolver& job);

// Adds to what the output holds.
void AddTransposed(const Convolver& job, const float* packed, float* products);

}  // namespace pterun
