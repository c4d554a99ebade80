#include "kernels/engines/quantization.h"

#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

constexpr int64_t kChunk = 512;

bool IsInteger(DType dtype) { return WorkingType(dtype) == PTERUN_INT64; }

// Fills `to` with element(value, scale, zero_point), through dense chunks of Value and Result.
// A chunk that has one scale gets its own loop, so that work on the scale is hoisted from it.
template <typename Result, DType kResult, typename Value, DType kValue, typename Element>
void MapChunks(const Tensor& to, const Tensor& from, const Quantization& quantization,
               const Element& element) {
  const Tensor scales = Broadcast(quantization.scales, Sizes(to));
  const Tensor zero_points = Broadcast(quantization.zero_points, Sizes(to));
  const Converter read = FindConverter(kValue, from.dtype),
                  write = FindConverter(to.dtype, kResult);
  const Converter read_scales = FindConverter(PTERUN_FLOAT32, scales.dtype);
  const Converter read_zero_points = FindConverter(PTERUN_FLOAT32, zero_points.dtype);
  const StridedLoop loop({&to, &from, &scales, &zero_points});
  const StridedLoop::Offsets& steps = loop.steps();
  const bool is_uniform = steps[2] == 0 && steps[3] == 0;
  const bool reads_directly = from.dtype == kValue && steps[1] == 1;
  const std::array data = {to.data, from.data, scales.data, zero_points.data};
  const std::array sizes = {ElementSize(to.dtype), ElementSize(from.dtype),
                            ElementSize(scales.dtype), ElementSize(zero_points.dtype)};

  loop.WalkInParallel([&](const StridedLoop::Offsets& at, int64_t length) {
    Result converted_results[kChunk];
    Value converted_values[kChunk];
    float scale[kChunk], zero_point[kChunk];
    for (int64_t done = 0; done < length; done += kChunk) {
      const int64_t count = std::min(kChunk, length - done), parameters = is_uniform ? 1 : count;
      const auto address = [&](int operand) -> void* {
        const int64_t offset = at[operand] + done * steps[operand];
        return static_cast<std::byte*>(data[operand]) + offset * sizes[operand];
      };
      read_scales(scale, 1, address(2), steps[2], parameters);
      read_zero_points(zero_point, 1, address(3), steps[3], parameters);
      void* const target = address(0);
      const void* const source = address(1);
      if (!reads_directly) read(converted_values, 1, source, steps[1], count);
      const Value* values = reads_directly ? static_cast<const Value*>(source) : converted_values;
      Result* results = to.dtype == kResult ? static_cast<Result*>(target) : converted_results;
      if (is_uniform) {
        const float one_scale = scale[0], one_zero_point = zero_point[0];
        for (int64_t i = 0; i < count; ++i)
          results[i] = element(values[i], one_scale, one_zero_point);
      } else {
        for (int64_t i = 0; i < count; ++i)
          results[i] = element(values[i], scale[i], zero_point[i]);
      }
      if (to.dtype != kResult) write(target, 1, results, 1, count);
    }
  });
}

}  // namespace

QuantizedRange CheckedRange(DType dtype, int64_t min, int64_t max) {
  if (!IsInteger(dtype)) Fail("cannot quantize to ", DTypeName(dtype));
  const int64_t values = int64_t{1} << 8 * std::min<int64_t>(ElementSize(dtype), 4);
  const int64_t lowest = dtype == PTERUN_UINT8 || dtype == PTERUN_UINT16 ? 0 : -values / 2;
  if (min > max || min < lowest || max >= lowest + values) {
    Fail("the range ", min, " to ", max, " is not within ", lowest, " to ", lowest + values - 1);
  }
  return {int32_t(min), int32_t(max)};
}

Tensor NoZeroPoints() {
  static float zero = 0;
  return DenseTensor(&zero, PTERUN_FLOAT32, {});
}

// Upstream multiplies by the reciprocal, and dividing would round some values the other way.
void QuantizeTensor(const Tensor& to, const Tensor& from, const Quantization& quantization,
                    QuantizedRange range) {
  const auto quantize = [range](auto value, float scale, float zero_point) {
    return QuantizeScaled(float(value * (1 / scale)), zero_point, range);
  };
  if (from.dtype == PTERUN_FLOAT64) {
    MapChunks<int32_t, PTERUN_INT32, double, PTERUN_FLOAT64>(to, from, quantization, quantize);
  } else {
    MapChunks<int32_t, PTERUN_INT32, float, PTERUN_FLOAT32>(to, from, quantization, quantize);
  }
}

void DequantizeTensor(const Tensor& to, const Tensor& from, const Quantization& quantization) {
  MapChunks<float, PTERUN_FLOAT32, float, PTERUN_FLOAT32>(
      to, from, quantization,
      [](float value, float scale, float zero_point) { return (value - zero_point) * scale; });
}

void RequireFloating(const Tensor& tensor, const char* what) {
  if (!IsFloating(tensor.dtype)) {
    Fail(what, " is ", DTypeName(tensor.dtype), ", but must have a floating-point dtype");
  }
}

void RequireInteger(const Tensor& tensor, const char* what) {
  if (!IsInteger(tensor.dtype)) {
    Fail(what, " is ", DTypeName(tensor.dtype), ", but must have an integer dtype");
  }
}

void RequireDType(const Tensor& tensor, const Argument& dtype, const char* what) {
  if (!dtype.is_none() && dtype.integer() != tensor.dtype) {
    Fail(what, " is ", DTypeName(tensor.dtype), ", but the call names ScalarType ",
         dtype.integer());
  }
}

}  // namespace pterun
