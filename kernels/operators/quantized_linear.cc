// A linear layer on int8 or int4 weights, which keep their size in memory.

#include "kernels/core/operator.h"
#include "kernels/engines/quantized_product.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

void Pack(Workspace& space) {
  const Tensor &weight = space.call[0].tensor(), &scales = RequireScales(space.call[1]);
  const auto layout = QuantizedLayout::OfWeight(weight, scales, space.call[2].integer(), true);
  const auto write = [&](size_t output, DType dtype, int64_t count) {
    return space.Write(dtype, dtype, Dims{count}, {}, output);
  };
  layout.Pack(
      space,
      {write(0, PTERUN_FLOAT32, layout.words.words()), write(1, scales.dtype, layout.scale_count()),
       write(2, PTERUN_FLOAT32, layout.words.padded_columns())},
      weight, scales);
}

// Rounds each slice that spans `axes` axes to int8, and gives each row its parameters.
Tensor RoundToInt8(Workspace& space, const Tensor& input, int64_t axes, simd::TileScales& scales) {
  const int64_t depth = Sizes(input).back(), length = Product(Sizes(input).last(axes));
  const float* const from = Data<float>(space.Read(input, PTERUN_FLOAT32));
  const Tensor rounded = space.Temporary(PTERUN_INT8, Sizes(input));
  float* const row_scales = space.Take<float>(Numel(input) / depth);
  float* const zero_points = space.Take<float>(Numel(input) / depth);
  scales.row_scales = row_scales;
  scales.row_zero_points = zero_points;
  if (space.is_planning() || Numel(input) == 0) return rounded;
  ParallelRanges(Numel(input) / length, length, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * length; at < end * length; at += length) {
      float scale, zero_point;
      simd::Active().to_int8(Data<int8_t>(rounded) + at, from + at, length, &scale, &zero_point);
      std::fill_n(row_scales + at / depth, length / depth, scale);
      std::fill_n(zero_points + at / depth, length / depth, zero_point);
    }
  });
  return rounded;
}

int64_t ReadRoundedAxes(const Argument& argument, const Tensor& input) {
  const int64_t axes = argument.integer();
  if (axes < 0 || axes > input.rank) {
    Fail("shape ", Sizes(input), " cannot have a scale for ", axes, " axes");
  }
  return axes;
}

void MultiplyRows(Workspace& space, const Tensor& input, int64_t axes,
                  const QuantizedLayout& layout, const float* packed, Quantized quantized,
                  const Tensor& product, const Epilogue& epilogue) {
  const WordRows a =
      ReadPadded(space, axes > 0 ? RoundToInt8(space, input, axes, quantized.scales) : input,
                 Dims::Iota(input.rank), layout.words);
  if (space.is_planning()) return;
  MultiplyQuantized(layout, packed, quantized, a, Numel(input) / layout.words.depth,
                    Data<float>(product), epilogue);
}

void Linear(Workspace& space) {
  const Tensor& input = space.call[fused::kInput].float32_tensor();
  const int64_t axes = ReadRoundedAxes(space.call[quantized::kRoundedAxes], input);
  const QuantizedLayout layout = QuantizedLayout::OfMatrix(space.call, axes > 0);
  const PackedLayout& words = layout.words;
  const FusedProduct result(space, words.words(), words.columns, ProductSizes(input, words), {});
  MultiplyRows(space, input, axes, layout, result.packed, layout.Read(space), result.product,
               result.epilogue);
  if (!space.is_planning()) result.Finish();
}

// (input, weight, scales, bias?, min?, max?, in_features, rounded_axes). Packs the weight on each
// call.
void QuantizedWeightLinear(Workspace& space) {
  const Call& call = space.call;
  const Tensor &input = call[0].float32_tensor(), &weight = call[1].tensor();
  const Tensor& scales = RequireScales(call[2]);
  RequireRank(weight, 2, "the weight");
  const int64_t axes = ReadRoundedAxes(call[7], input);
  const auto layout = QuantizedLayout::OfWeight(weight, scales, call[6].integer(), axes > 0);
  const PackedLayout& words = layout.words;
  const Tensor product = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, ProductSizes(input, words));
  const void* bias = space.ReadOptional(call[3], PTERUN_FLOAT32, {words.columns}, "the bias");
  const auto [packed, quantized] = layout.PackForOneCall(space, weight, scales);
  MultiplyRows(space, input, axes, layout, packed, quantized, product,
               {.bias = static_cast<const float*>(bias),
                .min = float(call[4].number_or(-INFINITY)),
                .max = float(call[5].number_or(INFINITY))});
}

constexpr Definition kOperators[] = {
    Declare<Pack>(quantized::kPack),
    Declare<Linear>(quantized::kLinear),
    Declare<QuantizedWeightLinear>("pterun::quantized_weight_linear"),
};

}  // namespace

OperatorFamily quantized_linear_operators() { return kOperators; }

}  // namespace pterun
