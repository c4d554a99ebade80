#include "kernels/engines/mask.h"

namespace pterun {

int64_t CountTrue(const Tensor& mask) {
  constexpr int64_t kChunk = 512;
  const Converter load = FindConverter(PTERUN_BOOL, mask.dtype);
  const StridedLoop loop({&mask});
  const int64_t step = loop.steps()[0];
  std::atomic<int64_t> total = 0;
  ParallelRanges(loop.count(), 1, [&](int64_t begin, int64_t end) {
    BoolByte chunk[kChunk];
    int64_t found = 0;
    loop.Walk(begin, end, [&](const StridedLoop::Offsets& at, int64_t length) {
      for (int64_t done = 0; done < length; done += kChunk) {
        const int64_t count = std::min(kChunk, length - done);
        load(chunk, 1, ElementAt(mask, at[0] + done * step), step, count);
        uint16_t in_chunk = 0;
        for (int64_t i = 0; i < count; ++i) in_chunk += chunk[i] != 0;
        found += in_chunk;
      }
    });
    total += found;
  });
  return total;
}

}  // namespace pterun
