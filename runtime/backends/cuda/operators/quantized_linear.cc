// Linear layers on int8 or int4 weights, which are read as the file has them.

#include <bit>

#include "runtime/backends/cuda/device/decoding.h"
#include "runtime/backends/cuda/engines/fused_products.h"
#include "runtime/backends/cuda/engines/fused_result.h"
#include "runtime/backends/cuda/engines/products.h"
#include "runtime/backends/cuda/engines/requantization.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

using namespace products;
using Layer = Decoding::Layer;

// The weight is [N, bytes], and the scales are [N, blocks] in float32 or bfloat16.
Layer LayerOf(const Tensor& weight, const Tensor& scales, int64_t depth, int64_t block) {
  const bool is_int4 = weight.dtype == PTERUN_UINT8;
  const int64_t quad_bytes = is_int4 ? 2 : 4;
  Layer layer{};
  layer.columns = CheckedCount(weight.sizes[0]);
  layer.weights = {.data = Data<uint8_t>(weight),
                   .line_stride = weight.strides[0],
                   .depth_stride = weight.strides[1],
                   .scales = scales.data,
                   .scale_line_stride = scales.strides[0],
                   .scale_block_stride = scales.strides[1],
                   .block = IntDivisor(std::max(CheckedCount(block), 1)),
                   .is_int4 = is_int4,
                   .has_bfloat16_scales = scales.dtype == PTERUN_BFLOAT16,
                   .has_quads = weight.strides[1] == 1 && (depth | block) % 4 == 0 &&
                                weight.strides[0] % quad_bytes == 0 &&
                                IsAligned(weight.data, quad_bytes)};
  return layer;
}

// From a weight and scales as pterun::quantized_weight_linear has them.
Layer CheckedLayer(const Tensor& weight, const Tensor& scales, int64_t depth) {
  if (weight.dtype != PTERUN_INT8 && weight.dtype != PTERUN_UINT8) {
    Fail("the weight is ", DTypeName(weight.dtype), ", but must be int8 or uint8");
  }
  if (scales.dtype != PTERUN_FLOAT32 && scales.dtype != PTERUN_BFLOAT16) {
    Fail("the scales are ", DTypeName(scales.dtype), ", but must be float32 or bfloat16");
  }
  RequireRank(weight, 2, "the weight");
  RequireRank(scales, 2, "the scales");
  const int64_t columns = weight.sizes[0], blocks = scales.sizes[1];
  if (columns < 1 || depth < 1 || blocks < 1 || (blocks > 1 && depth % (8 * blocks) != 0)) {
    Fail("a weight of shape ", Dims{columns, depth}, " cannot have ", blocks, " blocks in a row");
  }
  RequireShape(weight, {columns, weight.dtype == PTERUN_INT8 ? depth : CeilDiv(depth, 2)},
               "the weight");
  return LayerOf(weight, Broadcast(scales, Dims{columns, blocks}), depth, depth / blocks);
}

// The layers that read one input [..., K].
class Multiplier {
 public:
  Multiplier(Work& work, const Tensor& input, int64_t rounded_axes)
      : work_(work), is_rounded_(rounded_axes > 0) {
    if (rounded_axes < 0 || rounded_axes > input.rank) {
      Fail("shape ", Sizes(input), " cannot have a scale for ", rounded_axes, " axes");
    }
    const DimSpan leading = Sizes(input).first(input.rank - 1);
    job_.input = Data<float>(work.Read(input, PTERUN_FLOAT32));
    job_.rows = CheckedCount(Product(leading));
    job_.depth = CheckedCount(Sizes(input).back());
    job_.slice_rows = is_rounded_ ? int32_t(Product(leading.last(rounded_axes - 1))) : 1;
  }

  void Add(Layer layer, float* result, const Epilogue& epilogue) {
    layer.result = result;
    layer.epilogue = epilogue;
    if (layer.columns > 0) job_.layers[job_.layer_count++] = layer;
  }

