#include "runtime/backends/cuda/device/moments.cuh"
#include "runtime/backends/cuda/device/normalization.h"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {
namespace normalization {

inline constexpr int kWarps = kSoftmaxRows.threads / kWarp;
static_assert(kLayerNormRows.threads == kWarps * kWarp && kRmsNormRows.threads == kWarps * kWarp);

// A thread's share of a row. Threads past the last row have no elements, and stay for the barriers.
class Row {
 public:
  __device__ __forceinline__ explicit Row(const RowArguments& p)
      : lanes_(p.lanes), lane_(int(threadIdx.x) & (p.lanes - 1)) {
    index_ = int64_t{blockIdx.x} * (kWarps * kWarp / lanes_) + threadIdx.x / lanes_;
    exists_ = index_ < p.rows.count;
    if (!exists_) index_ = 0;
    length_ = exists_ ? p.length : 0;
    held_length_ = int(length_ < kHeldElements * lanes_ ? length_ : kHeldElements * lanes_);
    from_ = p.from + p.rows.Locate(index_).of[0];
#pragma unroll
    for (int i = 0; i < kHeldElements; ++i) {
      const int column = lane_ + i * lanes_;
      held_[i] = column < held_length_ ? from_[column] : 0;
    }
  }

  __device__ __forceinline__ int64_t index() const { return index_; }
  __device__ __forceinline__ bool leads() const { return exists_ && lane_ == 0; }
  __device__ __forceinline__ float first() const { return length_ > 0 ? from_[0] : 0; }

  template <typename Visit>
  __device__ __forceinline__ void ForEach(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kHeldElements; ++i) {
      const int column = lane_ + i * lanes_;
      if (column >= held_length_) return;
      visit(held_[i]);
    }
#pragma unroll 4
    for (int64_t column = held_length_ + lane_; column < length_; column += lanes_) {
      visit(__ldg(from_ + column));
    }
  }

  // Stores compute(element, scale, shift), where a missing scale is 1 and a missing shift -0. All
  // the parameters are asked for before the first store, which they would otherwise wait behind.
  template <typename Compute>
  __device__ __forceinline__ void Store(const RowArguments& p, const float* scale,
                                        const float* shift, Compute compute) const {
    float* const to = p.to + index_ * p.length;
    float scales[kHeldElements], shifts[kHeldElements];
#pragma unroll
    for (int i = 0; i < kHeldElements; ++i) {
      const int column = lane_ + i * lanes_;
      scales[i] = scale && column < held_length_ ? scale[column] : 1;
      shifts[i] = shift && column < held_length_ ? shift[column] : -0.0f;
    }
#pragma unroll
    for (int i = 0; i < kHeldElements; ++i) {
      const int column = lane_ + i * lanes_;
      if (column >= held_length_) return;
      to[column] = compute(held_[i], scales[i], shifts[i]);
    }
#pragma unroll 4
    for (int64_t column = held_length_ + lane_; column < length_; column += lanes_) {
      to[column] = compute(__ldg(from_ + column), scale ? __ldg(scale + column) : 1,
                           shift ? __ldg(shift + column) : -0.0f);
    }
  }

  // Every thread of the block must call it, and each gets its row's result. `spare` is shared
  // memory for a value from each warp, and serves only once.
  template <typename T, typename Combine>
  __device__ __forceinline__ T Reduce(T value, T* spare, Combine combine) const {
    value = Exchange(value, lanes_ < kWarp ? lanes_ : kWarp, combine);
    if (lanes_ <= kWarp) return value;
    const int warp = int(threadIdx.x / kWarp), warps = lanes_ / kWarp;
    if (threadIdx.x % kWarp == 0) spare[warp] = value;
    __syncthreads();
    return Exchange(spare[(warp & -warps) + (lane_ & (warps - 1))], warps, combine);
  }
  template <typename T>
  __device__ __forceinline__ T Sum(T value, T* spare) const {
    return Reduce(value, spare, [](T a, T b) { return a + b; });
  }

 private:
  template <typename T, typename Combine>
  __device__ __forceinline__ static T Exchange(T value, int width, Combine combine) {
#pragma unroll 1
    for (int distance = width / 2; distance > 0; distance /= 2) {
      value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
    }
    return value;
  }

  const int lanes_, lane_;
  bool exists_;
  int held_length_;
  int64_t index_, length_;
  const float* from_;
  float held_[kHeldElements];
};

}  // namespace normalization

PTERUN_KERNEL(SoftmaxRows) {
  __shared__ float spare[2][normalization::kWarps];
  const normalization::Row row(p);
  // fmaxf passes over a NaN, which still reaches the whole row through the sum.
  float highest = -INFINITY, sum = 0;
  row.ForEach([&](float x) { highest = fmaxf(highest, x); });
  highest = row.Reduce(highest, spare[0], [](float a, float b) { return fmaxf(a, b); });
  row.ForEach([&](float x) { sum += expf(x - highest); });
  sum = row.Sum(sum, spare[1]);
  const bool is_log = p.is_log;
  const float last = is_log ? logf(sum) : 1 / sum;
  row.Store(p, nullptr, nullptr, [&](float x, float, float) {
    return is_log ? x - highest - last : expf(x - highest) * last;
  });
}

PTERUN_KERNEL(LayerNormRows) {
  __shared__ double spare[2][normalization::kWarps];
  const normalization::Row row(p);
  const double pivot = Moments::Pivot(row.first());
  Moments moments{0, 0};
  row.ForEach([&](float x) { moments.Add(x, pivot); });
  moments.sum = row.Sum(moments.sum, spare[0]);
  moments.squares = row.Sum(moments.squares, spare[1]);
  // A small deviation would magnify what rounding takes from the mean.
  const double mean = moments.Mean(pivot, p.share);
  const float centre = float(mean), rest = float(mean - centre);
  const float factor = 1 / sqrtf(float(moments.Variance(p.share)) + p.epsilon);
  row.Store(p, p.scale, p.shift, [&](float x, float scale, float shift) {
    return (x - centre - rest) * factor * scale + shift;
  });
  if (!row.leads()) return;
  if (p.means) p.means[row.index()] = p.length > 0 ? centre : 0;  // As PyTorch has it.
  if (p.inverse_deviations) p.inverse_deviations[row.index()] = factor;
}

PTERUN_KERNEL(RmsNormRows) {
  __shared__ double spare[normalization::kWarps];
  const normalization::Row row(p);
  double squares = 0;
  row.ForEach([&](float x) { squares += x * x; });
  const float factor = 1 / sqrtf(float(row.Sum(squares, spare) * p.share) + p.epsilon);
  row.Store(p, p.scale, nullptr, [&](float x, float scale, float) { return x * factor * scale; });
}

PTERUN_KERNEL(NormalizeChannels) {
  for (int64_t i = ThreadInGrid(); i < p.layout.count; i += ThreadsInGrid()) {
    const auto at = p.layout.Locate(i);
    const int64_t set = at.of[1], channel = at.of[2];
    const float distance = p.from[at.of[0]] - p.means[set] - (p.rests ? p.rests[set] : 0);
    const float inverse =
        p.variances ? 1 / sqrtf(p.variances[set] + p.epsilon) : p.inverse_deviations[set];
    const float factor = p.scale ? inverse * p.scale[channel] : inverse;
    p.to[i] = distance * factor + (p.shift ? p.shift[channel] : 0);
  }
}

}  // namespace pterun::cuda
