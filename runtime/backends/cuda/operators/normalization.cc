// Softmax, and the layer, RMS, group and batch norms.

#include "runtime/backends/cuda/device/normalization.h"

#include <bit>

#include "runtime/backends/cuda/engines/reduction.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/backends/cuda/passes/rms_norm.h"
#include "runtime/backends/cuda/strided.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

// The row-major elements of an argument, or null if it is none.
const float* ReadOptional(Work& work, size_t input) {
  const Tensor* tensor = work.call[input].optional_tensor();
  return tensor ? Data<float>(work.Read(*tensor, PTERUN_FLOAT32)) : nullptr;
}

// Null if nothing reads it.
float* WriteOptional(Work& work, size_t output) {
  float* const data = Data<float>(work.Write(PTERUN_FLOAT32, output));
  return work.call.IsUsed(output) ? data : nullptr;
}

// Fills in the rows of `input` and output 0, and launches. The output is dense in this order, and a
// row spans the last `axes` of it.
void LaunchOnRows(Work& work, const Kernel<RowArguments>& kernel, const Tensor& input,
                  const Dims& order, int axes, RowArguments arguments) {
  const auto with_one = [&](Tensor tensor, DimSpan dropped) {
    for (const int64_t axis : dropped) tensor.sizes[axis] = 1;
    return tensor;
  };
  const Tensor row = with_one(input, DimSpan(order).first(order.size() - axes));
  const bool is_ready = input.dtype == PTERUN_FLOAT32 && IsDense(row, order);
  const Tensor from = is_ready ? input : work.Read(input, PTERUN_FLOAT32, order);
  const Tensor starts = with_one(from, DimSpan(order).last(axes));
  arguments.to = Data<float>(work.Write(PTERUN_FLOAT32));
  arguments.from = Data<float>(from);
  arguments.length = Numel(row);
  arguments.share = 1 / double(arguments.length);
  arguments.rows = StridedInOrder<1>({&starts, 1}, order);

  // A row fits in the registers of its lanes if it can. Few rows get more lanes, to fill the GPU.
  const auto lanes_for = [&](int64_t elements_each) {
    const uint64_t lanes =
        std::min<int64_t>(CeilDiv(arguments.length, elements_each), kernel.threads);
    return int64_t(std::bit_ceil(lanes));
  };
  const auto blocks_for = [&](int64_t lanes) {
    return CeilDiv(Numel(starts), kernel.threads / lanes);
  };
  int64_t lanes = std::max(lanes_for(kHeldElements), std::min<int64_t>(lanes_for(1), 8));
  while (lanes < lanes_for(2) && blocks_for(lanes) < 2 * work.gpu().multiprocessors()) lanes *= 2;
  arguments.lanes = int32_t(lanes);
  work.Launch(kernel, {blocks_for(lanes)}, arguments);
}

// (input, axis, whether the result is float32 for an input in half precision)
template <bool kIsLog>
void Softmax(Work& work) {
  const Tensor& input = work.call[0].tensor();
  if (Numel(input) == 0) return;
  Dims order = MemoryOrder(work.call.output());
  const int axis = WrapAxis(work.call[1].integer(), input.rank);
  if (int64_t* at = std::ranges::find(order, axis); at != order.end()) {
    std::rotate(at, at + 1, order.end());
  }
  work.Describe(Sizes(input), order);
  RowArguments arguments{};
  arguments.is_log = kIsLog;
  LaunchOnRows(work, kSoftmaxRows, input, order, std::min(input.rank, 1), arguments);
}

// (input, normalized shape, scale?, shift?, epsilon) -> (output, mean, 1 / deviation)
void LayerNorm(Work& work) {
  const Tensor& input = work.call[0].tensor();
  RowArguments arguments{};
  arguments.scale = ReadOptional(work, 2);
  arguments.shift = ReadOptional(work, 3);
  arguments.means = WriteOptional(work, 1);
  arguments.inverse_deviations = WriteOptional(work, 2);
  arguments.epsilon = float(work.call[4].number());
  LaunchOnRows(work, kLayerNormRows, input, Dims::Iota(input.rank), work.call[1].dims().size(),
               arguments);
}

void RmsNorm(Work& work) {
  const Call& call = work.call;
  Tensor input = call[0].float32_tensor();
  const int last = ExistingAxis(-1, input.rank);
  if (!call[1].is_none()) {
    RequireRank(call[1].float32_tensor(), 1, "the weight");
    // A dynamic row of one element meets a longer weight as it would in the file's product.
    Dims sizes = Sizes(input);
    sizes[last] = call[1].tensor().sizes[0];
    input = Broadcast(input, sizes);
  }
  if (work.is_planning()) call.SetOutput(PTERUN_FLOAT32, Sizes(input));
  RowArguments arguments{};
  arguments.scale = ReadOptional(work, 1);
  arguments.epsilon = float(call[2].number());
  LaunchOnRows(work, kRmsNormRows, input, Dims::Iota(input.rank), 1, arguments);
}

// The rest take (input, scale?, shift?, ...) and give (output, mean, 1 / deviation).