  void Run() {
    if (job_.rows == 0 || job_.layer_count == 0) return;
    // Alignment is not known while planning, so the tiles take their memory either way.
    if (!work_.is_planning() && CanDecode()) return Decode();
    const float* input = job_.input;
    if (is_rounded_) {
      float* const rounded = work_.Take<float>(int64_t{job_.rows} * job_.depth);
      work_.Launch(kRoundSlices, {job_.rows / job_.slice_rows},
                   {input, rounded, int64_t{job_.slice_rows} * job_.depth});
      input = rounded;
    }
    const Matrix a = MatrixOf(
        DenseTensor(const_cast<float*>(input), PTERUN_FLOAT32, Dims{1, job_.rows, job_.depth}));
    for (const Layer& layer : layers()) {
      const Result c =
          DenseResult(layer.result, 1, job_.rows, layer.columns, job_.depth, layer.epilogue);
      Tiling(work_, c, 64).Launch(work_, QuantizedProduct{a, layer.weights, c});
    }
  }

 private:
  std::span<Layer> layers() { return {job_.layers, size_t(job_.layer_count)}; }
  bool is_int4() const { return job_.layers[0].weights.is_int4; }
  int chunk_depth() const { return is_int4() ? 2 * kChunkBytes : kChunkBytes; }

  bool CanDecode() {
    const auto is_in_chunks = [&](const Layer& layer) {
      const QuantizedMatrix& weights = layer.weights;
      return weights.is_int4 == is_int4() && weights.depth_stride == 1 &&
             weights.block.value() % chunk_depth() == 0 && weights.line_stride % kChunkBytes == 0 &&
             IsAligned(weights.data, kChunkBytes);
    };
    return job_.rows <= (is_rounded_ ? 8 : 4) && job_.depth % chunk_depth() == 0 &&
           job_.depth <= (is_rounded_ ? kStagedBytes : kStagedBytes / 4) &&
           IsAligned(job_.input, 16) && std::ranges::all_of(layers(), is_in_chunks);
  }

  // Fewer lanes for a column give each more loads in flight, but the layers fewer blocks.
  int32_t ChooseLanes() {
    int64_t columns = 0;
    for (const Layer& layer : layers()) columns += layer.columns;
    const int64_t chunks = job_.depth / chunk_depth();
    const int64_t threads = int64_t{work_.gpu().multiprocessors()} * kDecodingThreads;
    int32_t lanes = kWarp;
    while (lanes > 4 && (chunks <= lanes / 2 ||
                         (chunks <= lanes / 2 * kChunksInFlight && columns * lanes > threads))) {
      lanes /= 2;
    }
    return lanes;
  }

  // One block for each multiprocessor, because each block stages the whole input.
  int32_t ShareBlocks() {
    const int64_t wanted = std::max(work_.gpu().multiprocessors(), job_.layer_count);
    const auto turns_of = [&](const Layer& layer) {
      return CeilDiv(layer.columns, kDecodingThreads >> job_.lane_bits);
    };
    int64_t all_turns = 0;
    for (const Layer& layer : layers()) all_turns += turns_of(layer);
    for (int64_t turns = CeilDiv(all_turns, wanted);; turns += 1 + turns / 16) {
      int32_t blocks = 0;
      for (Layer& layer : layers()) {
        layer.first_block = blocks;
        layer.blocks = int32_t(CeilDiv(turns_of(layer), turns));
        blocks += layer.blocks;
      }
      if (blocks <= wanted) return blocks;
    }
  }

  void Decode() {
    job_.lane_bits = std::countr_zero(uint32_t(ChooseLanes()));
    const int32_t blocks = ShareBlocks();
    if (!is_rounded_) {
      work_.Launch(is_int4() ? kDecodeInt4Unrounded : kDecodeInt8Unrounded, {blocks, job_.rows},
                   job_);
    } else if (job_.rows == 1 || job_.depth > kStagedBytes / 4) {
      work_.Launch(is_int4() ? kDecodeInt4 : kDecodeInt8, {blocks, job_.rows}, job_);
    } else {
      work_.Launch(is_int4() ? kDecodeInt4FourRows : kDecodeInt8FourRows,
                   {blocks, CeilDiv(job_.rows, 4)}, job_);
    }
  }

  Work& work_;
  const bool is_rounded_;
  Decoding job_{};
};

