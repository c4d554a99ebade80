// The elements of a tensor that index tensors pick.
//
// The indices become element offsets, and each is checked on the way. One loop then moves the
// elements. An index that is a column and one that is a row, as in resizing, make a full grid
// only if its lines are short and many planes share it.
#pragma once

#include "kernels/core/workspace.h"
#include "runtime/support/strided_loop.h"

namespace pterun {

// Checks its dtype.
const Tensor& IndexTensor(const Argument& argument);

// Describe the result's axes in order, Expect() each index, and later add the offsets of each.
class Selection {
 public:
  // With `wraps`, a negative index counts from the end.
  Selection(const Tensor& source, bool wraps) : source_(source), wraps_(wraps) {}

  // Adds an axis of the source that is taken whole.
  void Keep(int axis);
  // Adds the index axes. `strides` is for an index that also walks along the source.
  void PlaceIndexAxes(DimSpan sizes, DimSpan strides = {});
  // Makes it the selection of gather and scatter: the index's own position, but for one axis.
  void PlaceAlongAxis(const Tensor& index, int axis);
  // The index must broadcast to the index axes.
  void Expect(const Tensor& index);
  void ExpectMask() { offsets_[kAlong].sizes = index_sizes_; }  // After any indices.

  const Tensor& source() const { return source_; }
  const Dims& sizes() const { return sizes_; }
  int64_t offset_count() const;
  // The order of axes in which the result is the quickest to gather.
  Dims ResultOrder() const;

  void ClearOffsets(int64_t* scratch);
  // `index` picks positions on `axis` of the source.
  void AddOffsets(const Tensor& index, int axis) const;
  // The mask covers the axes of the source from `axis` on, and lists `count` positions on them.
  // Those broadcast along the last index axis.
  void AddMaskOffsets(const Tensor& mask, int axis, int64_t count) const;

  // The same elements of another tensor, which is laid out like the source.
  Selection On(void* data) const {
    Selection other = *this;
    other.source_.data = data;
    return other;
  }

  // Copies the selected elements to a dense tensor.
  void Gather(const Tensor& result) const;
  // The same without offsets, for one int64 index that has the result's shape.
  void GatherBy(const Tensor& result, const Tensor& index, int axis) const;
  // These meet each element's values in row-major order, so the last duplicate wins, though a
  // float32 sum may take another. The values broadcast.
  void Scatter(const Tensor& values) const;
  void ScatterAdd(const Tensor& values) const;
  // Sets each selected element, which is a T, to kCombine(element, value).
  template <typename T, auto kCombine>
  void Combine(const Tensor& values) const {
    ForEachRow(values, /*gathers=*/false, [](const Row& row) {
      Pair<T>(row, [](T& own, T& selected) { selected = kCombine(selected, own); });
    });
  }

 private:
  // Element i of the other tensor, and the source's at i * step plus two offsets.
  struct Row {
    void* own;
    void* selected;
    const int64_t* offsets[2];
    int64_t own_step;
    int64_t step;
    int64_t offset_steps[2];
    int64_t count;
    int64_t room;                  // Elements of the source from `selected` on.
    std::span<const int64_t> run;  // Perhaps many of offsets[0] that count up by one.
  };

  template <typename T, typename Move>
  static void Pair(const Row& shared, const Move& move) {
    const Row row = shared;
    T *const own = static_cast<T*>(row.own), *const selected = static_cast<T*>(row.selected);
    const auto [along, across] = row.offsets;
    const auto [along_step, across_step] = row.offset_steps;
    if (row.own_step == 1 && row.step == 1 && along_step == 0 && across_step == 0) {
      T* const first = selected + *along + *across;
      for (int64_t i = 0; i < row.count; ++i) move(own[i], first[i]);
      return;
    }
    if (row.own_step == 0 && row.count > 1 && row.step == 1 && along_step == 0 &&
        across_step == 0) {
      T *const first = selected + *along + *across, one = *own;
      for (int64_t i = 0; i < row.count; ++i) move(one, first[i]);
      return;
    }
    if (row.own_step == 1 && row.step == 0 && along_step == 1 && across_step == 0) {
      T* const first = selected + *across;
      for (int64_t i = 0; i < row.count; ++i) move(own[i], first[along[i]]);
      return;
    }
    for (int64_t i = 0; i < row.count; ++i) {
      move(own[i * row.own_step],
           selected[i * row.step + along[i * along_step] + across[i * across_step]]);
    }
  }
  template <typename T>
  static void GatherRow(const Row& row);
  // If each index picks one dense row of 32-bit words, as an embedding's does, and `other` is those
  // rows one after another: their length. Otherwise 0.
  int64_t LengthOfWholeRows(const Tensor& other) const;
  // Returns whether it could.
  bool AddWholeRows(const Tensor& values) const;
  bool AddColumns(const Tensor& values) const;
  bool CopyRuns(const Tensor& result) const;
  bool GatherInBlocks(const StridedLoop& loop, const Tensor& result) const;
  void ForEachRow(const Tensor& other, bool gathers, void (*visit)(const Row&)) const;

  // The offsets of the indices that change along the last index axis, and of the others.
  enum { kAlong, kAcross };
  struct Offsets {
    Dims sizes;
    int64_t* data = nullptr;
  };
  [[noreturn]] void Refuse(int64_t position, int axis) const;
  int KindOf(const Tensor& index) const;
  int VaryingKind() const { return Product(offsets_[kAlong].sizes) > 1 ? kAlong : kAcross; }

  Tensor source_;
  const bool wraps_;
  Dims sizes_;
  Dims strides_;
  Dims index_sizes_;
  int index_position_ = 0;
  Offsets offsets_[2];
};

}  // namespace pterun
