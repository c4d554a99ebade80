#include "runtime/backends/cuda/device/decoding.h"
#include "runtime/backends/cuda/device/epilogue.cuh"
#include "runtime/backends/cuda/device/operands.cuh"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {
namespace products {

// ---- Rounding to int8, with the same steps as the CPU's ----

// The extremes of some values and zero. One that is not finite makes the range infinite.
struct Range {
  __device__ __forceinline__ void Include(float x) {
    low = fminf(low, x);
    high = fabsf(x) < INFINITY ? fmaxf(high, x) : INFINITY;
  }

  // Every thread of the block must call it.
  __device__ __forceinline__ void MergeAcrossBlock() {
    constexpr int kWarps = kDecodingThreads / kWarp;
    __shared__ float2 of_warps[kWarps];
    MergeAcrossWarp();
    if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = {low, high};
    __syncthreads();
    low = of_warps[threadIdx.x % kWarps].x;
    high = of_warps[threadIdx.x % kWarps].y;
    MergeAcrossWarp();
  }

  __device__ __forceinline__ void MergeAcrossWarp() {
    low = ReduceWarp(low, [](float a, float b) { return fminf(a, b); });
    high = ReduceWarp(high, [](float a, float b) { return fmaxf(a, b); });
  }

  float low = 0;
  float high = 0;
};

struct Int8Steps {
  __device__ __forceinline__ explicit Int8Steps(const Range& range) {
    const float ratio = 255 / (range.high - range.low);
    per_unit = ratio < INFINITY ? ratio : 1;
    const float low = range.low * per_unit, high = range.high * per_unit;
    zero = rintf(Saturate((-128 + low) + (127 + high) > 0 ? -128 - low : 127 - high));
    scale = range.high == INFINITY ? NAN : ratio < INFINITY ? 1 / per_unit : 0;
  }

  static __device__ __forceinline__ float Saturate(float x) { return fminf(fmaxf(x, -128), 127); }
  __device__ __forceinline__ float Round(float x) const {
    return Saturate(rintf(x * per_unit) + zero);
  }
  __device__ __forceinline__ int Pack(float a, float b, float c, float d) const {
    const auto byte = [this](float x) { return uint32_t(int(Round(x))) & 0xff; };
    return int(byte(a) | byte(b) << 8 | byte(c) << 16 | byte(d) << 24);
  }

  float per_unit;
  float zero;
  float scale;
};

// ---- A block's rows, in shared memory ----

constexpr int kOnes = 0x01010101;

// Each class gives the sum of a chunk of weights times the part of a row that it meets. Chunks are
// innermost in the staged words, because neighbouring lanes take neighbouring chunks.

template <bool kIsInt4, int kRowCount>
class RoundedRows {
 public:
  static constexpr int kRows = kRowCount;
  static constexpr int kChunkDepth = kIsInt4 ? 32 : 16;

  struct Shared {
    // For int4, the even positions and then the odd ones, as the halves of bytes have them.
    int4 words[kRows][kChunkDepth / 16][kStagedBytes / kRows / kChunkDepth];
    int sums[kRows][kIsInt4 ? kStagedBytes / kRows / kChunkDepth : 1];  // Less the zero point.
    int zeros[kRows];
    float scales[kRows];
  };

  static __device__ __forceinline__ void Stage(Shared& shared, const Decoding& p, int row,
                                               int slot) {
    const int thread = int(threadIdx.x);
    const int64_t slice_quads = int64_t{p.slice_rows} * p.depth / 4;
    const float4* const all = reinterpret_cast<const float4*>(p.input);
    const float4* const slice = all + row / p.slice_rows * slice_quads;
    Range range;
#pragma unroll 4
    for (int64_t i = thread; i < slice_quads; i += kDecodingThreads) {
      const float4 x = __ldg(slice + i);
      range.Include(x.x);
      range.Include(x.y);
      range.Include(x.z);
      range.Include(x.w);
    }
    range.MergeAcrossBlock();
    const Int8Steps steps(range);
    if (thread == 0) {
      shared.zeros[slot] = int(steps.zero);
      shared.scales[slot] = steps.scale;
    }

    // A thread rounds eight values, which meet one word of int4 weights. All lanes take each turn.
    const float4* const quads = all + int64_t{row} * p.depth / 4;
    const int octets = p.depth / 8;
#pragma unroll 1
    for (int i = thread; i - thread % kWarp < octets; i += kDecodingThreads) {
      int sum = 0;
      if (i < octets) {
        const float4 a = __ldg(quads + 2 * i), b = __ldg(quads + 2 * i + 1);
        int* const words = reinterpret_cast<int*>(shared.words[slot][0]);
        if constexpr (kIsInt4) {
          const int even = steps.Pack(a.x, a.z, b.x, b.z), odd = steps.Pack(a.y, a.w, b.y, b.w);
          words[i] = even;
          reinterpret_cast<int*>(shared.words[slot][1])[i] = odd;
          sum = __dp4a(even, kOnes, __dp4a(odd, kOnes, -8 * int(steps.zero)));
        } else {
          words[2 * i] = steps.Pack(a.x, a.y, a.z, a.w);
          words[2 * i + 1] = steps.Pack(b.x, b.y, b.z, b.w);
        }
      }
      if constexpr (kIsInt4) {
        sum += __shfl_xor_sync(kWholeWarp, sum, 1);
        sum += __shfl_xor_sync(kWholeWarp, sum, 2);
        if (i < octets && i % 4 == 0) shared.sums[slot][i / 4] = sum;
      }
    }
  }

