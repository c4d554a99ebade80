#include "runtime/backends/cuda/engines/reduction.h"

#include <bit>

#include "runtime/backends/cuda/strided.h"

namespace pterun::cuda {
namespace {

// A lane has at least this many elements before a second launch pays.
constexpr int64_t kShortestPart = 32;
constexpr int64_t kMostParts = 1024;

int64_t EnoughBlocks(const Work& work) { return 4 * work.gpu().multiprocessors(); }

int64_t PowerOfTwoFor(int64_t count) {
  return int64_t(std::bit_ceil(uint64_t(std::clamp<int64_t>(count, 1, kReductionThreads))));
}

int64_t CountBlocks(Teams teams, int64_t results) {
  return CeilDiv(results, kReductionThreads / teams.lanes);
}

// A team grows until a warp reads whole lines of memory, and further only to fill the GPU.
Teams ChooseTeams(const Work& work, int64_t results, int64_t length, bool are_interleaved) {
  const int64_t side_by_side =
      are_interleaved ? PowerOfTwoFor(std::min<int64_t>(results, kWarp)) : 1;
  const int64_t most =
      std::min(PowerOfTwoFor(CeilDiv(length, 4)), kReductionThreads / side_by_side);
  Teams teams{are_interleaved ? 1 : int32_t(std::min<int64_t>(most, kWarp)), are_interleaved};
  while (teams.lanes < most && CountBlocks(teams, results) < EnoughBlocks(work)) teams.lanes *= 2;
  return teams;
}

const Kernel<ReductionArguments>& KernelFor(const Reduction& reduction) {
  const bool is_float = reduction.input.dtype == PTERUN_FLOAT32;
  switch (reduction.fold) {
    case Fold::kSum:
    case Fold::kMean:
    case Fold::kProduct: return is_float ? kTotalFloats : kTotalIntegers;
    case Fold::kAny:
    case Fold::kAll: return kTestTruth;
    case Fold::kMax:
    case Fold::kMin: return is_float ? kFindExtremeFloat : kFindExtremeInteger;
    default: return kMeasureMoments;
  }
}

}  // namespace

void Reduce(Work& work, const Reduction& reduction) {
  const Tensor& input = reduction.input;
  Tensor kept = input, reduced = input;
  for (int axis = 0; axis < input.rank; ++axis) {
    (reduction.axes >> axis & 1 ? kept : reduced).sizes[axis] = 1;
  }
  const int64_t results = Numel(kept), length = Numel(reduced);
  if (results == 0) return;
  // Positions count in row-major order.
  const bool is_ordered = reduction.fold == Fold::kMax || reduction.fold == Fold::kMin;
  ReductionArguments arguments{
      .input = input.data,
      .outputs = {reduction.outputs[0], reduction.outputs[1], reduction.outputs[2]},
      .partials = nullptr,
      .parts = 1,
      .joins_parts = false,
      .fold = reduction.fold,
      .teams = {},
      .parameter = reduction.parameter,
      .results = StridedOver(kept, DenseTensor(nullptr, input.dtype, Sizes(kept))),
      .elements = StridedInOrder<1>({&reduced, 1},
                                    is_ordered ? Dims::Iota(input.rank) : MemoryOrder(reduced))};
  const bool are_interleaved =
      results > 1 && arguments.results.axes[0].strides[0] < arguments.elements.axes[0].strides[0];
  arguments.teams = ChooseTeams(work, results, length, are_interleaved);
  const int64_t blocks = CountBlocks(arguments.teams, results);
  const int64_t parts = std::clamp<int64_t>(
      std::min(EnoughBlocks(work) / blocks, length / (arguments.teams.lanes * kShortestPart)), 1,
      kMostParts);
  arguments.parts = int32_t(parts);
  if (parts > 1) arguments.partials = work.Take<FoldState>(results * parts);
  work.Launch(KernelFor(reduction), {blocks, parts}, arguments);
  if (parts == 1) return;
  arguments.joins_parts = true;
  arguments.teams = ChooseTeams(work, results, parts, false);
  work.Launch(KernelFor(reduction), {CountBlocks(arguments.teams, results)}, arguments);
}

void RunningSum(Work& work, const Tensor& to, const Tensor& from, int axis) {
  if (Numel(to) == 0) return;
  Tensor to_starts = to, from_starts = from;
  to_starts.sizes[axis] = from_starts.sizes[axis] = 1;
  const Strided<2> lines = StridedOver(to_starts, from_starts);
  const bool are_interleaved = lines.count > 1 && lines.axes[0].strides[0] < to.strides[axis];
  const Teams teams = ChooseTeams(work, lines.count, to.sizes[axis], are_interleaved);
  work.Launch(
      to.dtype == PTERUN_FLOAT32 ? kAccumulateFloats : kAccumulateIntegers,
      {CountBlocks(teams, lines.count)},
      {to.data, from.data, to.sizes[axis], to.strides[axis], from.strides[axis], teams, lines});
}

}  // namespace pterun::cuda
