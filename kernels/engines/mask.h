// Finds the true elements of a tensor of any dtype and strides.
#pragma once

#include "kernels/core/convert.h"
#include "runtime/support/strided_loop.h"

namespace pterun {

int64_t CountTrue(const Tensor& mask);

// Calls visit(offset, step, count) for runs of the first `limit` true elements, in row-major order.
// The offset and the step are under `strides`.
template <typename Visit>
void ForEachTrueRun(const Tensor& mask, DimSpan strides, int64_t limit, const Visit& visit) {
  constexpr int64_t kChunk = 512;
  const Tensor row_major = DenseTensor(nullptr, mask.dtype, Sizes(mask));
  const Tensor other = StridedTensor(nullptr, mask.dtype, Sizes(mask), strides);
  const Converter load = FindConverter(PTERUN_BOOL, mask.dtype);
  const StridedLoop loop({&row_major, &mask, &other});
  const StridedLoop::Offsets& step = loop.steps();
  const auto take = [&](int64_t offset, int64_t count) {
    count = std::min(count, limit);
    limit -= count;
    if (count > 0) visit(offset, step[2], count);
  };
  loop.Walk(0, loop.count(), [&](const StridedLoop::Offsets& at, int64_t length) {
    if (step[1] == 0) return take(at[2], ElementAs<BoolByte>(mask, at[1]) ? length : 0);
    BoolByte chunk[kChunk];
    for (int64_t done = 0; done < length; done += kChunk) {
      const int64_t count = std::min(kChunk, length - done);
      load(chunk, 1, ElementAt(mask, at[1] + done * step[1]), step[1], count);
      // Listed without a branch, which would be unforeseeable.
      int16_t positions[kChunk];
      int64_t found = 0;
      for (int64_t i = 0; i < count; ++i) positions[found] = int16_t(i), found += chunk[i] != 0;
      if (found == count) {
        take(at[2] + done * step[2], count);
        continue;
      }
      for (int64_t i = 0; i < found; ++i) take(at[2] + (done + positions[i]) * step[2], 1);
    }
  });
}

// The same, with visit(offset) for each element.
template <typename Visit>
void ForEachTrue(const Tensor& mask, DimSpan strides, int64_t limit, const Visit& visit) {
  ForEachTrueRun(mask, strides, limit, [&](int64_t offset, int64_t step, int64_t count) {
    for (int64_t i = 0; i < count; ++i) visit(offset + i * step);
  });
}

}  // namespace pterun
