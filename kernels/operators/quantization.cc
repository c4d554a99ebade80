// Conversions to and from quantized integers, and the choice of their parameters.

#include "kernels/engines/quantization.h"

#include <cmath>

#include "kernels/core/operator.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// What shares one scale and zero point.
enum Granularity { kPerTensor, kPerChannel, kPerToken };

// Calls that begin (input, scales, zero_points, [axis], quant_min, quant_max, dtype).
template <Granularity kGranularity>
struct AffineCall {
  static constexpr size_t kMin = kGranularity == kPerChannel ? 4 : 3, kDType = kMin + 2;

  Call call;
  const Tensor& input = call[0].tensor();

  // The shape that the parameters broadcast from.
  Dims ParameterSizes() const {
    Dims sizes = Dims::Filled(input.rank, 1);
    if constexpr (kGranularity == kPerChannel) {
      const int axis = WrapAxis(call[3].integer(), input.rank);
      if (input.rank > 0) sizes[axis] = input.sizes[axis];
    } else if constexpr (kGranularity == kPerToken) {
      for (int axis = 0; axis + 1 < input.rank; ++axis) sizes[axis] = input.sizes[axis];
    }
    return sizes;
  }

  void PlanOutput() const {
    const int64_t count = Product(ParameterSizes());
    for (const size_t index : {1, 2}) {
      if (index == 2 && call[index].is_none()) continue;
      if (const int64_t given = Numel(call[index].as_tensor()); given != count) {
        Fail("shape ", Sizes(input), " needs ", count, index == 1 ? " scales" : " zero points",
             ", but the call has ", given);
      }
      if (call[index].kind() == PTERUN_KIND_TENSOR) call.RequireLayout(index);
    }
    call.SetOutput(Sizes(input), MemoryOrder(input));
  }

  Quantization Parameters() const {
    const auto shaped = [sizes = ParameterSizes()](const Tensor& given) {
      return DenseTensor(given.data, given.dtype, sizes);
    };
    return {shaped(call[1].as_tensor()),
            call[2].is_none() ? NoZeroPoints() : shaped(call[2].as_tensor())};
  }
};

template <Granularity kGranularity>
void Quantize(Workspace& space) {
  const Call& call = space.call;
  const AffineCall<kGranularity> affine{call};
  const auto read_range = [&] {
    return CheckedRange(call.output().dtype, call[affine.kMin].integer(),
                        call[affine.kMin + 1].integer());
  };
  if (!space.is_planning()) {
    return QuantizeTensor(call.output(), affine.input, affine.Parameters(), read_range());
  }
  RequireFloating(affine.input, "the input");
  RequireDType(call.output(), call[affine.kDType], "the output");
  read_range();
  affine.PlanOutput();
}

// The range is only a note of how the input was made. The last argument is the output's dtype.
template <Granularity kGranularity>
void Dequantize(Workspace& space) {
  const Call& call = space.call;
  const AffineCall<kGranularity> affine{call};
  if (!space.is_planning())
    return DequantizeTensor(call.output(), affine.input, affine.Parameters());
  RequireInteger(affine.input, "the input");
  RequireDType(affine.input, call[affine.kDType], "the input");
  RequireFloating(call.output(), "the output");
  RequireDType(call.output(), call[affine.kDType + 1], "the output");
  affine.PlanOutput();
}

// The lowest and highest of some numbers and zero, which must have an exact quantized value.
struct Interval {
  float min = 0;
  float max = 0;

  void Add(const Interval& other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }
};

// Of `count` neighbouring elements. NaNs are passed over.
Interval FindInterval(const Tensor& tensor, int64_t first, int64_t count) {
  constexpr int64_t kLanes = 16, kChunk = 512;
  const Converter read = FindConverter(PTERUN_FLOAT32, tensor.dtype);
  float mins[kLanes] = {}, maxes[kLanes] = {}, values[kChunk];
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t length = std::min(kChunk, count - done);
    read(values, 1, ElementAt(tensor, first + done), 1, length);
    std::fill(values + length, values + RoundUp(length, kLanes), 0.0f);
    for (int64_t i = 0; i < length; i += kLanes) {
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const float value = values[i + lane];
        mins[lane] = value < mins[lane] ? value : mins[lane];
        maxes[lane] = value > maxes[lane] ? value : maxes[lane];
      }
    }
  }
  return {std::ranges::min(mins), std::ranges::max(maxes)};
}

struct Choice {
  double scale;
  int32_t zero_point;
};

double ScaleToSpan(Interval interval, QuantizedRange range) {
  return (double(interval.max) - interval.min) / (double(range.max) - range.min);
}

// For a scale at which the interval spans the range. Either end fixes the zero point, but they can
// round a tie differently, so this takes the end that upstream does.
Choice Spanning(Interval interval, QuantizedRange range, double scale) {
  const double low = range.min, high = range.max;
  const double below = interval.min / scale, above = interval.max / scale;
  const bool from_below = std::abs(low) + below < std::abs(high) - above;
  return {scale, QuantizeScaled(float(from_below ? low - below : high - above), 0, range)};
}

// PyTorch's rule for an interval that is too small: it starts at the low end of the range.
Choice WithSmallestScale(Interval interval, QuantizedRange range, float smallest) {
  const double scale = ScaleToSpan(interval, range);
  if (scale > smallest) return Spanning(interval, range, scale);
  const float steps = smallest > 0 ? -interval.min / smallest : 0;
  return {smallest, QuantizeScaled(steps, float(range.min), range)};
}

