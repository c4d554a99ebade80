#include "runtime/backends/cuda/device/epilogue.cuh"
#include "runtime/backends/cuda/device/operands.cuh"
#include "runtime/backends/cuda/device/product.h"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {
namespace products {

// Tiles read the padding as zeros, which an infinite weight turns into NaN. So a convolution's sum
// that is NaN is computed again from the taps that lie inside the image.
static __device__ __noinline__ float SumInside(const Convolution& p, int group, int row,
                                               int column) {
  const Patch patch = LineOf(p.a, group, row);
  const int64_t line = LineOf(p.b, group, column);
  float sum = 0;
#pragma unroll 1
  for (int k = 0; k < p.c.depth && sum == sum; ++k) {
    const float* const x = Find(p.a, patch, k);
    if (!x) continue;
    const uint32_t weight = LoadUnwidened(p.b.data, p.b.is_bfloat16, line + k * p.b.depth_stride);
    sum = fmaf(__ldg(x), Widen(weight, p.b.is_bfloat16), sum);
  }
  return sum;
}

template <typename Arguments>
__device__ __forceinline__ float Checked(const Arguments&, float sum, int, int, int) {
  return sum;
}
__device__ __forceinline__ float Checked(const Convolution& p, float sum, int group, int row,
                                         int column) {
  return sum == sum ? sum : SumInside(p, group, row, column);
}

// Brings one operand's part of a tile to shared memory, a step of the depth at a time.
template <int kWidth, typename Operand>
class Stager {
 public:
  static constexpr int kQuads = StepOfTile(kWidth) / 4;
  // With the extra quad, eight neighbouring lines lie in different banks.
  using Stage = float4[kWidth][kQuads + 1];

  // Lines past the last repeat it, and their results are not stored.
  __device__ __forceinline__ Stager(const Operand& operand, int batch, int first, int lines)
      : operand_(operand) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int index = int(threadIdx.x) + i * kTileThreads;
      row_[i] = RunsAlongDepth(operand) ? index / kQuads : index % kWidth;
      quad_[i] = RunsAlongDepth(operand) ? index % kQuads : index / kWidth;
      lines_[i] = LineOf(operand, batch, min(first + row_[i], lines - 1));
    }
  }

  __device__ __forceinline__ void Start(int k, int depth) {
#pragma unroll
    for (int i = 0; i < 2; ++i) bits_[i] = Fetch(operand_, lines_[i], k + 4 * quad_[i], depth);
  }

  __device__ __forceinline__ void Store(Stage& stage) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) stage[row_[i]][quad_[i]] = Widen(operand_, bits_[i]);
  }

 private:
  const Operand& operand_;
  decltype(LineOf(operand_, 0, 0)) lines_[2];
  int row_[2];
  int quad_[2];
  uint4 bits_[2] = {};
};

// A thread's sums lie `kApart` rows and columns from each other. Those outside the result are
// finished like its last row or column, without a branch, and are not stored.
template <int kApart, int kRows, int kColumns, typename Arguments>
__device__ __forceinline__ void FinishTile(const Arguments& p, float (&sums)[kRows][kColumns],
                                           int batch, int first_row, int first_column) {
  const Result& c = p.c;
  const bool is_partial = c.splits > 1;
  int rows[kRows], columns[kColumns], channels[kColumns];
  int64_t offsets[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    rows[i] = min(first_row + i * kApart, c.rows - 1);
    offsets[i] = is_partial
                     ? ((int64_t{blockIdx.y} * c.batches + batch) * c.rows + rows[i]) * c.columns
                     : batch * c.batch_stride + rows[i] * c.row_stride;
  }
#pragma unroll
  for (int j = 0; j < kColumns; ++j) {
    columns[j] = min(first_column + j * kApart, c.columns - 1);
    channels[j] = batch * c.batch_channels + columns[j];
  }
  if (!is_partial) {
#pragma unroll
    for (int at = 0; at < kRows * kColumns; ++at) {
      const int i = at / kColumns, j = at % kColumns;
      sums[i][j] = Checked(p, sums[i][j], batch, rows[i], columns[j]);
    }
    Finish(c.epilogue, sums, channels, offsets, columns);
  }
  float* const to = is_partial ? c.partials : c.data;
#pragma unroll
  for (int at = 0; at < kRows * kColumns; ++at) {
    const int i = at / kColumns, j = at % kColumns;
    if (first_row + i * kApart < c.rows && first_column + j * kApart < c.columns) {
      to[offsets[i] + columns[j]] = sums[i][j];
    }
  }
}

