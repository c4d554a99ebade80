// The running result is always an average of values, with weights that sum to 1. So it overflows
// only where the formula does, and no query has to be computed again.

#include "runtime/backends/cuda/device/attention.h"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {
namespace attention {

inline constexpr float kLowest = -3.40282346638528859812e38f;

// Any score but the very largest is low once float32's lowest number is added. Then it has no
// weight beside a score that is ordinary.
__device__ __forceinline__ bool IsOrdinary(float score) { return score > -1e30f; }
__device__ __forceinline__ bool Hides(float mask) { return mask <= kLowest; }
__device__ __forceinline__ float Masked(const AttentionArguments& p, float score, float mask) {
  return p.mask_fills && mask != 0 ? mask : score + mask;
}

__device__ __forceinline__ int Least(int a, int b) { return a < b ? a : b; }

__device__ __forceinline__ float4 Times(float4 quad, float factor) {
  return {quad.x * factor, quad.y * factor, quad.z * factor, quad.w * factor};
}
__device__ __forceinline__ void AddWeighted(float4& sum, float weight, float4 quad) {
  sum = {fmaf(weight, quad.x, sum.x), fmaf(weight, quad.y, sum.y), fmaf(weight, quad.z, sum.z),
         fmaf(weight, quad.w, sum.w)};
}
__device__ __forceinline__ void AddProducts(float& sum, float4 a, float4 b) {
  sum = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

__device__ __forceinline__ float* MatrixOf(const AttentionOperand& operand, int head) {
  return operand.data + operand.heads.Locate(head).of[0];
}

// Four columns of each of several rows. Rows that are not wanted, and columns past the last, are 0.
template <int kCount, typename Wants>
__device__ __forceinline__ void Fetch(float4 (&quads)[kCount], const AttentionOperand& operand,
                                      const float* matrix, int row, int row_step, int column,
                                      Wants wants) {
  const int64_t across = operand.column_stride, down = row_step * operand.row_stride;
  const int64_t first = row * operand.row_stride + column * across;
  const int left = operand.columns - column;
#pragma unroll
  for (int i = 0; i < kCount; ++i) quads[i] = {0, 0, 0, 0};
  if (left <= 0) return;
  if (operand.has_quads) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (wants(i)) quads[i] = *reinterpret_cast<const float4*>(matrix + first + i * down);
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (!wants(i)) continue;
    const float* const from = matrix + first + i * down;
    quads[i] = {from[0], left > 1 ? from[across] : 0, left > 2 ? from[2 * across] : 0,
                left > 3 ? from[3 * across] : 0};
  }
}

__device__ __forceinline__ float Origin(float highest) {
  return highest == -INFINITY ? 0 : highest;
}
__device__ __forceinline__ float ShareOf(float sum) { return sum == 0 ? 0 : 1 / sum; }

// Turns the scores of more keys into weights, and shrinks the result to make room for them. The
// other keys of the step are with the neighbouring threads, in groups of kLanes.
template <int kLanes, int kCount>
__device__ __forceinline__ void Weigh(float (&scores)[kCount], SoftmaxProgress& progress,
                                      float4& result) {
  float highest = progress.highest;
#pragma unroll
  for (int i = 0; i < kCount; ++i) highest = fmaxf(highest, scores[i]);
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    highest = fmaxf(highest, __shfl_xor_sync(kWholeWarp, highest, distance));
  }
  // fmaxf passes over a NaN, which still reaches the whole row through the sum.
  const float origin = Origin(highest);
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) sum += scores[i] = expf(scores[i] - origin);
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  }
  const float earlier = progress.sum * expf(progress.highest - origin);
  progress = {highest, earlier + sum};
  const float share = ShareOf(progress.sum);
  result = Times(result, earlier * share);
#pragma unroll
  for (int i = 0; i < kCount; ++i) scores[i] *= share;
}