// Upstream's rule, for a call that names no smallest scale. It gives an empty interval the scale
// 0.1, and stretches one whose scale would be subnormal in float16.
Choice Stretched(Interval interval, QuantizedRange range) {
  constexpr float kSmallestScale = 6.1e-5f;
  double scale = ScaleToSpan(interval, range);
  if (std::isinf(1 / float(scale))) scale = 0.1;
  if (scale < kSmallestScale) {
    const float stretch = kSmallestScale / float(scale);
    interval = {interval.min * stretch, interval.max * stretch};
    scale = kSmallestScale;
  }
  return Spanning(interval, range, scale);
}

void WriteChoice(const Call& call, int64_t index, const Choice& choice) {
  const auto& [scale, zero_point] = choice;
  const Tensor &scales = call.output(0), &zero_points = call.output(1);
  FindConverter(scales.dtype, PTERUN_FLOAT64)(ElementAt(scales, index), 1, &scale, 1, 1);
  FindConverter(zero_points.dtype, PTERUN_INT32)(ElementAt(zero_points, index), 1, &zero_point, 1,
                                                 1);
}

void PlanChoice(const Call& call, const Dims& sizes) {
  RequireFloating(call[0].tensor(), "the input");
  RequireFloating(call.output(0), "the scale");
  call.SetOutput(sizes, {}, 0);
  call.SetOutput(sizes, {}, 1);
}

// (input, quant_min, quant_max, eps, dtype) -> (scale, zero_point)
void ChooseForTensor(Workspace& space) {
  constexpr int64_t kBlock = 1 << 15;
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const QuantizedRange range = CheckedRange(PTERUN_INT32, call[1].integer(), call[2].integer());
  if (range.min == range.max) Fail("the range holds only the value ", range.min);
  const int64_t blocks = CeilDiv(Numel(input), kBlock);
  Interval* const parts = space.Take<Interval>(blocks);
  if (space.is_planning()) {
    PlanChoice(call, {1});
    return call.RequireLayout(0, MemoryOrder(input));
  }
  ParallelFor(blocks, [&](int64_t i) {
    parts[i] =
        FindInterval(input, i * kBlock, std::min(int64_t{kBlock}, Numel(input) - i * kBlock));
  });
  Interval whole;
  for (int64_t i = 0; i < blocks; ++i) whole.Add(parts[i]);
  WriteChoice(call, 0, WithSmallestScale(whole, range, float(call[3].number())));
}

// (input, dtype) -> (scales, zero_points), always for the range of int8.
void ChooseForTokens(Workspace& space) {
  const Call& call = space.call;
  const Tensor input = AtLeastOneAxis(call[0].tensor());
  if (space.is_planning()) {
    Dims sizes = Sizes(input);
    sizes[input.rank - 1] = 1;
    PlanChoice(call, sizes);
    return call.RequireLayout(0);
  }
  const int64_t length = input.sizes[input.rank - 1];
  ParallelRanges(Numel(call.output()), length, [&](int64_t begin, int64_t end) {
    for (int64_t token = begin; token < end; ++token) {
      const Interval interval = FindInterval(input, token * length, length);
      WriteChoice(call, token, Stretched(interval, {-128, 127}));
    }
  });
}

// (a, scale, zero_point, min, max, b, scale, zero_point, min, max, scale, zero_point, min, max)
void Add(Workspace& space) {
  const Call& call = space.call;
  const Tensor &a = call[0].tensor(), &b = call[5].tensor(), &output = call.output();
  const QuantizedRange range = CheckedRange(output.dtype, call[12].integer(), call[13].integer());
  float* const sums = space.Take<float>(Numel(a));
  float* const addends = space.Take<float>(Numel(a));
  if (space.is_planning()) {
    RequireInteger(a, "the first operand");
    RequireInteger(b, "the second operand");
    RequireShape(b, Sizes(a), "the second operand");
    return call.SetOutput(a.dtype, Sizes(a), MemoryOrder(a));
  }
  const auto floats = [&](float* data) {
    return StridedTensor(data, PTERUN_FLOAT32, Sizes(output), Strides(output));
  };
  const auto parameters_at = [&](size_t first) {
    return Quantization{call[first].as_tensor(), call[first + 1].as_tensor()};
  };
  DequantizeTensor(floats(sums), a, parameters_at(1));
  DequantizeTensor(floats(addends), b, parameters_at(6));
  ParallelRanges(Numel(a), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) sums[i] += addends[i];
  });
  QuantizeTensor(output, floats(sums), parameters_at(10), range);
}

constexpr Definition kOperators[] = {
    Declare<Add>("quantized_decomposed::add.out"),
    Declare<ChooseForTensor>("quantized_decomposed::choose_qparams.Tensor_out"),
    Declare<ChooseForTokens>("quantized_decomposed::choose_qparams_per_token_asymmetric.out"),
    Declare<Dequantize<kPerChannel>>("quantized_decomposed::dequantize_per_channel.out"),
    Declare<Dequantize<kPerTensor>>("quantized_decomposed::dequantize_per_tensor.Tensor_out"),
    Declare<Dequantize<kPerTensor>>("quantized_decomposed::dequantize_per_tensor.out"),
    Declare<Dequantize<kPerToken>>("quantized_decomposed::dequantize_per_token.out"),
    Declare<Quantize<kPerChannel>>("quantized_decomposed::quantize_per_channel.out"),
    Declare<Quantize<kPerTensor>>("quantized_decomposed::quantize_per_tensor.Tensor_out"),
    Declare<Quantize<kPerTensor>>("quantized_decomposed::quantize_per_tensor.out"),
    Declare<Quantize<kPerToken>>("quantized_decomposed::quantize_per_token.out"),
};

}  // namespace

OperatorFamily quantization_operators() { return kOperators; }

}  // namespace pterun