// A team is a square of threads that covers the tile. The smallest tile has four, which share each
// step of the depth, so that a layer with few results still fills the GPU.
template <int kWidth, typename A, typename B>
__device__ __forceinline__ void MultiplyTile(const Multiplication<A, B>& p) {
  constexpr int kSide = kWidth == 32 ? 8 : 16, kEach = kWidth / kSide;
  constexpr int kTeamSize = kSide * kSide, kTeams = kTileThreads / kTeamSize;
  constexpr int kStep = StepOfTile(kWidth), kTeamQuads = kStep / 4 / kTeams;
  [[maybe_unused]] constexpr int kUnrolled = kWidth == 128 ? 1 : 4;
  __shared__ float4 stages[2][2][kWidth][kStep / 4 + 1];

  const Result& c = p.c;
  const unsigned row_tiles = (c.rows + kWidth - 1) / kWidth;
  const unsigned column_tiles = (c.columns + kWidth - 1) / kWidth;
  const int first_row = int(blockIdx.x % row_tiles) * kWidth;
  const int first_column = int(blockIdx.x / row_tiles % column_tiles) * kWidth;
  const int batch = int(blockIdx.x / row_tiles / column_tiles);
  const int begin = int(blockIdx.y) * c.split_depth;
  const int end = begin + min(c.depth - begin, c.split_depth);

  // A warp takes 4 x 8 places, and lanes next to each other share a line of one operand or the
  // other, which shared memory serves in one pass.
  const int team = int(threadIdx.x) / kTeamSize, member = int(threadIdx.x) % kTeamSize;
  const int warp = member / kWarp, lane = member % kWarp;
  const int y = warp / (kSide / 8) * 4 + lane / 16 * 2 + lane % 2;
  const int x = warp % (kSide / 8) * 8 + lane / 2 % 8;

  Stager<kWidth, A> a(p.a, batch, first_row, c.rows);
  Stager<kWidth, B> b(p.b, batch, first_column, c.columns);
  float sums[kEach][kEach] = {};
  // Each turn loads the step at k while it multiplies the one before.
#pragma unroll 1
  for (int k = begin, stage = 0;; k += kStep, stage ^= 1) {
    if (k < end) {
      a.Start(k, end);
      b.Start(k, end);
    }
    if (k > begin) {
#pragma unroll kUnrolled
      for (int i = 0; i < kTeamQuads; ++i) {
        const int quad = team * kTeamQuads + i;
        float4 lefts[kEach];
#pragma unroll
        for (int row = 0; row < kEach; ++row) lefts[row] = stages[stage][0][y + row * kSide][quad];
#pragma unroll
        for (int column = 0; column < kEach; ++column) {
          const float4 right = stages[stage][1][x + column * kSide][quad];
#pragma unroll
          for (int row = 0; row < kEach; ++row) {
            sums[row][column] = AddProducts(sums[row][column], lefts[row], right);
          }
        }
      }
    }
    if (k >= end) break;
    a.Store(stages[stage ^ 1][0]);
    b.Store(stages[stage ^ 1][1]);
    __syncthreads();
  }

  if constexpr (kTeams == 1) {
    FinishTile<kSide>(p, sums, batch, first_row + y, first_column + x);
  } else {
    // Team t adds up row t of every team's sums.
    static_assert(kTeams == 4 && kEach == 4);
    const auto parked = [&](int owner, int row) -> float4& {
      return stages[member / 32][0][member % 32][owner * kEach + row];
    };
    __syncthreads();
#pragma unroll
    for (int row = 0; row < kEach; ++row) {
      parked(team, row) = {sums[row][0], sums[row][1], sums[row][2], sums[row][3]};
    }
    __syncthreads();
    float totals[1][kEach] = {};
#pragma unroll
    for (int owner = 0; owner < kTeams; ++owner) {
      const float4 part = parked(owner, team);
      totals[0][0] += part.x;
      totals[0][1] += part.y;
      totals[0][2] += part.z;
      totals[0][3] += part.w;
    }
    FinishTile<kSide>(p, totals, batch, first_row + y + team * kSide, first_column + x);
  }
}