// One column of the result over several sets of keys, whose own results lie `stride` apart.
__device__ __forceinline__ float Join(SoftmaxProgress& whole, const SoftmaxProgress* parts,
                                      const float* results, int stride, int count) {
  whole = {-INFINITY, 0};
#pragma unroll 4
  for (int i = 0; i < count; ++i) whole.highest = fmaxf(whole.highest, parts[i].highest);
  const float origin = Origin(whole.highest);
#pragma unroll 1
  for (int i = 0; i < count; ++i) whole.sum += parts[i].sum * expf(parts[i].highest - origin);
  const float share = ShareOf(whole.sum);
  float result = 0;
#pragma unroll 4
  for (int i = 0; i < count; ++i) {
    const float weight = parts[i].sum * expf(parts[i].highest - origin) * share;
    result = fmaf(weight, results[int64_t{i} * stride], result);
  }
  return result;
}

// What a block works on. Later queries see more keys, so they start first.
struct Task {
  __device__ __forceinline__ Task(const AttentionArguments& p, int band_rows) {
    const unsigned rest = blockIdx.x / p.panels;
    panel = int(blockIdx.x % p.panels);
    head = int(rest % p.heads);
    first_query = ((p.queries - 1) / band_rows - int(rest / p.heads)) * band_rows;
    split = int(blockIdx.y);
  }

  int panel, head, first_query, split;
};

__device__ __forceinline__ int Limit(const AttentionArguments& p, int query) {
  return Least(p.first_limit + query, p.keys);
}

__device__ __forceinline__ float Finished(const AttentionArguments& p, float sum, float result) {
  return sum == 0 && !p.zero_if_hidden ? NAN : result;
}

// `output` is the head's matrix.
__device__ __forceinline__ void Write(const AttentionArguments& p, const Task& task, float* output,
                                      int query, int column, SoftmaxProgress progress,
                                      float result) {
  if (column >= p.output.columns) return;
  if (p.splits == 1) {
    output[query * p.output.row_stride + column * p.output.column_stride] =
        Finished(p, progress.sum, result);
    return;
  }
  const int64_t part = (int64_t{task.head} * p.queries + query) * p.splits + task.split;
  p.split_results[part * p.output.columns + column] = result;
  if (column == 0) p.split_progress[part] = progress;
}

// ---- Bands of queries ----

// The threads are kDown x kAcross. Each has the scores of some neighbouring queries for the keys
// x, x + kAcross and so on, and then those queries' results for four neighbouring columns.
inline constexpr int kAcross = kTile / 4, kDown = 8;
static_assert(kAcross * kDown == kAttendTallBands.threads &&
              kAcross * kDown == kAttendShortBands.threads);

template <int kBand>
struct Tiles {
  float4 queries[kBand][kAcross];
  float4 weights[kBand][kAcross];
  // Keys, and then values. Quad i of a row lies at i ^ (row % 8), so that a column meets every
  // bank.
  float4 operand[kTile][kAcross];
};

template <int kBand>
class Band {
 public:
  __device__ __forceinline__ Band(const AttentionArguments& p, Tiles<kBand>& tiles)
      : p_(p),
        tiles_(tiles),
        task_(p, kBand),
        x_(int(threadIdx.x % kAcross)),
        y_(int(threadIdx.x / kAcross)),
        first_query_(task_.first_query + y_ * kRows),
        end_(Limit(p, Least(task_.first_query + kBand, p.queries) - 1)) {}

