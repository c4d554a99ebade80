#pragma once

#include <array>

#include "runtime/support/parallel.h"
#include "runtime/support/tensor.h"

namespace pterun {

// Walks up to four tensors of one shape together, in the first one's memory order, as rows that are
// as long as their layouts allow. Offsets and strides are in elements.
class StridedLoop {
 public:
  static constexpr int kMaxOperands = 4;
  using Offsets = std::array<int64_t, kMaxOperands>;

  StridedLoop(std::initializer_list<const Tensor*> operands)
      : StridedLoop(std::span(operands.begin(), operands.size())) {}

  explicit StridedLoop(std::span<const Tensor* const> operands)
      : StridedLoop(operands, MemoryOrder(*operands[0])) {}

  // In another order of axes.
  StridedLoop(std::span<const Tensor* const> operands, const Dims& order) {
    const Tensor& first = *operands[0];
    count_ = Numel(first);
    for (int position = first.rank - 1; position >= 0; --position) {
      const int64_t axis = order[position];
      if (first.sizes[axis] == 1) continue;
      Offsets strides{};
      bool continues = rank_ > 0;
      for (size_t i = 0; i < operands.size(); ++i) {
        strides[i] = operands[i]->strides[axis];
        continues = continues && strides[i] == strides_[rank_ - 1][i] * sizes_[rank_ - 1];
      }
      if (continues) {
        sizes_[rank_ - 1] *= first.sizes[axis];
      } else {
        sizes_[rank_] = first.sizes[axis];
        strides_[rank_++] = strides;
      }
    }
    if (rank_ == 0) {
      sizes_[rank_] = 1;
      strides_[rank_++].fill(1);
    }
  }

  int64_t count() const { return count_; }
  // Each operand's stride along a row.
  const Offsets& steps() const { return strides_[0]; }

  // Calls row(offsets, length) for the elements from `begin` to `end` of the walk.
  template <typename Row>
  void Walk(int64_t begin, int64_t end, const Row& row) const {
    WalkFrom(0, begin, end, row);
  }

  // Whether rows would be mostly overhead, so that it is better to walk down their columns.
  bool HasShortRows() const { return rank_ > 1 && sizes_[0] <= 8 && sizes_[1] >= 4 * sizes_[0]; }
  int64_t row_length() const { return sizes_[0]; }
  int64_t column_length() const { return sizes_[1]; }
  const Offsets& column_steps() const { return strides_[1]; }

  bool HasRowsUpTo(int64_t length) const { return rank_ > 1 && sizes_[0] <= length; }

  // After so many elements of the walk, an operand's offsets come again.
  int64_t PeriodOf(int operand) const {
    int64_t period = count_;
    for (int axis = rank_ - 1; axis >= 0 && period > 0 && strides_[axis][operand] == 0; --axis) {
      period /= sizes_[axis];
    }
    return period;
  }

  // Calls block(offsets, length, rows) for rows that lie column_steps() apart. It needs several.
  template <typename Block>
  void WalkBlocks(int64_t begin, int64_t end, const Block& block) const {
    if (begin >= end) return;
    const int64_t length = sizes_[0];
    const int64_t head = std::min(RoundUp(begin, length), end);
    const int64_t tail = std::max(end - end % length, head);
    const auto part = [&](const Offsets& at, int64_t count) { block(at, count, 1); };
    Walk(begin, head, part);
    WalkFrom(1, head / length, tail / length,
             [&](const Offsets& at, int64_t rows) { block(at, length, rows); });
    Walk(tail, end, part);
  }

  // Calls column(position of its first element in the walk, offsets, length). It needs short rows.
  template <typename Column>
  void WalkColumns(int64_t begin, int64_t end, const Column& column) const {
    for (int64_t i = 0; i < sizes_[0]; ++i) {
      int64_t row = (begin + sizes_[0] - 1 - i) / sizes_[0];
      WalkFrom(1, row, (end + sizes_[0] - 1 - i) / sizes_[0], [&](Offsets at, int64_t length) {
        Advance(at, 0, i);
        column(row * sizes_[0] + i, at, length);
        row += length;
      });
    }
  }

  template <typename Row>
  void WalkInParallel(const Row& row, int64_t cost = 1) const {
    ParallelRanges(count_, cost, [&](int64_t begin, int64_t end) { Walk(begin, end, row); });
  }

 private:
  // Leaves out the axes inside `inner`.
  template <typename Row>
  void WalkFrom(int inner, int64_t begin, int64_t end, const Row& row) const {
    if (begin >= end) return;
    int64_t index[PTERUN_MAX_RANK];
    Offsets offsets{};
    int64_t rest = begin;
    for (int axis = inner; axis < rank_; ++axis) {
      index[axis] = rest ? rest % sizes_[axis] : 0;
      rest = rest ? rest / sizes_[axis] : 0;
      Advance(offsets, axis, index[axis]);
    }
    for (;;) {
      const int64_t length = std::min(sizes_[inner] - index[inner], end - begin);
      row(offsets, length);
      if ((begin += length) == end) return;
      Advance(offsets, inner, -index[inner]);
      index[inner] = 0;
      for (int axis = inner + 1;; ++axis) {
        Advance(offsets, axis, 1);
        if (++index[axis] < sizes_[axis]) break;
        Advance(offsets, axis, -index[axis]);
        index[axis] = 0;
      }
    }
  }

  void Advance(Offsets& offsets, int axis, int64_t distance) const {
    for (int i = 0; i < kMaxOperands; ++i) offsets[i] += strides_[axis][i] * distance;
  }

  int64_t count_;
  int rank_ = 0;
  int64_t sizes_[PTERUN_MAX_RANK];  // Innermost first.
  Offsets strides_[PTERUN_MAX_RANK];
};

}  // namespace pterun