  // The sum is exact: the zero point and the weights' offset are taken out as integers.
  static __device__ __forceinline__ float Sum(const Shared& shared, int slot, int chunk, uint4 w) {
    int sum, weights;
    if constexpr (kIsInt4) {
      const int4 low = Halves(w, 0), high = Halves(w, 4);
      sum = Dot(low, shared.words[slot][0][chunk], -8 * shared.sums[slot][chunk]);
      sum = Dot(high, shared.words[slot][1][chunk], sum);
      // Eight numbers of four bits still fit an int8.
      const int bytes = low.x + low.y + low.z + low.w + high.x + high.y + high.z + high.w;
      weights = __dp4a(bytes, kOnes, 0);
    } else {
      const int4 bytes = {int(w.x), int(w.y), int(w.z), int(w.w)};
      sum = Dot(bytes, shared.words[slot][0][chunk], 0);
      weights = Dot(bytes, {kOnes, kOnes, kOnes, kOnes}, 0);
    }
    return float(sum - shared.zeros[slot] * weights);
  }

  static __device__ __forceinline__ float Scale(const Shared& shared, int slot) {
    return shared.scales[slot];
  }

 private:
  static __device__ __forceinline__ int4 Halves(uint4 w, int shift) {
    constexpr uint32_t kMask = 0x0f0f0f0f;
    return {int(w.x >> shift & kMask), int(w.y >> shift & kMask), int(w.z >> shift & kMask),
            int(w.w >> shift & kMask)};
  }
  static __device__ __forceinline__ int Dot(int4 a, int4 b, int sum) {
    return __dp4a(a.w, b.w, __dp4a(a.z, b.z, __dp4a(a.y, b.y, __dp4a(a.x, b.x, sum))));
  }
};

template <bool kIsInt4>
class FloatRow {
 public:
  static constexpr int kRows = 1;
  static constexpr int kChunkDepth = kIsInt4 ? 32 : 16;
  static constexpr int kQuads = kChunkDepth / 4;

  struct Shared {
    float4 quads[kQuads][kStagedBytes / 4 / kChunkDepth + 1];
  };

  static __device__ __forceinline__ void Stage(Shared& shared, const Decoding& p, int row, int) {
    const float4* const quads = reinterpret_cast<const float4*>(p.input + int64_t{row} * p.depth);
#pragma unroll 4
    for (int i = int(threadIdx.x); i < p.depth / 4; i += kDecodingThreads) {
      shared.quads[i % kQuads][i / kQuads] = __ldg(quads + i);
    }
  }

  static __device__ __forceinline__ float Sum(const Shared& shared, int, int chunk, uint4 w) {
    const uint32_t words[] = {w.x, w.y, w.z, w.w};
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const uint32_t word = kIsInt4 ? words[i / 2] >> i % 2 * 16 : words[i % 4];
      const float4 weights = {NumberIn(word, 0, kIsInt4), NumberIn(word, 1, kIsInt4),
                              NumberIn(word, 2, kIsInt4), NumberIn(word, 3, kIsInt4)};
      sum = AddProducts(sum, shared.quads[i][chunk], weights);
    }
    return sum;
  }

  static __device__ __forceinline__ float Scale(const Shared&, int) { return 1; }
};

// ---- The products ----

// The chunks `lanes` apart that a lane loads together, and their scales.
struct Flight {
  uint4 words[kChunksInFlight];
  uint32_t scales[kChunksInFlight];
};