  __device__ __forceinline__ void Run() {
    const float* const queries = MatrixOf(p_.query, task_.head);
    const float* const keys = MatrixOf(p_.key, task_.head);
    const float* const values = MatrixOf(p_.value, task_.head);
    const float* const mask = p_.mask.data ? MatrixOf(p_.mask, task_.head) : nullptr;
    const int depth = p_.key.columns, start = task_.split * kTile, step = p_.splits * kTile;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      progress_[i] = {-INFINITY, 0};
      results_[i] = {0, 0, 0, 0};
    }
    // Each tile is on its way from memory while the one before it is used.
    Stage(p_.key, keys, start, 0);
    for (int first = start; first < end_; first += step) {
      const bool is_needed = __ballot_sync(kWholeWarp, Needs(mask, first)) != 0;
      float scores[kRows][4] = {};
      for (int column = 0; column == 0 || column < depth; column += kTile) {
        __syncthreads();
        if (first == start || depth > kTile) LoadQueries(queries, column);
        Unstage();
        __syncthreads();
        const bool is_last = column + kTile >= depth;
        Stage(is_last ? p_.value : p_.key, is_last ? values : keys, first,
              is_last ? task_.panel * kTile : column + kTile);
        if (is_needed) Score(scores, (Least(depth - column, kTile) + 3) / 4);
      }
      if (is_needed) StoreWeights(scores, mask, first);
      __syncthreads();
      Unstage();
      __syncthreads();
      Stage(p_.key, keys, first + step, 0);
      if (is_needed) AddValues(first);
    }
    WriteResults();
  }

 private:
  static constexpr int kRows = kBand / kDown;

  __device__ __forceinline__ void Stage(const AttentionOperand& operand, const float* matrix,
                                        int first, int column) {
    const int left = end_ - first - y_;
    Fetch(staged_, operand, matrix, first + y_, kDown, column + 4 * x_,
          [left](int i) { return i * kDown < left; });
  }

  __device__ __forceinline__ void Unstage() {
#pragma unroll
    for (int i = 0; i < kTile / kDown; ++i) tiles_.operand[y_ + i * kDown][x_ ^ y_] = staged_[i];
  }

  __device__ __forceinline__ void LoadQueries(const float* matrix, int column) {
#pragma unroll 2
    for (int i = 0; i < kRows; ++i) {
      float4 quad[1];
      const bool exists = first_query_ + i < p_.queries;
      Fetch(quad, p_.query, matrix, first_query_ + i, 0, column + 4 * x_,
            [exists](int) { return exists; });
      tiles_.queries[y_ * kRows + i][x_] = Times(quad[0], p_.query_scale);
    }
  }

  // Rows and keys past the last repeat it.
  __device__ __forceinline__ float MaskAt(const float* mask, int row, int key) const {
    return mask[Least(first_query_ + row, p_.queries - 1) * p_.mask.row_stride +
                Least(key, p_.keys - 1) * p_.mask.column_stride];
  }

  // Whether any of this thread's scores in the tile could have weight.
  __device__ __forceinline__ bool Needs(const float* mask, int first) const {
    if (first_query_ >= p_.queries || first >= Limit(p_, first_query_ + kRows - 1)) return false;
    if (!mask) return true;
    bool needs = false;
#pragma unroll
    for (int i = 0; i < kRows; ++i) needs |= !IsOrdinary(progress_[i].highest);
#pragma unroll 2
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) needs |= !Hides(MaskAt(mask, i, first + x_ + j * kAcross));
    }
    return needs;
  }

  __device__ __forceinline__ void Score(float (&scores)[kRows][4], int quads) const {
#pragma unroll 2
    for (int quad = 0; quad < quads; ++quad) {
      float4 keys[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) keys[j] = tiles_.operand[x_ + j * kAcross][quad ^ (x_ % 8)];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const float4 query = tiles_.queries[y_ * kRows + i][quad];
#pragma unroll
        for (int j = 0; j < 4; ++j) AddProducts(scores[i][j], query, keys[j]);
      }
    }
  }

  __device__ __forceinline__ void StoreWeights(float (&scores)[kRows][4], const float* mask,
                                               int first) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) scores[i][j] *= p_.score_scale;
    }
    if (mask) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          scores[i][j] = Masked(p_, scores[i][j], MaskAt(mask, i, first + x_ + j * kAcross));
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      float (&row)[4] = scores[i];
      const int left = Limit(p_, first_query_ + i) - first - x_;
