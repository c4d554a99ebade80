// What the host does to weights once, at load.

#include <cmath>

#include "runtime/backends/cuda/device/conversions.h"
#include "runtime/backends/cuda/engines/filter.h"
#include "runtime/backends/cuda/engines/fused_products.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/support/strided_loop.h"
#include "runtime/support/transpose.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

// A view of input 0, and the order in memory that it is to have.
struct Source {
  Tensor view;
  Dims order;
};

Source MatrixSource(const Call& call) {
  const Tensor& weight = call[0].tensor();
  if (weight.rank != 3 || weight.sizes[0] == 0) RequireRank(weight, 2, "the weight");
  const int lines = weight.rank - (call[1].boolean() ? 2 : 1), depth = 2 * weight.rank - 3 - lines;
  return {StridedTensor(weight.data, weight.dtype, Dims{weight.sizes[lines], weight.sizes[depth]},
                        Dims{weight.strides[lines], weight.strides[depth]}),
          {}};
}

Source FilterSource(const Call& call) {
  const Tensor& weight = call[0].tensor();
  return {weight, Filter(Sizes(weight), call[1].integer(), call[2].boolean()).order()};
}

template <Source (*kSource)(const Call&)>
void DescribePacked(const Call& call) {
  const auto [view, order] = kSource(call);
  const DType dtype = call.output().dtype;
  if (!fused::IsSummable(view.dtype) || (dtype != PTERUN_FLOAT32 && dtype != PTERUN_BFLOAT16)) {
    Fail("cannot pack ", DTypeName(view.dtype), " as ", DTypeName(dtype));
  }
  if (view.dtype == dtype && IsDense(view, order)) return call.SetView(Sizes(view), Strides(view));
  call.SetOutput(Sizes(view), order);
}

template <typename To, typename From, typename Convert>
void ConvertEach(const Tensor& to, const Tensor& from, Convert convert) {
  const StridedLoop loop({&to, &from});
  const int64_t step = loop.steps()[1];
  loop.Walk(0, loop.count(), [&](const StridedLoop::Offsets& at, int64_t length) {
    To* const targets = Data<To>(to) + at[0];
    const From* const sources = Data<From>(from) + at[1];
    for (int64_t i = 0; i < length; ++i) targets[i] = To(convert(sources[i * step]));
  });
}

void PackPart(const Tensor& to, const Tensor& from) {
  if (from.dtype != PTERUN_FLOAT32) {
    const auto convert = [&](uint16_t bits) { return ConvertBits(bits, from.dtype, to.dtype); };
    if (to.dtype == PTERUN_FLOAT32) return ConvertEach<uint32_t, uint16_t>(to, from, convert);
    return ConvertEach<uint16_t, uint16_t>(to, from, convert);
  }
  if (to.dtype == PTERUN_BFLOAT16) {
    return ConvertEach<uint16_t, float>(to, from, [](float x) { return RoundToBFloat16(x); });
  }
  if (from.rank == 2 && from.strides[0] == 1) {
    return Transpose(Data<float>(to), to.strides[0], Data<float>(from), from.strides[1],
                     to.sizes[0], to.sizes[1]);
  }
  ConvertEach<float, float>(to, from, [](float x) { return x; });
}

void PackFilter(const Call& call) { PackPart(call.output(), call[0].tensor()); }

// In squares, so that a transposition stays in the cache.
void PackMatrix(const Call& call) {
  constexpr int64_t kSide = 64;
  const Tensor &to = call.output(), from = MatrixSource(call).view;
  for (int64_t line = 0; line < to.sizes[0] && to.sizes[1] > 0; line += kSide) {
    for (int64_t k = 0; k < to.sizes[1]; k += kSide) {
      const auto square = [&](const Tensor& matrix) {
        return Narrow(Narrow(matrix, 0, line, std::min(kSide, to.sizes[0] - line)), 1, k,
                      std::min(kSide, to.sizes[1] - k));
      };
      PackPart(square(to), square(from));
    }
  }
}

// (product's bias?, weight?, bias?, mean, variance, epsilon) -> (factors, bias)
void DescribeFactors(const Call& call) {
  const Dims sizes{Numel(call[3].tensor())};
  for (size_t i = 0; i < 5; ++i) {
    if (i >= 3 || !call[i].is_none()) RequireShape(call[i].float32_tensor(), sizes, "a parameter");
  }
  for (const size_t output : {0, 1}) call.SetOutput(PTERUN_FLOAT32, sizes, {}, output);
}

void ComputeFactors(const Call& call) {
  const double epsilon = call[5].number();
  for (int64_t channel = 0; channel < Numel(call.output()); ++channel) {
    const auto read = [&](size_t input, double fallback = 0) -> double {
      const Tensor* vector = call[input].optional_tensor();
      return vector ? Data<float>(*vector)[channel * vector->strides[0]] : fallback;
    };
    const double factor = read(1, 1) / std::sqrt(read(4) + epsilon);
    Data<float>(call.output(0))[channel] = float(factor);
    Data<float>(call.output(1))[channel] = float((read(0) - read(3)) * factor + read(2));
  }
}

constexpr Implementation kOperators[] = {
    Packing(fused::kBatchNormAsFactors, DescribeFactors, ComputeFactors),
    Packing(fused::kPackFilter, DescribePacked<FilterSource>, PackFilter),
    Packing(fused::kPackMatrix, DescribePacked<MatrixSource>, PackMatrix),
};

}  // namespace

Family packing_operators() { return kOperators; }

}  // namespace pterun::cuda
