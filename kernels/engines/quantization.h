// Affine quantization: real = (quantized - zero_point) * scale, computed in float32.
#pragma once

#include "kernels/core/convert.h"

namespace pterun {

struct QuantizedRange {
  int32_t min;
  int32_t max;
};

// Checks that the range is not empty, and that `dtype` is an integer type that holds it.
QuantizedRange CheckedRange(DType dtype, int64_t min, int64_t max);

// Rounds ties to even and saturates. NaN gives the lowest value.
inline int32_t QuantizeScaled(float scaled, float zero_point, QuantizedRange range) {
  // Adding 2^23 drops the fraction. Unlike nearbyint() it vectorizes on every x86-64.
  const float size = __builtin_fabsf(scaled);
  const float whole = size < 0x1p23f ? (size + 0x1p23f) - 0x1p23f : size;
  const float value = __builtin_copysignf(whole, scaled) + zero_point;
  const bool is_inside = (value > float(range.min)) & (value < float(range.max));
  const int32_t inside = int32_t(is_inside ? value : 0.0f);
  return is_inside ? inside : value >= float(range.max) ? range.max : range.min;
}

// Both broadcast to the shape of what they describe, and may have any dtype.
struct Quantization {
  Tensor scales;
  Tensor zero_points;
};

// A zero with no axes, for zero points that are left out.
Tensor NoZeroPoints();

// `to` must be dense in some order.
void QuantizeTensor(const Tensor& to, const Tensor& from, const Quantization&, QuantizedRange);
void DequantizeTensor(const Tensor& to, const Tensor& from, const Quantization&);

void RequireFloating(const Tensor& tensor, const char* what);
void RequireInteger(const Tensor& tensor, const char* what);

// A ScalarType argument, unless it is none, must name the tensor's dtype.
void RequireDType(const Tensor& tensor, const Argument& dtype, const char* what);

}  // namespace pterun
