// Convolutions and linear layers from int8 to int8, with parameters that are fixed at export.

#include "kernels/core/operator.h"
#include "kernels/engines/int8_depthwise.h"
#include "kernels/engines/layer.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

const Tensor& Input(const Call& call) { return RequireInt8(call[fused::kInput].tensor()); }

void MultiplyRows(Workspace& space, const Tensor& input, const PackedLayout& words,
                  const float* packed, Quantized quantized, const Epilogue& epilogue) {
  quantized.rounded =
      Data<int8_t>(space.Write(PTERUN_INT8, PTERUN_INT8, ProductSizes(input, words)));
  const WordRows a = ReadPadded(space, input, Dims::Iota(input.rank), words);
  if (space.is_planning()) return;
  Multiply({.layout = words,
            .b = packed,
            .rows = Numel(input) / words.depth,
            .a = a.data,
            .a_stride = a.stride,
            .c = nullptr,
            .c_stride = words.columns,
            .epilogue = epilogue,
            .quantized = &quantized});
}

void Linear(Workspace& space) {
  const Tensor& input = Input(space.call);
  const QuantizedLayout layout = QuantizedLayout::OfMatrix(space.call, true);
  const float* const packed = ReadPacked(space, layout.words.words());
  const Epilogue epilogue = ReadInt8Epilogue(space, layout.words.columns);
  MultiplyRows(space, input, layout.words, packed, layout.ReadForInt8(space), epilogue);
}

void Convolution(Workspace& space) {
  const Tensor& input = Input(space.call);
  const Layer layer(space, 0, input);
  const Geometry& geometry = layer.geometry;
  RunLayers(space, std::array{&layer}, input,
            space.Write(PTERUN_INT8, PTERUN_INT8, geometry.output_sizes, geometry.order));
}

void PackDepthwise(Workspace& space) {
  const Call& call = space.call;
  const Dims sizes = Int8FilterSizes(call[0].tensor(), call[1]);
  const Filter filter(sizes, sizes[0], /*is_transposed=*/false);
  if (!filter.is_depthwise()) Fail("a weight of shape ", sizes, " is not depthwise");
  const Int8Depthwise depthwise(filter);
  const Tensor packed = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, Dims{depthwise.packed_words()});
  depthwise.Pack(space, Data<float>(packed), {call[0], call[1], call[2], call[3], call[4]});
}

// The rest are the device-neutral operators, which pack their weights on each call.

constexpr CpuOperatorName kRequantizingLinear = "pterun::requantizing_linear";
constexpr CpuOperatorName kRequantizingConvolution = "pterun::requantizing_convolution";

// The two begin with the same arguments.
enum Position {
  kWeight = PositionOf(kRequantizingLinear, "weight"),
  kScales = PositionOf(kRequantizingLinear, "scales"),
  kBias = PositionOf(kRequantizingLinear, "bias"),
  kMin = PositionOf(kRequantizingLinear, "min"),
  kMax = PositionOf(kRequantizingLinear, "max"),
  kFactor = PositionOf(kRequantizingLinear, "factor"),
  kZeroPoint = PositionOf(kRequantizingLinear, "zero_point"),
  kInFeatures = PositionOf(kRequantizingLinear, "in_features"),
  kStride = PositionOf(kRequantizingConvolution, "stride"),
};

Epilogue ReadBiasAndBounds(Workspace& space, int64_t columns) {
  const Call& call = space.call;
  const auto read_bound = [&](size_t position, double if_none) {
    return std::clamp<float>(float(call[position].number_or(if_none)), INT8_MIN, INT8_MAX);
  };
  const void* bias = space.ReadOptional(call[kBias], PTERUN_FLOAT32, {columns}, "the bias");
  return {.bias = static_cast<const float*>(bias),
          .min = read_bound(kMin, INT8_MIN),
          .max = read_bound(kMax, INT8_MAX)};
}

