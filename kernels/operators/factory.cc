// Operators that make a tensor from numbers.

#include <cmath>
#include <numbers>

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

// (rows, columns, diagonal) -> [2, count]: the row and the column of each element on one side of it
template <bool kIsUpper>
void TriangleIndices(Workspace& space) {
  const Call& call = space.call;
  const int64_t rows = call[0].integer(), columns = call[1].integer();
  if (rows < 0 || columns < 0 || rows > kMaxBytes || columns > kMaxBytes) {
    Fail("there is no matrix of shape ", Dims{rows, columns});
  }
  const int64_t diagonal = std::clamp(call[2].integer(), -rows, columns);
  // Of the elements whose column is less than their row plus `shift`.
  const auto count_before = [&](int64_t shift) {
    const auto up_to =
        [&](__int128 end) {  // The sum of the widths from 0 to end - 1, each clamped.
          const __int128 growing = std::clamp<__int128>(end, 0, columns);
          return growing * (growing - 1) / 2 + std::max<__int128>(end - columns, 0) * columns;
        };
    return up_to(rows + shift) - up_to(shift);
  };
  const __int128 exact =
      kIsUpper ? __int128{rows} * columns - count_before(diagonal) : count_before(diagonal + 1);
  const int64_t count = int64_t(std::min<__int128>(exact, INT64_MAX));
  int64_t* const to = Data<int64_t>(space.Write(call.output().dtype, PTERUN_INT64, Dims{2, count}));
  if (space.is_planning()) return;
  for (int64_t row = kIsUpper ? 0 : std::max<int64_t>(-diagonal, 0), at = 0; at < count; ++row) {
    const int64_t edge = std::clamp<int64_t>(row + diagonal + !kIsUpper, 0, columns);
    for (int64_t column = kIsUpper ? edge : 0; column < (kIsUpper ? columns : edge); ++column) {
      to[at] = row, to[count + at++] = column;
    }
  }
}

// Makes the output the list of value(i), in floating point.
template <typename Value>
void Tabulate(Workspace& space, int64_t count, const Value& value) {
  const DType dtype = space.call.output().dtype;
  if (!IsFloating(dtype) && !IsComplex(dtype)) Fail("is not defined for ", DTypeName(dtype));
  double* const to = Data<double>(space.Write(dtype, PTERUN_FLOAT64, Dims{count}));
  for (int64_t i = 0; !space.is_planning() && i < count; ++i) to[i] = value(i);
}

// (length, and perhaps: whether periodic, alpha, beta)
void HammingWindow(Workspace& space) {
  const Call& call = space.call;
  const size_t given = call.input_count();
  const int64_t length = call[0].integer();
  const double period = double(length) - (given > 1 && !call[1].boolean());
  const double alpha = given > 2 ? call[2].number() : 0.54,
               beta = given > 3 ? call[3].number() : 0.46;
  Tabulate(space, length, [&](int64_t i) {
    return length == 1 ? 1 : alpha - beta * std::cos(2 * std::numbers::pi * double(i) / period);
  });
}

// (points, their spacing)
template <bool kIsOneSided>
void Frequencies(Workspace& space) {
  const int64_t points = space.call[0].integer();
  const double unit = 1 / (double(points) * space.call[1].number());
  if (points < 0) Fail("a transform cannot have ", points, " points");
  Tabulate(space, kIsOneSided ? points / 2 + 1 : points, [&](int64_t i) {
    return double(kIsOneSided || 2 * i < points ? i : i - points) * unit;
  });
}

constexpr Definition kOperators[] = {
    Declare<Arange>("aten::arange.out"),
    Declare<Arange>("aten::arange.start_out"),
    Declare<Filled<0>>("aten::empty.out"),
    Declare<Filled<0>>("aten::empty_strided.out"),
    Declare<Frequencies<false>>("aten::fft_fftfreq.out"),
    Declare<Frequencies<true>>("aten::fft_rfftfreq.out"),
    Declare<FullLike>("aten::fill.Scalar_out"),
    Declare<FullLike>("aten::fill.Tensor_out"),
    Declare<Full>("aten::full.out"),
    Declare<FullLike>("aten::full_like.out"),
    Declare<HammingWindow>("aten::hamming_window.out"),
    Declare<HammingWindow>("aten::hamming_window.periodic_out"),
    Declare<HammingWindow>("aten::hamming_window.periodic_alpha_out"),
    Declare<HammingWindow>("aten::hamming_window.periodic_alpha_beta_out"),
    Declare<Filled<1>>("aten::ones.out"),
    Declare<ScalarTensor>("aten::scalar_tensor.out"),
    Declare<TriangleIndices<false>>("aten::tril_indices.out"),
    Declare<TriangleIndices<true>>("aten::triu_indices.out"),
    Declare<Filled<0>>("aten::zeros.out"),
    Declare<Filled<0>>("dim_order_ops::_empty_dim_order.out"),
};

}  // namespace

OperatorFamily factory_operators() { return kOperators; }

}  // namespace pterun