#pragma unroll
      for (int j = 0; j < 4; ++j) row[j] = j * kAcross < left ? row[j] : -INFINITY;
      Weigh<kAcross>(row, progress_[i], results_[i]);
      tiles_.weights[y_ * kRows + i][x_] = {row[0], row[1], row[2], row[3]};
    }
  }

  __device__ __forceinline__ void AddValues(int first) {
    // The first of a warp's queries decides for all, so that its threads stay together.
    if (first + kTile > Limit(p_, first_query_ - y_ % 2 * kRows)) return AddSomeValues(first);
#pragma unroll 2
    for (int key = 0; key < kAcross; ++key) {
      float4 values[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) values[j] = tiles_.operand[key + j * kAcross][x_ ^ (key % 8)];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const float4 weights = tiles_.weights[y_ * kRows + i][key];
        AddWeighted(results_[i], weights.x, values[0]);
        AddWeighted(results_[i], weights.y, values[1]);
        AddWeighted(results_[i], weights.z, values[2]);
        AddWeighted(results_[i], weights.w, values[3]);
      }
    }
  }

  // Where a limit runs through the tile. A weight of zero would not hide an infinite value.
  __device__ __forceinline__ void AddSomeValues(int first) {
    const int count = Least(Least(end_, Limit(p_, first_query_ + kRows - 1)) - first, kTile);
    const int seen_by_first = p_.first_limit + first_query_ - first;
#pragma unroll 1
    for (int key = 0; key < count; ++key) {
      const float4 value = tiles_.operand[key][x_ ^ (key % 8)];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const float4& weights = tiles_.weights[y_ * kRows + i][key % kAcross];
        const float weight = reinterpret_cast<const float*>(&weights)[key / kAcross];
        if (key < seen_by_first + i) AddWeighted(results_[i], weight, value);
      }
    }
  }

  // Through shared memory, so that neighbouring threads write neighbouring columns.
  __device__ __forceinline__ void WriteResults() {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      tiles_.queries[y_ * kRows + i][x_] = results_[i];
      if (x_ == 0)
        tiles_.weights[y_ * kRows + i][0] = {progress_[i].highest, progress_[i].sum, 0, 0};
    }
    __syncthreads();
    float* const output = MatrixOf(p_.output, task_.head);
    const int column = int(threadIdx.x % kTile),
              rows = Least(p_.queries - task_.first_query, kBand);
#pragma unroll 1
    for (int row = int(threadIdx.x / kTile); row < rows; row += kAcross * kDown / kTile) {
      Write(p_, task_, output, task_.first_query + row, task_.panel * kTile + column,
            {tiles_.weights[row][0].x, tiles_.weights[row][0].y},
            reinterpret_cast<const float*>(tiles_.queries[row])[column]);
    }
  }

  const AttentionArguments& p_;
  Tiles<kBand>& tiles_;
  const Task task_;
  const int x_, y_;
  const int first_query_;  // Of this thread.
  const int end_;          // No query of the band sees this key.
  SoftmaxProgress progress_[kRows];
  float4 results_[kRows];
  float4 staged_[kTile / kDown];
};

// ---- One query ----

// Its scores for the wanted ones of the keys `first`, `first + step` and so on, without the mask.
template <int kCount, typename Wants>
__device__ __forceinline__ void ScoreAlone(float (&scores)[kCount], const AttentionArguments& p,
                                           const float* query, const float* keys, int first,
                                           int step, Wants wants) {
  const int lane = int(threadIdx.x) & (p.lanes - 1);
#pragma unroll
  for (int i = 0; i < kCount; ++i) scores[i] = 0;
#pragma unroll 1
  for (int column = 4 * lane; column < p.key.columns; column += 4 * p.lanes) {
    float4 of_query[1], of_keys[kCount];
    Fetch(of_query, p.query, query, 0, 0, column, [](int) { return true; });
    Fetch(of_keys, p.key, keys, first, step, column, wants);
    const float4 scaled = Times(of_query[0], p.query_scale);
#pragma unroll
    for (int i = 0; i < kCount; ++i) AddProducts(scores[i], scaled, of_keys[i]);
  }
#pragma unroll 1
  for (int distance = p.lanes / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) scores[i] += __shfl_xor_sync(kWholeWarp, scores[i], distance);
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) scores[i] *= p.score_scale;
}

}  // namespace attention

PTERUN_KERNEL(AttendTallBands) {
  __shared__ attention::Tiles<attention::kTallBand> tiles;
  attention::Band<attention::kTallBand>(p, tiles).Run();
}

