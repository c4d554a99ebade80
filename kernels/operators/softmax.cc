// Softmax along any axis.

#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/engines/lines.h"
#include "kernels/engines/summing.h"
#include "kernels/simd/functions.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// A NaN may be missed. It still reaches the whole row through the sum.
double MaximumOf(const double* from, int64_t count) {
  double best[4] = {from[0], from[0], from[0], from[count - 1]};
  for (int64_t i = 0; i < count; i += 4) {
    for (int chain = 0; chain < 4; ++chain) {
      best[chain] = std::max(best[chain], from[std::min(i + chain, count - 1)]);
    }
  }
  return std::ranges::max(best);
}

void SoftmaxRow(double* to, const double* from, int64_t count, bool is_log) {
  const double max = MaximumOf(from, count);
  for (int64_t i = 0; i < count; ++i) to[i] = from[i] - max;
  simd::ActiveFunctions().wide_exp(to, to, count);
  const double sum = SumOf<double>(count, [=](int64_t i) { return to[i]; });
  const double last = is_log ? std::log(sum) : 1 / sum;
  for (int64_t i = 0; i < count; ++i) to[i] = is_log ? from[i] - max - last : to[i] * last;
}

void SoftmaxRows(double* to, const double* from, int64_t rows, int64_t length, bool is_log) {
  for (int64_t at = 0; at < rows * length; at += length) {
    SoftmaxRow(to + at, from + at, length, is_log);
  }
}

void SoftmaxRows(float* to, const float* from, int64_t rows, int64_t length, bool is_log) {
  if (!is_log) return simd::Active().softmax(to, from, rows, length);
  for (int64_t at = 0; at < rows * length; at += length) {
    simd::Active().log_softmax(to + at, from + at, length);
  }
}

void SoftmaxOfBlock(float* output, const LineBlock& block, bool is_log) {
  const simd::Loops& loops = simd::ActiveLoops();
  const simd::Lines& lines = block.lines;
  float* const to = output + block.offset;
  loops.softmax_of_columns(block.turned ? block.turned : to, lines, is_log);
  if (block.turned)
    loops.transpose(to, lines.length, {lines.data, lines.length, lines.count, lines.stride});
}

// (input, axis, whether the result is float32 for an input in half precision)
template <bool kIsLog>
void Softmax(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  const DType working = FloatWorkingType(input);
  const int axis = WrapAxis(space.call[1].integer(), input.rank);
  // Unless the lines lie side by side and fill vectors, the axis goes innermost in memory, in the
  // input and the output alike.
  const std::optional<LineLayout> given = LineLayout::Of(input, 1u << axis);
  const bool are_columns = given && given->inner >= simd::Active().lanes / 2;
  Dims order = MemoryOrder(input);
  if (int64_t* at = std::ranges::find(order, axis); at != order.end() && !are_columns) {
    std::rotate(at, at + 1, order.end());
  }
  const Tensor from = space.Read(input, working, order);
  const Tensor to =
      space.Write(space.call[2].boolean() ? working : input.dtype, working, Sizes(input), order);
  if (space.is_planning() || Numel(input) == 0) return;
  const int64_t length = AtLeastOneAxis(input).sizes[axis];
  if (are_columns || (working == PTERUN_FLOAT32 && length <= LineBlock::kShortRow)) {
    return ForEachBlock(
        Data<float>(from), are_columns ? *given : LineLayout{Numel(input) / length, length, 1},
        [&](const LineBlock& block) { SoftmaxOfBlock(Data<float>(to), block, kIsLog); });
  }
  WithFloatType(working, [&]<typename T>(T) {
    ParallelRanges(Numel(input) / length, 4 * length, [&](int64_t begin, int64_t end) {
      const int64_t at = begin * length;
      SoftmaxRows(Data<T>(to) + at, Data<T>(from) + at, end - begin, length, kIsLog);
    });
  });
}

constexpr Definition kOperators[] = {
    Declare<Softmax<true>>("aten::_log_softmax.out"),
    DeclareOverwriting<Softmax<false>>("aten::_softmax.out"),
};

}  // namespace

OperatorFamily softmax_operators() { return kOperators; }

}  // namespace pterun
