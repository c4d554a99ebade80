#include "runtime/backends/cuda/device/moments.cuh"
#include "runtime/backends/cuda/device/reduction.h"

namespace pterun::cuda {
namespace reduction {

// A thread's place among the teams.
struct Seat {
  __device__ __forceinline__ explicit Seat(Teams teams) {
    const int thread = int(threadIdx.x), count = kReductionThreads / teams.lanes;
    lane = teams.are_interleaved ? thread / count : thread % teams.lanes;
    result = int64_t{blockIdx.x} * count +
             (teams.are_interleaved ? thread % count : thread / teams.lanes);
    spacing = teams.are_interleaved ? count : 1;
  }

  int64_t result;
  int lane;
  int spacing;  // From this thread to the one in the team's next lane.
};

template <typename T>
__device__ __forceinline__ void Put(void* output, int64_t offset, T value) {
  if (output) static_cast<T*>(output)[offset] = value;
}

// Each of the next four has an Element and a State, and is made for one result from its elements.

// Integers are summed unsigned, so that they wrap.
template <typename T, typename Wide>
struct Total {
  using Element = T;
  using State = Wide;

  __device__ __forceinline__ Total(const ReductionArguments& p, const T*)
      : multiplies(p.fold == Fold::kProduct) {}
  __device__ __forceinline__ State Empty() const { return multiplies ? 1 : 0; }
  __device__ __forceinline__ void Merge(State& state, State other) const {
    state = multiplies ? state * other : state + other;
  }
  __device__ __forceinline__ void Add(State& state, T element, int64_t) const {
    Merge(state, State(element));
  }
  __device__ __forceinline__ void Finish(const ReductionArguments& p, State state,
                                         int64_t offset) const {
    if constexpr (sizeof(T) == sizeof(float)) {
      if (p.fold == Fold::kMean) state /= double(p.elements.count);
    }
    Put(p.outputs[0], offset, T(state));
  }

  const bool multiplies;
};

struct Truth {
  using Element = uint8_t;
  using State = int32_t;  // Whether an element decides the result.

  __device__ __forceinline__ Truth(const ReductionArguments& p, const uint8_t*)
      : wants_all(p.fold == Fold::kAll) {}
  __device__ __forceinline__ State Empty() const { return 0; }
  __device__ __forceinline__ void Merge(State& state, State other) const { state |= other; }
  __device__ __forceinline__ void Add(State& state, uint8_t element, int64_t) const {
    state |= (element != 0) != wants_all;
  }
  __device__ __forceinline__ void Finish(const ReductionArguments& p, State state,
                                         int64_t offset) const {
    Put(p.outputs[0], offset, uint8_t((state != 0) != wants_all));
  }

  const bool wants_all;
};

template <typename T>
struct Extreme {
  using Element = T;
  struct State {
    T value;
    int64_t position;
  };

  __device__ __forceinline__ Extreme(const ReductionArguments& p, const T* elements)
      : wants_least(p.fold == Fold::kMin), first(elements[0]) {}
  // There is always an element, and to offer it twice does no harm.
  __device__ __forceinline__ State Empty() const { return {first, 0}; }
  __device__ __forceinline__ bool Beats(T a, T b) const {
    return (wants_least ? a < b : a > b) || (a != a && b == b);
  }
  __device__ __forceinline__ void Merge(State& state, State other) const {
    if (other.position < state.position ? !Beats(state.value, other.value)
                                        : Beats(other.value, state.value)) {
      state = other;
    }
  }
  // A thread meets its elements in order.
  __device__ __forceinline__ void Add(State& state, T element, int64_t position) const {
    if (Beats(element, state.value)) state = {element, position};
  }
  __device__ __forceinline__ void Finish(const ReductionArguments& p, State state,
                                         int64_t offset) const {
    Put(p.outputs[0], offset, state.value);
    Put(p.outputs[1], offset, state.position);
  }

  const bool wants_least;
  const T first;
};

struct Spread {
  using Element = float;
  using State = Moments;

  __device__ __forceinline__ Spread(const ReductionArguments& p, const float* elements)
      : pivot(p.elements.count > 0 ? Moments::Pivot(elements[0]) : 0) {}
  __device__ __forceinline__ State Empty() const { return {0, 0}; }
  __device__ __forceinline__ void Merge(State& state, State other) const {
    state = {state.sum + other.sum, state.squares + other.squares};
  }
  __device__ __forceinline__ void Add(State& state, float element, int64_t) const {
    state.Add(element, pivot);
  }
  __device__ __forceinline__ void Finish(const ReductionArguments& p, State state,
                                         int64_t offset) const {
    const double count = double(p.elements.count), share = 1 / count;
    const double variance = state.Variance(share);
    double mean = state.Mean(pivot, share), first;
    if (p.fold == Fold::kVariance) {
      first = variance * count / (count > p.parameter ? count - p.parameter : 0);
    } else {
      const double padded = variance + p.parameter;
      first = padded == 0 && p.fold == Fold::kBatchNorm ? 0 : 1 / sqrt(padded);
      if (count == 0) mean = 0;  // As PyTorch has it.
    }
    Put(p.outputs[0], offset, float(first));
    Put(p.outputs[1], offset, float(mean));
    Put(p.outputs[2], offset, float(mean - float(mean)));
  }