PTERUN_KERNEL(AttendShortBands) {
  __shared__ attention::Tiles<attention::kShortBand> tiles;
  attention::Band<attention::kShortBand>(p, tiles).Run();
}

// Each group of lanes has a softmax of its own, straight from memory, and they are joined at the
// end.
PTERUN_KERNEL(AttendAlone) {
  constexpr int kCount = attention::kKeysAtOnce, kThreads = kAttendAlone.threads;
  __shared__ SoftmaxProgress group_progress[kThreads / 8];
  __shared__ float4 group_results[kThreads];
  const attention::Task task(p, 1);
  const int thread = int(threadIdx.x), groups = kThreads / p.lanes, width = 4 * p.lanes;
  const int group = thread / p.lanes, lane = thread % p.lanes;
  const int end = attention::Limit(p, task.first_query);
  const float* const query =
      attention::MatrixOf(p.query, task.head) + task.first_query * p.query.row_stride;
  const float* const keys = attention::MatrixOf(p.key, task.head);
  const float* const values = attention::MatrixOf(p.value, task.head);
  const float* mask = nullptr;

  // Every split can look at key 0. If its score is ordinary, hidden keys need not be read.
  bool skips_hidden = false;
  if (p.mask.data && end > 0) {
    mask = attention::MatrixOf(p.mask, task.head) + task.first_query * p.mask.row_stride;
    float score[1];
    attention::ScoreAlone(score, p, query, keys, 0, 0, [](int) { return true; });
    skips_hidden = attention::IsOrdinary(attention::Masked(p, score[0], mask[0]));
  }

  SoftmaxProgress progress{-INFINITY, 0};
  float4 result{0, 0, 0, 0};
  for (int run = task.split * groups * kCount; run < end; run += p.splits * groups * kCount) {
    const int first = run + group;
    float added[kCount], scores[kCount];
    unsigned wanted = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int key = first + i * groups;
      added[i] = mask && key < end ? mask[key * p.mask.column_stride] : 0;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const bool is_skipped = skips_hidden && attention::Hides(added[i]);
      wanted |= unsigned(first + i * groups < end && !is_skipped) << i;
    }
    if (__ballot_sync(kWholeWarp, wanted != 0) == 0) continue;
    const auto wants = [wanted](int i) { return (wanted >> i & 1) != 0; };
    float4 quads[kCount];
    attention::Fetch(quads, p.value, values, first, groups, task.panel * width + 4 * lane, wants);
    attention::ScoreAlone(scores, p, query, keys, first, groups, wants);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      scores[i] = wants(i) ? attention::Masked(p, scores[i], added[i]) : -INFINITY;
    }
    attention::Weigh<1>(scores, progress, result);
#pragma unroll
    for (int i = 0; i < kCount; ++i) attention::AddWeighted(result, scores[i], quads[i]);
  }

  group_results[thread] = result;
  if (lane == 0) group_progress[group] = progress;
  __syncthreads();
  if (thread >= width) return;
  const float* const column = reinterpret_cast<const float*>(group_results) + thread;
  const float joined = attention::Join(progress, group_progress, column, width, groups);
  attention::Write(p, task, attention::MatrixOf(p.output, task.head), task.first_query,
                   task.panel * width + thread, progress, joined);
}

PTERUN_KERNEL(JoinAttentionSplits) {
  const int columns = p.output.columns;
  // The keys are split only when there are few results.
  const unsigned index = unsigned(ThreadInGrid()), row = index / columns, column = index % columns;
  if (row >= unsigned(p.heads * p.queries)) return;
  const int64_t first = int64_t{row} * p.splits;
  SoftmaxProgress whole;
  const float result =
      attention::Join(whole, p.split_progress + first, p.split_results + first * columns + column,
                      columns, p.splits);
  float* const output = attention::MatrixOf(p.output, int(row / p.queries));
  output[row % p.queries * p.output.row_stride + column * p.output.column_stride] =
      attention::Finished(p, whole.sum, result);
}

}  // namespace pterun::cuda