// A warp takes 32 / lanes columns at a time. It loads each flight while it multiplies the one
// before, and the first while the block stages its rows.
template <typename Rows>
__device__ __forceinline__ void Decode(const Decoding& p) {
  __shared__ typename Rows::Shared shared;
  int index = 0;
  while (index + 1 < p.layer_count && int(blockIdx.x) >= p.layers[index + 1].first_block) ++index;
  const Decoding::Layer& layer = p.layers[index];
  const QuantizedMatrix weights = layer.weights;
  const int lanes = 1 << p.lane_bits;
  const int chunks = p.depth / Rows::kChunkDepth, span = lanes * kChunksInFlight;
  const int thread = int(threadIdx.x), lane = thread & (lanes - 1);
  const int block_columns = kDecodingThreads >> p.lane_bits, place = thread % kWarp >> p.lane_bits;
  const int first_row = int(blockIdx.y) * Rows::kRows;
  const int rows = min(p.rows - first_row, Rows::kRows);

  const auto load = [&](int column, int first) {
    Flight flight = {};
    if (column >= layer.columns) return flight;
    const uint4* const line =
        reinterpret_cast<const uint4*>(weights.data + column * weights.line_stride);
#pragma unroll
    for (int i = 0; i < kChunksInFlight; ++i) {
      const int chunk = first + lane + i * lanes;
      if (chunk >= chunks) continue;
      flight.words[i] = __ldg(line + chunk);
      flight.scales[i] = FetchScale(weights, column, chunk * Rows::kChunkDepth);
    }
    return flight;
  };

  int column = (int(blockIdx.x) - layer.first_block) * block_columns + (thread >> p.lane_bits);
  int first = 0;
  Flight next = load(column, first);
#pragma unroll 1
  for (int slot = 0; slot < rows; ++slot) {
    Rows::Stage(shared, p, first_row + slot, slot);
    __syncthreads();
  }

  float sums[Rows::kRows] = {};
#pragma unroll 1
  while (column - place < layer.columns) {
    const Flight flight = next;
    const bool ends_column = first + span >= chunks;
    const int next_column = ends_column ? column + layer.blocks * block_columns : column;
    const int next_first = ends_column ? 0 : first + span;
    next = load(next_column, next_first);
#pragma unroll
    for (int i = 0; i < kChunksInFlight; ++i) {
      const int chunk = first + lane + i * lanes;
      if (chunk >= chunks) continue;
      const float scale = Widen(flight.scales[i], weights.has_bfloat16_scales);
#pragma unroll
      for (int slot = 0; slot < Rows::kRows; ++slot) {
        if (slot >= rows) continue;
        sums[slot] = fmaf(Rows::Sum(shared, slot, chunk, flight.words[i]), scale, sums[slot]);
      }
    }
    if (ends_column) {
      float own = 0;
#pragma unroll
      for (int slot = 0; slot < Rows::kRows; ++slot) {
        if (slot >= rows) continue;
        float sum = sums[slot];
#pragma unroll 1
        for (int distance = lanes / 2; distance > 0; distance /= 2) {
          sum += __shfl_xor_sync(kWholeWarp, sum, distance);
        }
        if (lane == slot) own = sum * Rows::Scale(shared, slot);
        sums[slot] = 0;
      }
      if (lane < rows && column < layer.columns) {
        const int64_t offset = int64_t{first_row + lane} * layer.columns + column;
        layer.result[offset] = Finish(layer.epilogue, own, column, offset);
      }
    }
    column = next_column;
    first = next_first;
  }
}

}  // namespace products

PTERUN_KERNEL(DecodeInt4) { products::Decode<products::RoundedRows<true, 1>>(p); }
PTERUN_KERNEL(DecodeInt8) { products::Decode<products::RoundedRows<false, 1>>(p); }
PTERUN_KERNEL(DecodeInt4FourRows) { products::Decode<products::RoundedRows<true, 4>>(p); }
PTERUN_KERNEL(DecodeInt8FourRows) { products::Decode<products::RoundedRows<false, 4>>(p); }
PTERUN_KERNEL(DecodeInt4Unrounded) { products::Decode<products::FloatRow<true>>(p); }
PTERUN_KERNEL(DecodeInt8Unrounded) { products::Decode<products::FloatRow<false>>(p); }

PTERUN_KERNEL(RoundSlices) {
  const int64_t begin = blockIdx.x * p.length + threadIdx.x, end = (blockIdx.x + 1) * p.length;
  products::Range range;
  for (int64_t i = begin; i < end; i += blockDim.x) range.Include(__ldg(p.input + i));
  range.MergeAcrossBlock();
  const products::Int8Steps steps(range);
  for (int64_t i = begin; i < end; i += blockDim.x) {
    p.rounded[i] = (steps.Round(__ldg(p.input + i)) - steps.zero) * steps.scale;
  }
}

}  // namespace pterun::cuda
