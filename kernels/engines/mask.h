// Finds the true elements of a tensor of any dtype and strides.
#pragma once

#include "kernels/core/convert.h"
#include "runtime/support/strided_loop.h"

namespace pterun {

int64_t CountTrue(const Tensor& mask);

// Calls visit(offset) for the first `limit` true elements in row-major order. The offset is that
// element's under `strides`.
template <typename Visit>
void ForEachTrue(const Tensor& mask, DimSpan strides, int64_t limit, const Visit& visit) {
  constexpr int64_t kChunk = 512;
  const Tensor row_major = DenseTensor(nullptr, mask.dtype, Sizes(mask));
  const Tensor other = StridedTensor(nullptr, mask.dtype, Sizes(mask), strides);
  const Converter load = FindConverter(PTERUN_BOOL, mask.dtype);
  const StridedLoop loop({&row_major, &mask, &other});
  const StridedLoop::Offsets& step = loop.steps();
  loop.Walk(0, loop.count(), [&](const StridedLoop::Offsets& at, int64_t length) {
    BoolByte chunk[kChunk];
    for (int64_t done = 0; done < length; done += kChunk) {
      const int64_t count = std::min(kChunk, length - done);
      load(chunk, 1, ElementAt(mask, at[1] + done * step[1]), step[1], count);
      for (int64_t i = 0; i < count; ++i) {
        if (chunk[i] && limit-- > 0) visit(at[2] + (done + i) * step[2]);
      }
    }
  });
}

}  // namespace pterun