  const double pivot;
};

template <typename Folder>
__device__ __forceinline__ void AddElements(const Folder& folder, typename Folder::State& state,
                                            const typename Folder::Element* elements,
                                            const Strided<1>& layout, int64_t next, int64_t step) {
  constexpr int kAtOnce = 4;
  const int64_t stride = layout.axes[0].strides[0];
#pragma unroll 1
  for (; layout.rank == 1 && next + (kAtOnce - 1) * step < layout.count; next += kAtOnce * step) {
    typename Folder::Element loaded[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) loaded[i] = elements[(next + i * step) * stride];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) folder.Add(state, loaded[i], next + i * step);
  }
#pragma unroll 1
  for (; next < layout.count; next += step) {
    folder.Add(state, elements[layout.Locate(next).of[0]], next);
  }
}

template <typename Folder>
__device__ __forceinline__ void Reduce(const ReductionArguments& p,
                                       typename Folder::State* states) {
  using State = typename Folder::State;
  static_assert(sizeof(State) <= sizeof(FoldState));
  const Seat seat(p.teams);
  const int lanes = p.teams.lanes;
  // A team past the last result stays for the barriers.
  const bool exists = seat.result < p.results.count;
  const int64_t result = exists ? seat.result : 0;
  const auto at = p.results.Locate(result);
  const auto* const elements = static_cast<const typename Folder::Element*>(p.input) + at.of[0];
  State* const partials = reinterpret_cast<State*>(p.partials);
  const Folder folder(p, elements);
  State state = folder.Empty();
  if (exists && p.joins_parts) {
#pragma unroll 1
    for (int part = seat.lane; part < p.parts; part += lanes) {
      folder.Merge(state, partials[result * p.parts + part]);
    }
  } else if (exists) {
    AddElements(folder, state, elements, p.elements, int64_t{blockIdx.y} * lanes + seat.lane,
                int64_t{p.parts} * lanes);
  }
#pragma unroll 1
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    if (seat.lane >= distance && seat.lane < 2 * distance) states[threadIdx.x] = state;
    __syncthreads();
    if (seat.lane < distance) folder.Merge(state, states[threadIdx.x + distance * seat.spacing]);
  }
  if (!exists || seat.lane > 0) return;
  if (p.parts > 1 && !p.joins_parts) {
    partials[result * p.parts + blockIdx.y] = state;
  } else {
    folder.Finish(p, state, at.of[1]);
  }
}

// Each lane sums a stretch of the line, and goes over it again from the sum of those before it.
template <typename T, typename Wide>
__device__ __forceinline__ void Accumulate(const RunningSumArguments& p, Wide* sums) {
  const Seat seat(p.teams);
  const bool exists = seat.result < p.lines.count;
  const auto at = p.lines.Locate(exists ? seat.result : 0);
  const T* const from = static_cast<const T*>(p.from) + at.of[1];
  T* const to = static_cast<T*>(p.to) + at.of[0];
  const int64_t stretch = (p.length + p.teams.lanes - 1) / p.teams.lanes;
  const int64_t begin = seat.lane * stretch;
  const int64_t end = !exists ? 0 : begin + stretch < p.length ? begin + stretch : p.length;
  Wide sum = 0;
  if (seat.lane + 1 < p.teams.lanes) {
#pragma unroll 4
    for (int64_t i = begin; i < end; ++i) sum += Wide(from[i * p.from_step]);
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  sum = 0;
#pragma unroll 1
  for (int back = seat.lane; back > 0 && begin < end; --back) {
    sum += sums[threadIdx.x - back * seat.spacing];
  }
#pragma unroll 1
  for (int64_t i = begin; i < end; ++i) {
    sum += Wide(from[i * p.from_step]);
    to[i * p.to_step] = T(sum);
  }
}

}  // namespace reduction

PTERUN_KERNEL(TotalFloats) {
  __shared__ double states[kReductionThreads];
  reduction::Reduce<reduction::Total<float, double>>(p, states);
}

PTERUN_KERNEL(TotalIntegers) {
  __shared__ uint64_t states[kReductionThreads];
  reduction::Reduce<reduction::Total<int64_t, uint64_t>>(p, states);
}

PTERUN_KERNEL(TestTruth) {
  __shared__ int32_t states[kReductionThreads];
  reduction::Reduce<reduction::Truth>(p, states);
}

PTERUN_KERNEL(FindExtremeFloat) {
  __shared__ reduction::Extreme<float>::State states[kReductionThreads];
  reduction::Reduce<reduction::Extreme<float>>(p, states);
}

PTERUN_KERNEL(FindExtremeInteger) {
  __shared__ reduction::Extreme<int64_t>::State states[kReductionThreads];
  reduction::Reduce<reduction::Extreme<int64_t>>(p, states);
}

PTERUN_KERNEL(MeasureMoments) {
  __shared__ Moments states[kReductionThreads];
  reduction::Reduce<reduction::Spread>(p, states);
}

PTERUN_KERNEL(AccumulateFloats) {
  __shared__ double sums[kReductionThreads];
  reduction::Accumulate<float>(p, sums);
}

PTERUN_KERNEL(AccumulateIntegers) {
  __shared__ uint64_t sums[kReductionThreads];
  reduction::Accumulate<int64_t>(p, sums);
}

}  // namespace pterun::cuda