std::pair<const float*, Quantized> PackWeight(Workspace& space, const QuantizedLayout& layout) {
  const Call& call = space.call;
  auto [packed, quantized] =
      layout.PackForOneCall(space, call[kWeight].tensor(), call[kScales].tensor());
  quantized.scales.factor = float(call[kFactor].number());
  quantized.scales.zero_point = ReadZeroPoint(call[kZeroPoint]);
  return {packed, quantized};
}

void RequantizingLinear(Workspace& space) {
  const Call& call = space.call;
  const Tensor &input = Input(call), &weight = call[kWeight].tensor();
  RequireRank(weight, 2, "the weight");
  const auto layout = QuantizedLayout::OfWeight(weight, RequireScales(call[kScales]),
                                                call[kInFeatures].integer(), true);
  const Epilogue epilogue = ReadBiasAndBounds(space, layout.words.columns);
  const auto [packed, quantized] = PackWeight(space, layout);
  MultiplyRows(space, input, layout.words, packed, quantized, epilogue);
}

void ConvolveByProducts(Workspace& space, const Geometry& geometry, const Tensor& output,
                        const Epilogue& epilogue) {
  const Call& call = space.call;
  const Tensor& weight = call[kWeight].tensor();
  const auto layout = QuantizedLayout::OfWeight(weight, call[kScales].tensor(), weight.sizes[3],
                                                true, geometry.filter.groups);
  auto [packed, quantized] = PackWeight(space, layout);
  const WordRows images =
      ReadPadded(space, Input(call), geometry.order, layout.words, geometry.filter.groups);
  if (space.is_planning() || Numel(output) == 0) return;
  quantized.rounded = Data<int8_t>(output);
  Multiply({.layout = layout.words,
            .b = packed,
            .rows = output.sizes[0] * geometry.window.output_pixels(),
            .a = images.data,
            .a_stride = images.stride,
            .a_batch_stride = layout.words.steps,
            .window = &geometry.window,
            .c = nullptr,
            .c_stride = layout.columns(),
            .c_batch_stride = layout.words.columns,
            .epilogue = epilogue,
            .quantized = &quantized});
}

void ConvolveDepthwise(Workspace& space, const Geometry& geometry, const Tensor& output,
                       const Epilogue& epilogue) {
  const Call& call = space.call;
  const Int8Depthwise depthwise(geometry.filter);
  float* const packed = space.Take<float>(depthwise.packed_words());
  depthwise.Pack(space, packed,
                 {call[kWeight], call[kScales], call[kBias], call[kFactor], call[kZeroPoint]});
  const Tensor images = space.Read(Input(call), PTERUN_INT8, geometry.order);
  if (space.is_planning() || Numel(output) == 0) return;
  depthwise.Run({geometry.window, images.sizes[0], geometry.filter.outputs(), PTERUN_INT8,
                 images.data, output.data, ReadZeroPoint(call[kZeroPoint])},
                packed, epilogue);
}

void RequantizingConvolution(Workspace& space) {
  const Call& call = space.call;
  const Dims sizes = Int8FilterSizes(call[kWeight].tensor(), call[kScales]);
  const Geometry geometry(call, Input(call), sizes, kStride);
  const Filter& filter = geometry.filter;
  if (filter.is_transposed) Unsupported("a transposed convolution of int8");
  if (Product(sizes) == 0) Unsupported("a weight of shape ", sizes);
  const Tensor output =
      space.Write(PTERUN_INT8, PTERUN_INT8, geometry.output_sizes, geometry.order);
  const Epilogue epilogue = ReadBiasAndBounds(space, filter.outputs());
  if (filter.is_depthwise()) return ConvolveDepthwise(space, geometry, output, epilogue);
  ConvolveByProducts(space, geometry, output, epilogue);
}

constexpr Definition kOperators[] = {
    Declare<Convolution>(quantized::kInt8Convolution),
    Declare<Linear>(quantized::kInt8Linear),
    Declare<PackDepthwise>(quantized::kPackDepthwise),
    Declare<RequantizingConvolution>(kRequantizingConvolution),
    Declare<RequantizingLinear>(kRequantizingLinear),
};

}  // namespace

OperatorFamily int8_layers_operators() { return kOperators; }

}  // namespace pterun