// Gives output 0 the input's layout, and fills in what all of them share.
ChannelNormArguments StartChannelNorm(Work& work, const Tensor& from) {
  work.Describe(Sizes(from), MemoryOrder(from));
  ChannelNormArguments arguments{};
  arguments.to = Data<float>(work.Write(PTERUN_FLOAT32));
  arguments.from = Data<float>(from);
  arguments.scale = ReadOptional(work, 1);
  arguments.shift = ReadOptional(work, 2);
  return arguments;
}

// Finds the statistics of the input itself, and gives them as outputs 1 and 2.
void Measure(Work& work, ChannelNormArguments& arguments, Fold fold, const Tensor& from,
             uint32_t axes, double epsilon) {
  float* const means = Data<float>(work.Write(PTERUN_FLOAT32, 1));
  float* const inverse_deviations = Data<float>(work.Write(PTERUN_FLOAT32, 2));
  float* const rests = work.Take<float>(Numel(work.call.output(1)));
  Reduce(work, {fold, from, axes, {inverse_deviations, means, rests}, epsilon});
  arguments.means = means;
  arguments.inverse_deviations = inverse_deviations;
  arguments.rests = rests;
}

// The strides lead from the first axes to a set's statistics, and to a channel.
void LaunchChannelNorm(Work& work, ChannelNormArguments& arguments, const Tensor& from,
                       DimSpan order, const Dims& to_set, const Dims& to_channel) {
  const Tensor tensors[] = {from, StridedTensor(nullptr, from.dtype, Sizes(from), to_set),
                            StridedTensor(nullptr, from.dtype, Sizes(from), to_channel)};
  arguments.layout = StridedInOrder<3>(tensors, order);
  work.Launch(kNormalizeChannels, GridFor(kNormalizeChannels, Numel(from)), arguments);
}

// (..., images, channels, pixels, groups, epsilon)
void GroupNorm(Work& work) {
  const Tensor from = work.ReadStrided(work.call[0].tensor(), PTERUN_FLOAT32);
  ChannelNormArguments arguments = StartChannelNorm(work, from);
  const int64_t groups = work.call[6].integer(), size = from.sizes[1] / groups;
  // As [images, groups, channels of a group, ...].
  const auto grouped = [&](const Tensor& tensor) {
    Dims sizes = Sizes(tensor), strides = Strides(tensor);
    sizes[1] = size;
    sizes.insert(1, groups);
    strides.insert(1, size * strides[1]);
    return StridedTensor(tensor.data, tensor.dtype, sizes, strides);
  };
  Measure(work, arguments, Fold::kNorm, grouped(from), ~3u, work.call[7].number());
  LaunchChannelNorm(work, arguments, grouped(from), MemoryOrder(grouped(work.call.output())),
                    {groups, 1}, {0, size, 1});
}

void BatchNorm(Work& work, bool is_recorded, double epsilon) {
  const Tensor from = work.ReadStrided(work.call[0].tensor(), PTERUN_FLOAT32);
  ChannelNormArguments arguments = StartChannelNorm(work, from);
  if (is_recorded) {
    arguments.means = ReadOptional(work, 3);
    arguments.variances = ReadOptional(work, 4);
    arguments.epsilon = float(epsilon);
  } else {
    Measure(work, arguments, Fold::kBatchNorm, from, ~2u, epsilon);
  }
  LaunchChannelNorm(work, arguments, from, MemoryOrder(work.call.output()), {0, 1}, {0, 1});
}

// (..., mean, variance, momentum, epsilon)
void InferenceBatchNorm(Work& work) { BatchNorm(work, true, work.call[6].number()); }

// (..., whether training, momentum, epsilon)
void UnrecordedBatchNorm(Work& work) { BatchNorm(work, false, work.call[5].number()); }

// (..., mean, variance, whether training, momentum, epsilon)
void RecordedBatchNorm(Work& work) {
  if (work.call[5].boolean()) Unsupported("a batch norm that starts to train during a call");
  BatchNorm(work, true, work.call[7].number());
}

bool IsNotTraining(const Call& call) { return FitsSinglePrecision(call) && !call[5].boolean(); }

bool HasRoomForGroups(const Call& call) {
  return FitsSinglePrecision(call) && call[0].tensor().rank < PTERUN_MAX_RANK;
}

constexpr Implementation kOperators[] = {
    Standard("aten::_log_softmax.out", Softmax<true>),
    Standard("aten::_native_batch_norm_legit.no_stats_out", UnrecordedBatchNorm),
    Standard("aten::_native_batch_norm_legit.out", RecordedBatchNorm, IsNotTraining),
    Standard("aten::_native_batch_norm_legit_no_training.out", InferenceBatchNorm),
    Standard("aten::_softmax.out", Softmax<false>),
    Standard("aten::native_group_norm.out", GroupNorm, HasRoomForGroups),
    Standard("aten::native_layer_norm.out", LayerNorm),
    Own(kRmsNorm, RmsNorm),
};

}  // namespace

Family normalization_operators() { return kOperators; }

}  // namespace pterun::cuda
