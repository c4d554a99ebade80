#include "kernels/engines/joining.h"

#include "kernels/core/convert.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

constexpr size_t kMostParts = 64;
// So much of the result stays in the L1 cache while each part adds to it.
constexpr int64_t kBlockFloats = 4096;

// The part as rows of 32-bit words, if the axes from `position` on in this order are dense, and
// those before them are evenly spaced.
std::optional<simd::Lines> AsRows(const Tensor& part, const Dims& order, int position) {
  int64_t length = 1, rows = 1, stride = 0;
  for (int i = part.rank - 1; i >= 0; --i) {
    const int64_t size = part.sizes[order[i]], step = part.strides[order[i]];
    if (size == 1) continue;
    if (i < position && rows == 1) stride = step;
    if (step != (i < position ? rows * stride : length)) return std::nullopt;
    (i < position ? rows : length) *= size;
  }
  const int64_t bytes = ElementSize(part.dtype);
  if ((length * bytes | stride * bytes | int64_t(uintptr_t(part.data))) % 4) return std::nullopt;
  return simd::Lines{Data<float>(part), rows, length * bytes / 4, stride * bytes / 4};
}

// By way of a buffer, so that short rows fill vectors. A row must fit that.
void LookUpRows(float* to, int64_t stride, simd::Lines rows, const uint8_t* table) {
  const simd::Loops& loops = simd::ActiveLoops();
  alignas(64) float buffer[kBlockFloats];
  const int64_t count = rows.count, length = rows.length, at_once = kBlockFloats / length;
  for (int64_t row = 0; row < count; row += at_once, rows.data += at_once * rows.stride) {
    rows.count = std::min(at_once, count - row);
    const bool is_dense = rows.stride == length;
    if (!is_dense) loops.copy_rows(buffer, length, rows);
    loops.look_up(reinterpret_cast<uint8_t*>(buffer),
                  reinterpret_cast<const uint8_t*>(is_dense ? rows.data : buffer),
                  rows.count * length * sizeof(float), table);
    loops.copy_rows(to + row * stride, stride, {buffer, rows.count, length, length});
  }
}

}  // namespace

Joining::Joining(const Argument& parts, int64_t axis) : parts_(parts), first_(&parts[0].tensor()) {
  for (size_t i = 1; i < parts.count() && IsSkipped(*first_); ++i) first_ = &parts[i].tensor();
  if (first_->rank == 0) Fail("cannot join tensors that have no axes");
  axis_ = IsSkipped(*first_) ? 0 : WrapAxis(axis, first_->rank);
}

Dims Joining::sizes() const {
  Dims sizes = Sizes(*first_);
  int64_t total = 0;
  for (size_t i = 0; i < parts_.count(); ++i) {
    const Tensor& part = parts_[i].tensor();
    if (IsSkipped(part)) continue;
    RequireRank(part, sizes.size(), "a part");
    sizes[axis_] = part.sizes[axis_];
    RequireShape(part, sizes, "a part");
    total += part.sizes[axis_];
  }
  sizes[axis_] = total;
  return sizes;
}

template <typename Move>
bool Joining::RunByRows(const Tensor& output, bool needs_axis_innermost, const Move& move) const {
  if (parts_.count() > kMostParts || Numel(output) == 0) return false;
  const Dims order = MemoryOrder(output);
  const int position = int(std::ranges::find(order, axis_) - order.begin());
  const std::optional<simd::Lines> whole = AsRows(output, order, position);
  if (!whole || (needs_axis_innermost ? whole->length != output.sizes[axis_]
                                      : whole->length > kBlockFloats)) {
    return false;
  }
  simd::Lines parts[kMostParts];
  for (size_t i = 0; i < parts_.count(); ++i) {
    const Tensor& part = parts_[i].tensor();
    parts[i] = {};
    if (Numel(part) == 0) continue;
    const std::optional<simd::Lines> rows = AsRows(part, order, position);
    if (!rows || part.dtype != output.dtype) return false;
    parts[i] = *rows;
  }
  const size_t count = parts_.count();
  // Of any part of whole words, so many rows of bytes are whole vectors.
  const int64_t length = whole->length, unit = ElementSize(output.dtype) == 1 ? 16 : 1;
  const int64_t block = RoundUp(std::max<int64_t>(kBlockFloats / length, 8), unit);
  ParallelRanges(whole->count, length / 2, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += block) {
      int64_t column = 0;
      for (size_t i = 0; i < count; ++i) {
        simd::Lines rows = parts[i];
        if (rows.length == 0) continue;
        rows.data += row * rows.stride;
        rows.count = std::min(block, end - row);
        move(Data<float>(output) + row * length + column, length, rows, i, column);
        column += rows.length;
      }
    }
  });
  return true;
}

void Joining::Run(const Tensor& output) const {
  const auto copy = [](float* to, int64_t stride, const simd::Lines& rows, size_t, int64_t) {
    simd::ActiveLoops().copy_rows(to, stride, rows);
  };
  if (RunByRows(output, false, copy)) return;
  int64_t start = 0;
  for (size_t i = 0; i < parts_.count(); ++i) start = Place(output, parts_[i].tensor(), start);
}

int64_t Joining::Place(const Tensor& output, const Tensor& part, int64_t start) const {
  if (IsSkipped(part)) return start;
  ConvertTensor(Narrow(output, axis_, start, part.sizes[axis_]), part);
  return start + part.sizes[axis_];
}

bool Joining::RunScaled(const Tensor& output, const simd::Scaling& scaling) const {
  return RunByRows(output, true,
                   [&](float* to, int64_t stride, const simd::Lines& rows, size_t, int64_t column) {
                     simd::ActiveLoops().scale_rows(to, stride, rows, scaling.From(column));
                   });
}

bool Joining::RunByTables(const Tensor& output, const Argument& tables) const {
  return RunByRows(output, false,
                   [&](float* to, int64_t stride, const simd::Lines& rows, size_t part, int64_t) {
                     const Tensor* const table = tables[part].optional_tensor();
                     if (!table) return simd::ActiveLoops().copy_rows(to, stride, rows);
                     LookUpRows(to, stride, rows, Data<uint8_t>(*table));
                   });
}

}  // namespace pterun
