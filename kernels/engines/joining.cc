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

bool Joining::RunByRows(const Tensor& output, const simd::Scaling* scaling) const {
  if (parts_.count() > kMostParts || Numel(output) == 0) return false;
  const Dims order = MemoryOrder(output);
  const int position = int(std::ranges::find(order, axis_) - order.begin());
  const std::optional<simd::Lines> whole = AsRows(output, order, position);
  if (!whole || (scaling ? whole->length != output.sizes[axis_] : whole->length > kBlockFloats)) {
    return false;
  }
  simd::Lines parts[kMostParts];
  size_t count = 0;
  for (size_t i = 0; i < parts_.count(); ++i) {
    const Tensor& part = parts_[i].tensor();
    if (Numel(part) == 0) continue;
    const std::optional<simd::Lines> rows = AsRows(part, order, position);
    if (!rows || part.dtype != output.dtype) return false;
    parts[count++] = *rows;
  }
  const simd::Loops& loops = simd::ActiveLoops();
  const int64_t length = whole->length, block = std::max<int64_t>(kBlockFloats / length, 8);
  ParallelRanges(whole->count, length / 2, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += block) {
      int64_t column = 0;
      for (simd::Lines rows : std::span(parts, count)) {
        rows.data += row * rows.stride;
        rows.count = std::min(block, end - row);
        float* const to = Data<float>(output) + row * length + column;
        if (scaling) {
          loops.scale_rows(to, length, rows, scaling->From(column));
        } else {
          loops.copy_rows(to, length, rows);
        }
        column += rows.length;
      }
    }
  });
  return true;
}

void Joining::Run(const Tensor& output) const {
  if (RunByRows(output, nullptr)) return;
  int64_t start = 0;
  for (size_t i = 0; i < parts_.count(); ++i) {
    const Tensor& part = parts_[i].tensor();
    if (IsSkipped(part)) continue;
    ConvertTensor(Narrow(output, axis_, start, part.sizes[axis_]), part);
    start += part.sizes[axis_];
  }
}

bool Joining::RunScaled(const Tensor& output, const simd::Scaling& scaling) const {
  return RunByRows(output, &scaling);
}

}  // namespace pterun
