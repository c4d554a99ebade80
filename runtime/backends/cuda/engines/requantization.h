// Layers from int8 to int8, as float32 products between two element-wise launches. Their calls
// begin (input, weight, scales, bias?, min?, max?, factor, zero_point).
#pragma once

#include "runtime/backends/cuda/device/epilogue.h"
#include "runtime/backends/cuda/work.h"

namespace pterun::cuda {

// (input - zero_point) * factor, dense in this order.
Tensor ReadRealInput(Work& work, DimSpan order = {});

// The bias and the bounds, which lie within int8.
Epilogue ReadInt8Epilogue(Work& work, int64_t channels);

// Rounds the finished sums into output 0, which has their shape.
void WriteRounded(Work& work, const Tensor& sums);

}  // namespace pterun::cuda
