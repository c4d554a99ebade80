#include "runtime/backends/cuda/device/copy.h"
#include "runtime/backends/cuda/device/elements.cuh"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {

PTERUN_KERNEL(CopyWords) {
  for (int64_t i = ThreadInGrid(); i < p.layout.count; i += ThreadsInGrid()) {
    const auto at = p.layout.Locate(i);
    CopyWord(p.to, at.of[0], p.from, at.of[1], p.bytes);
  }
}

PTERUN_KERNEL(Convert) {
  for (int64_t i = ThreadInGrid(); i < p.layout.count; i += ThreadsInGrid()) {
    const auto at = p.layout.Locate(i);
    const Bits bits = LoadBits(p.from, BytesOf(p.from_dtype), at.of[1]);
    StoreBits(p.to, BytesOf(p.to_dtype), at.of[0], ConvertBits(bits, p.from_dtype, p.to_dtype));
  }
}

PTERUN_KERNEL(Transpose) {
  constexpr int kRowsAtOnce = kTranspose.threads / kTransposeTile;
  constexpr int kRowsEach = kTransposeTile / kRowsAtOnce;
  // The extra column spreads a column of the tile over the banks.
  __shared__ Bits tile[kTransposeTile][kTransposeTile + 1];
  const int lane = threadIdx.x % kTransposeTile, first_row = threadIdx.x / kTransposeTile;
  const int from_bytes = BytesOf(p.from_dtype), to_bytes = BytesOf(p.to_dtype);

  for (int64_t index = blockIdx.x; index < p.tiles; index += gridDim.x) {
    int64_t rest = index;
    const int64_t written = p.written_tiles.Split(rest) * kTransposeTile;
    const int64_t read = p.read_tiles.Split(rest) * kTransposeTile;
    const auto at = p.others.Locate(rest);

    Bits loaded[kRowsEach] = {};
#pragma unroll
    for (int i = 0; i < kRowsEach; ++i) {
      const int64_t row = written + first_row + i * kRowsAtOnce;
      if (row < p.written.size.value() && read + lane < p.read.size.value()) {
        loaded[i] =
            LoadBits(p.from, from_bytes, at.of[1] + row * p.written.strides[1] + read + lane);
      }
    }
#pragma unroll
    for (int i = 0; i < kRowsEach; ++i) tile[first_row + i * kRowsAtOnce][lane] = loaded[i];
    __syncthreads();

#pragma unroll 1
    for (int row = first_row; row < kTransposeTile; row += kRowsAtOnce) {
      if (read + row < p.read.size.value() && written + lane < p.written.size.value()) {
        StoreBits(p.to, to_bytes, at.of[0] + (read + row) * p.read.strides[0] + written + lane,
                  ConvertBits(tile[lane][row], p.from_dtype, p.to_dtype));
      }
    }
    __syncthreads();
  }
}

PTERUN_KERNEL(CopyParts) {
  int index = 0;
  while (index + 1 < p.count && blockIdx.x >= p.parts[index + 1].first_block) ++index;
  const CopiedPart& part = p.parts[index];
  const int64_t first = int64_t{blockIdx.x - part.first_block} * blockDim.x + threadIdx.x;
  for (int64_t i = first; i < part.layout.count; i += int64_t{part.blocks} * blockDim.x) {
    const auto at = part.layout.Locate(i);
    if (!part.from) {
      FillWord(part.to, at.of[0], part.bytes, part.pattern[0], part.pattern[1]);
    } else if (part.to_dtype == part.from_dtype) {
      CopyWord(part.to, at.of[0], part.from, at.of[1], part.bytes);
    } else {
      const Bits bits = LoadBits(part.from, BytesOf(part.from_dtype), at.of[1]);
      StoreBits(part.to, part.bytes, at.of[0], ConvertBits(bits, part.from_dtype, part.to_dtype));
    }
  }
}

PTERUN_KERNEL(LowerTriangle) {
  for (int64_t i = ThreadInGrid(); i < p.layout.count; i += ThreadsInGrid()) {
    const auto at = p.layout.Locate(i);
    if (at.of[2] > p.diagonal) {
      FillWord(p.to, at.of[0], p.bytes);
    } else {
      CopyWord(p.to, at.of[0], p.from, at.of[1], p.bytes);
    }
  }
}

PTERUN_KERNEL(Arange) {
  for (int64_t i = ThreadInGrid(); i < p.count; i += ThreadsInGrid()) {
    if (HoldsFloats(p.dtype)) {
      StoreDouble(p.to, p.dtype, i, BitCast<double>(p.start) + double(i) * BitCast<double>(p.step));
    } else {
      StoreInteger(p.to, p.dtype, i, int64_t(p.start + Bits(i) * p.step));
    }
  }
}

}  // namespace pterun::cuda