template <typename Arguments>
__device__ __forceinline__ void FinishPartials(const Arguments& p, const Result& c) {
  const int64_t count = int64_t{c.batches} * c.rows * c.columns;
  for (int64_t i = ThreadInGrid(); i < count; i += ThreadsInGrid()) {
    float sum = c.partials[i];
#pragma unroll 4
    for (int split = 1; split < c.splits; ++split) sum += c.partials[split * count + i];
    const int64_t line = i / c.columns;
    const int column = int(i - line * c.columns);
    const int batch = c.batches > 1 ? int(line / c.rows) : 0;
    const int row = int(line - int64_t{batch} * c.rows);
    const int64_t offset = batch * c.batch_stride + row * c.row_stride + column;
    c.data[offset] = Finish(c.epilogue, Checked(p, sum, batch, row, column),
                            batch * c.batch_channels + column, offset);
  }
}

__device__ __forceinline__ void MultiplyFewRows(const MatrixProduct& p) {
  constexpr int kInFlight = 4;
  const Result& c = p.c;
  const int64_t warp = ThreadInGrid() / kWarp;
  if (warp >= int64_t{c.batches} * c.columns) return;
  const int batch = int(warp / c.columns), column = int(warp % c.columns);
  const int lane = int(threadIdx.x) % kWarp, first_row = int(blockIdx.y) * kFewRows;
  const int rows = min(c.rows - first_row, kFewRows);
  Matrix b = p.b;
  b.has_quads = true;  // So that the other case is compiled out.
  const int64_t weights = LineOf(b, batch, column);
  const float* const inputs = static_cast<const float*>(p.a.data) + LineOf(p.a, batch, first_row);

  float sums[kFewRows] = {};
#pragma unroll 1
  for (int first = 4 * lane; first < c.depth; first += 4 * kWarp * kInFlight) {
    uint4 bits[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      bits[i] = Fetch(b, weights, first + 4 * kWarp * i, c.depth);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int k = first + 4 * kWarp * i;
      const float4 right = Widen(b, bits[i]);
#pragma unroll
      for (int row = 0; row < kFewRows; ++row) {
        if (row >= rows || k >= c.depth) continue;
        const float* const left = inputs + row * p.a.line_stride + k;
        sums[row] = AddProducts(sums[row], __ldg(reinterpret_cast<const float4*>(left)), right);
      }
    }
  }

  float own = 0;
#pragma unroll
  for (int row = 0; row < kFewRows; ++row) {
    if (row >= rows) continue;
    const float sum = ReduceWarp(sums[row], [](float x, float y) { return x + y; });
    if (lane == row) own = sum;
  }
  if (lane >= rows) return;
  const int64_t offset = batch * c.batch_stride + (first_row + lane) * c.row_stride + column;
  c.data[offset] = Finish(c.epilogue, own, batch * c.batch_channels + column, offset);
}

}  // namespace products

PTERUN_KERNEL(Multiply32) { products::MultiplyTile<32>(p); }
PTERUN_KERNEL(Multiply64) { products::MultiplyTile<64>(p); }
PTERUN_KERNEL(Multiply128) { products::MultiplyTile<128>(p); }
PTERUN_KERNEL(Convolve32) { products::MultiplyTile<32>(p); }
PTERUN_KERNEL(Convolve64) { products::MultiplyTile<64>(p); }
PTERUN_KERNEL(Convolve128) { products::MultiplyTile<128>(p); }
PTERUN_KERNEL(MultiplyQuantized32) { products::MultiplyTile<32>(p); }
PTERUN_KERNEL(MultiplyQuantized64) { products::MultiplyTile<64>(p); }
PTERUN_KERNEL(FinishProduct) { products::FinishPartials(p, p); }
PTERUN_KERNEL(FinishConvolution) { products::FinishPartials(p, p.c); }
PTERUN_KERNEL(MultiplyFewRows) { products::MultiplyFewRows(p); }

}  // namespace pterun::cuda
