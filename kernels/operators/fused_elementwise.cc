// Element-wise calls that a pass has joined. Their intermediate results never reach memory.

#include <numeric>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/engines/chain.h"
#include "kernels/engines/chunk_reader.h"
#include "kernels/simd/loops.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

using chain::kMaxInputs;

constexpr int64_t kChunk = ChunkReader::kChunkBytes / sizeof(float);
constexpr int64_t kLine = 64;  // Elements, so that threads share no cache line.

void RequireChainDType(const Tensor& tensor) {
  if (tensor.dtype != PTERUN_FLOAT32 && tensor.dtype != PTERUN_INT8 &&
      tensor.dtype != PTERUN_UINT8 && tensor.dtype != PTERUN_BOOL) {
    Fail("is not defined for ", DTypeName(tensor.dtype));
  }
}

using Inputs = std::span<const Tensor* const>;

// The output as planes of rows, if along a row each input is dense or repeats one element. Then a
// chain reads every input where it lies.
class Planes {
 public:
  Planes(Inputs inputs, const Tensor& output) : inputs_(inputs), output_(output) {
    for (const int64_t axis : std::views::reverse(MemoryOrder(output))) {
      if (output.sizes[axis] == 1) continue;
      Axis next{output.sizes[axis], {}};
      bool continues = rank_ > 0;
      for (size_t i = 0; i < inputs.size(); ++i) {
        const int64_t own = axis - (output.rank - inputs[i]->rank);
        next.strides[i] = own < 0 || inputs[i]->sizes[own] == 1 ? 0 : inputs[i]->strides[own];
        continues =
            continues && next.strides[i] == axes_[rank_ - 1].strides[i] * axes_[rank_ - 1].size;
      }
      if (continues) {
        axes_[rank_ - 1].size *= next.size;
      } else {
        axes_[rank_++] = next;
      }
    }
  }

  // Than copying the inputs to chunks. Several steps are chosen anew for each part of a row.
  bool AreQuicker(size_t steps, bool copies_once) const {
    constexpr int64_t kBlock = 64;
    if (rank_ < 2) return false;
    const int64_t length = axes_[0].size;
    if (copies_once && length < kBlock && length % (kBlock / 4) != 0) return false;
    const bool is_one_tall_step =
        steps == 1 && length >= kBlock / 4 && axes_[1].size * length >= 4 * kBlock;
    return (is_one_tall_step || length >= 2 * kBlock ||
            (length >= kBlock && (steps == 1 || length % kBlock == 0))) &&
           std::ranges::all_of(axes_[0].strides,
                               [](int64_t step) { return step == 0 || step == 1; });
  }

  // On the output's elements from `begin` to `end`.
  void Run(std::span<const chain::Step> steps, int64_t begin, int64_t end) const {
    const int64_t length = axes_[0].size, height = axes_[1].size;
    while (begin < end) {
      simd::ChainRun::Operand operands[kMaxInputs];
      int64_t offsets[kMaxInputs] = {};
      for (int64_t axis = 0, rest = begin; axis < rank_; rest /= axes_[axis++].size) {
        const int64_t position = rest % axes_[axis].size;
        for (int i = 0; i < kMaxInputs; ++i) offsets[i] += position * axes_[axis].strides[i];
      }
      for (size_t i = 0; i < inputs_.size(); ++i) {
        operands[i] = {ElementAt(*inputs_[i], offsets[i]), inputs_[i]->dtype, axes_[1].strides[i],
                       axes_[0].strides[i] == 0};
      }
      const int64_t count = std::min(length - begin % length, end - begin);
      const int64_t rows =
          count < length ? 1 : std::min((end - begin) / length, height - begin / length % height);
      simd::Active().chain({steps.data(),
                            int(steps.size()),
                            operands,
                            int(inputs_.size()),
                            {ElementAt(output_, begin), output_.dtype, length},
                            count,
                            rows});
      begin += rows * count;
    }
  }

 private:
  struct Axis {
    int64_t size;
    int64_t strides[kMaxInputs];
  };

  const Inputs inputs_;
  const Tensor& output_;
  int rank_ = 0;
  Axis axes_[PTERUN_MAX_RANK];  // Innermost first.
};

void PlanOutput(const Call& call, Inputs inputs, DimSpan order) {
  RequireChainDType(call.output());
  Dims sizes;
  for (const Tensor* input : inputs) {
    RequireChainDType(*input);
    sizes = BroadcastShapes(sizes, Sizes(*input));
  }
  call.SetOutput(sizes, BroadcastOrder(inputs, sizes, order));
}

// A chain from one tensor of bytes to another has only 256 results.
void RunByTable(const Tensor& input, const Tensor& output, std::span<const chain::Step> steps) {
  uint8_t bytes[256], table[256];
  std::iota(bytes, bytes + 256, 0);
  const simd::ChainRun::Operand all{bytes, input.dtype};
  simd::Active().chain({steps.data(), int(steps.size()), &all, 1, {table, output.dtype}, 256});
  ChunkReader reader;
  const int64_t total = Numel(output);
  const int64_t at_once = reader.Open(input, output) ? total : kChunk;
  ParallelRanges(CeilDiv(total, kLine), kLine / 4, [&](int64_t first_line, int64_t end_line) {
    ChunkReader::Buffer buffer;
    const int64_t end = std::min(end_line * kLine, total);
    for (int64_t at = first_line * kLine; at < end; at += at_once) {
      const int64_t stop = std::min(at + at_once, end);
      const auto* const from = static_cast<const uint8_t*>(reader.Read(at, stop, buffer));
      simd::ActiveLoops().look_up(Data<uint8_t>(output) + at, from, stop - at, table);
    }
  });
}