// (input, weight, scales, bias?, min?, max?, in_features, rounded_axes)
void QuantizedWeightLinear(Work& work) {
  const Call& call = work.call;
  const Layer layer = CheckedLayer(call[1].tensor(), call[2].tensor(), call[6].integer());
  Multiplier multiplier(work, call[0].tensor(), call[7].integer());
  multiplier.Add(layer, Data<float>(work.Write(PTERUN_FLOAT32)),
                 {.bias = ReadPerChannel(work, call[3], layer.columns, "the bias"),
                  .min = float(call[4].number_or(-INFINITY)),
                  .max = float(call[5].number_or(INFINITY))});
  multiplier.Run();
}

// (input, in_features, rounded_axes, and for each output: weight, scales, epilogue...)
void FusedQuantizedLinear(Work& work) {
  const Call& call = work.call;
  const Tensor& input = call[0].float32_tensor();
  const int64_t depth = call[1].integer();
  if (input.rank < 1 || Sizes(input).back() != depth) {
    Fail("shape ", Sizes(input), " does not have ", depth, " features");
  }
  if (call.output_count() > kMaxLayers) Fail("has at most ", kMaxLayers, " outputs");
  Multiplier multiplier(work, input, call[2].integer());
  std::optional<FusedResult> results[kMaxLayers];
  for (size_t i = 0; i < call.output_count(); ++i) {
    const size_t first = fused::kFirstLayer + i * fused::kLayerInputs;
    const Layer layer = CheckedLayer(call[first].tensor(), call[first + 1].tensor(), depth);
    Dims sizes = Sizes(input);
    sizes[input.rank - 1] = layer.columns;
    const FusedResult& result = results[i].emplace(work, first + 2, sizes, Dims(), i);
    multiplier.Add(layer, result.data(), result.epilogue);
  }
  multiplier.Run();
  for (size_t i = 0; i < call.output_count(); ++i) results[i]->Finish(work);
}

// (input, weight, scales, bias?, min?, max?, factor, zero_point, in_features)
void RequantizingLinear(Work& work) {
  const Call& call = work.call;
  const Layer layer = CheckedLayer(call[1].tensor(), call[2].tensor(), call[8].integer());
  const Tensor sums = work.Temporary(PTERUN_FLOAT32, Sizes(call.output()));
  Multiplier multiplier(work, ReadRealInput(work), 0);
  multiplier.Add(layer, Data<float>(sums), ReadInt8Epilogue(work, layer.columns));
  multiplier.Run();
  WriteRounded(work, sums);
}

void MultiplyUnrounded(Work& work, const Layer& layer) {
  Multiplier multiplier(work, work.call[0].tensor(), 0);
  multiplier.Add(layer, Data<float>(work.Write(PTERUN_FLOAT32)), {});
  multiplier.Run();
}

// (input, weight [N, K], scales [N] or [N, groups], ...). The last group may be short.
void MixedLinear(Work& work) {
  const Tensor& weight = work.call[1].tensor();
  Tensor scales = work.ReadStrided(work.call[2].tensor(), PTERUN_FLOAT32);
  if (scales.rank == 1) {
    scales = StridedTensor(scales.data, scales.dtype, Dims{scales.sizes[0], 1},
                           Dims{scales.strides[0], 0});
  }
  const int64_t depth = weight.sizes[1];
  MultiplyUnrounded(work, LayerOf(weight, scales, depth, CeilDiv(depth, scales.sizes[1])));
}

// (input, weight [K, N], scales [K], ...), so each block is one weight long.
void MixedMatmul(Work& work) {
  Tensor weight = work.call[1].tensor();
  std::swap(weight.sizes[0], weight.sizes[1]);
  std::swap(weight.strides[0], weight.strides[1]);
  const Tensor scales = work.ReadStrided(work.call[2].tensor(), PTERUN_FLOAT32);
  MultiplyUnrounded(work, LayerOf(weight, Broadcast(scales, Sizes(weight)), weight.sizes[1], 1));
}

constexpr Implementation kOperators[] = {
    Standard("pterun::quantized_weight_linear", QuantizedWeightLinear),
    Standard("pterun::requantizing_linear", RequantizingLinear),
    Standard("quantized_decomposed::mixed_linear.out", MixedLinear),
    Standard("quantized_decomposed::mixed_mm.out", MixedMatmul),
    Own(fused::kQuantizedLinear, FusedQuantizedLinear),
};

}  // namespace

Family quantized_linear_operators() { return kOperators; }

}  // namespace pterun::cuda
