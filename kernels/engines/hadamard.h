#pragma once

#include "runtime/support/tensor.h"

namespace pterun {

// Whether the length is 2^n or 28 * 2^n.
bool HasHadamardTransform(int64_t length);

// In place, on each run of `length` elements of a dense float32 or float64 tensor. The result is
// divided by the square root of 2^n alone.
void HadamardTransform(const Tensor& rows, int64_t length);

}  // namespace pterun