void RunChain(Workspace& space, Inputs tensors, std::span<const chain::Step> steps,
              DimSpan order = {}) {
  if (space.is_planning()) return PlanOutput(space.call, tensors, order);
  const Tensor& output = space.call.output();
  const int count = int(tensors.size());
  if (count == 1 && ElementSize(tensors[0]->dtype) == 1 && ElementSize(output.dtype) == 1 &&
      Numel(output) > kChunk) {
    return RunByTable(*tensors[0], output, steps);
  }
  ChunkReader readers[kMaxInputs];
  bool is_direct = true;
  for (int i = 0; i < count; ++i) is_direct &= readers[i].Open(*tensors[i], output);

  const int64_t total = Numel(output);
  if (!is_direct) {
    const bool copies_once =
        std::ranges::all_of(readers, readers + count, &ChunkReader::CopiesOnce);
    if (const Planes planes(tensors, output); planes.AreQuicker(steps.size(), copies_once)) {
      return ParallelRanges(CeilDiv(total, kLine), kLine, [&](int64_t begin, int64_t end) {
        planes.Run(steps, begin * kLine, std::min(end * kLine, total));
      });
    }
  }
  ParallelRanges(CeilDiv(total, kLine), kLine, [&](int64_t first_line, int64_t end_line) {
    ChunkReader::Buffer buffers[kMaxInputs];
    simd::ChainRun::Operand inputs[kMaxInputs];
    const int64_t end = std::min(end_line * kLine, total);
    for (int64_t at = first_line * kLine, stop; at < end; at = stop) {
      stop = is_direct ? end : std::min(at + kChunk, end);
      for (int i = 0; i < count; ++i) {
        inputs[i] = {readers[i].Read(at, stop, buffers[i]), tensors[i]->dtype};
      }
      simd::Active().chain({steps.data(),
                            int(steps.size()),
                            inputs,
                            count,
                            {ElementAt(output, at), output.dtype},
                            stop - at});
    }
  });
}

// As a quantized convolution's result does, before it is widened for the caller.
bool TurnsQuickerAsBytes(const Tensor& input, const Call& call) {
  constexpr int64_t kShortestSide = 16;
  return ElementSize(input.dtype) == 1 && call.output().dtype == PTERUN_FLOAT32 && input.rank > 2 &&
         input.strides[1] == 1 && input.sizes[1] >= kShortestSide &&
         Product(Sizes(input).subspan(2)) >= kShortestSide;
}

// Whether a large input has another axis innermost than the output will. A chunk would then use
// little of each cache line that it reads.
bool IsTurned(const Tensor& input, const Tensor& leader) {
  constexpr int64_t kMany = 1 << 13, kLongAxis = 16;
  if (!SameShape(input, leader) || Numel(input) < kMany) return false;
  for (int axis = 0; axis < input.rank; ++axis) {
    if (leader.strides[axis] == 1 && leader.sizes[axis] >= kLongAxis)
      return input.strides[axis] > 2;
  }
  return false;
}

void Elementwise(Workspace& space) {
  const Argument list = space.call[0];
  const size_t count = list.count();
  if (count < 1 || count > kMaxInputs) Fail("cannot take ", count, " inputs");
  const Tensor* inputs[kMaxInputs];
  for (size_t i = 0; i < count; ++i)
    inputs[i] = &Argument(list.value().as.list.items[i], 0).tensor();
  Tensor turned[kMaxInputs];
  const auto turn = [&](size_t i, DimSpan order) {
    inputs[i] = &(turned[i] = space.Read(*inputs[i], inputs[i]->dtype, order));
  };
  if (count == 1 && !space.call[2].is_none() && TurnsQuickerAsBytes(*inputs[0], space.call)) {
    turn(0, {});
  }
  const Tensor& leader = **std::max_element(inputs, inputs + count,
                                            [](auto* a, auto* b) { return Numel(*a) < Numel(*b); });
  for (size_t i = 1; i < count; ++i) {
    if (IsTurned(*inputs[i], leader)) turn(i, MemoryOrder(leader));
  }
  RunChain(space, {inputs, count}, Chain(space.call[1], int(count)).steps(),
           space.is_planning() && !space.call[3].is_none() ? space.call[3].dims() : Dims());
}

// (self, other, ratio, factor, shift, min?, max?)
void RequantizingAdd(Workspace& space) {
  const Call& call = space.call;
  const std::array inputs{&call[0].tensor(), &call[1].tensor()};
  for (const Tensor* tensor : {inputs[0], inputs[1], &call.output()}) RequireInt8(*tensor);
  RunChain(space, inputs,
           chain::RequantizingAdd(call[2].number(), call[3].number(), call[4].number(),
                                  call[5].number_or(INT8_MIN), call[6].number_or(INT8_MAX)));
}

constexpr Definition kOperators[] = {
    DeclareOverwriting<Elementwise>(fused::kElementwise),
    Declare<RequantizingAdd>("pterun::requantizing_add"),
};

}  // namespace

OperatorFamily fused_elementwise_operators() { return kOperators; }

}  // namespace pterun
