// Operators that make a tensor from numbers.

#include <cmath>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

void Full(Workspace& space) {
  const Call& call = space.call;
  if (space.is_planning()) return call.SetOutput(call[0].dims());
  ConvertTensor(call.output(), call[1].as_tensor());
}

// Also serves as `empty`, whose result must not show what the memory held before.
template <int64_t kValue>
void Filled(Workspace& space) {
  const Call& call = space.call;
  if (space.is_planning()) return call.SetOutput(call[0].dims());
  int64_t value = kValue;
  ConvertTensor(call.output(), DenseTensor(&value, PTERUN_INT64, {}));
}

// Reads nothing of its input but the shape.
void FullLike(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  if (space.is_planning()) return call.SetOutput(Sizes(input), MemoryOrder(input));
  ConvertTensor(call.output(), call[1].as_tensor());
}

void ScalarTensor(Workspace& space) {
  const Call& call = space.call;
  if (space.is_planning()) return call.SetOutput({});
  ConvertTensor(call.output(), call[0].as_tensor());
}

// Integers are exact beyond 2^53 only if they never pass through a double. For an int64 result
// PyTorch truncates the arguments before it counts.
int64_t CountSteps(DType dtype, const Argument& start, const Argument& end, const Argument& step) {
  const auto whole = [](const Argument& number) { return ElementAs<int64_t>(number.as_tensor()); };
  const double steps = dtype == PTERUN_INT64
                           ? double(__int128{whole(end)} - whole(start)) / double(whole(step))
                           : (end.number() - start.number()) / step.number();
  if (!(steps >= 0 && steps <= kMaxBytes)) {
    Fail("cannot count from ", start.number(), " to ", end.number(), " by ", step.number());
  }
  return int64_t(std::ceil(steps));
}

template <typename T>
void FillWithSteps(const Tensor& output, const Argument& first, const Argument& distance) {
  constexpr int64_t kChunk = 256;
  const T start = ElementAs<T>(first.as_tensor()), step = ElementAs<T>(distance.as_tensor());
  const Converter store = FindConverter(output.dtype, kDTypeOf<T>);
  ParallelRanges(output.sizes[0], 1, [&](int64_t begin, int64_t end) {
    T chunk[kChunk];
    for (; begin < end; begin += kChunk) {
      const int64_t count = std::min(kChunk, end - begin);
      for (int64_t i = 0; i < count; ++i) chunk[i] = start + T(begin + i) * step;
      store(ElementAt(output, begin), 1, chunk, 1, count);
    }
  });
}

// (start, end, step), or the end alone.
void Arange(Workspace& space) {
  static constexpr pterun_value kZero = {PTERUN_KIND_INT, {.integer = 0}};
  static constexpr pterun_value kOne = {PTERUN_KIND_INT, {.integer = 1}};
  const Call& call = space.call;
  const bool has_start = call.input_count() > 1;
  const Argument start = has_start ? call[0] : Argument(&kZero, 0);
  const Argument end = has_start ? call[1] : call[0];
  const Argument step = has_start ? call[2] : Argument(&kOne, 0);
  const Tensor& output = call.output();
  if (space.is_planning()) return call.SetOutput(Dims{CountSteps(output.dtype, start, end, step)});
  if (WorkingType(output.dtype) == PTERUN_INT64) return FillWithSteps<int64_t>(output, start, step);
  FillWithSteps<double>(output, start, step);
}

constexpr Definition kOperators[] = {
    Declare<Arange>("aten::arange.out"),
    Declare<Arange>("aten::arange.start_out"),
    Declare<Filled<0>>("aten::empty.out"),
    Declare<Filled<0>>("aten::empty_strided.out"),
    Declare<FullLike>("aten::fill.Scalar_out"),
    Declare<FullLike>("aten::fill.Tensor_out"),
    Declare<Full>("aten::full.out"),
    Declare<FullLike>("aten::full_like.out"),
    Declare<Filled<1>>("aten::ones.out"),
    Declare<ScalarTensor>("aten::scalar_tensor.out"),
    Declare<Filled<0>>("aten::zeros.out"),
    Declare<Filled<0>>("dim_order_ops::_empty_dim_order.out"),
};

}  // namespace

OperatorFamily factory_operators() { return kOperators; }

}  // namespace pterun
