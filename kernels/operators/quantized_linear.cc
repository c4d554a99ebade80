// A linear layer on int8 or int4 weights, which keep their size in memory.

#include "kernels/core/operator.h"
#include "kernels/engines/expanding_product.h"
#include "kernels/engines/quantized_product.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

void Pack(Workspace& space) {
  const Tensor &weight = space.call[0].tensor(), &scales = RequireScales(space.call[1]);
  const auto layout = QuantizedLayout::OfWeight(weight, scales, space.call[2].integer(), true,
                                                space.call[3].integer());
  const auto write = [&](size_t output, DType dtype, int64_t count) {
    return space.Write(dtype, dtype, Dims{count}, {}, output);
  };
  layout.Pack(
      space,
      {write(0, PTERUN_FLOAT32, layout.words.words()), write(1, scales.dtype, layout.scale_count()),
       write(2, PTERUN_FLOAT32, layout.total_count())},
      weight, scales);
}

// Rows that have been rounded to int8, and their parameters.
struct RoundedRows {
  WordRows words;
  const float* scales;
  const float* zero_points;

  Quantized AppliedTo(Quantized quantized) const {
    quantized.scales.row_scales = scales;
    quantized.scales.row_zero_points = zero_points;
    return quantized;
  }
};

// Each slice that spans `axes` axes gets its own parameters.
RoundedRows RoundToInt8(Workspace& space, const Tensor& input, int64_t axes,
                        const PackedLayout& layout, bool for_int4_kernels) {
  const int64_t depth = layout.depth, rows = Numel(input) / depth;
  const int64_t length = Product(Sizes(input).last(axes));
  // Rows a power of two apart would crowd into few cache sets.
  const int64_t stride = for_int4_kernels && axes == 1 ? (CeilDiv(depth, 64) | 1) * 64 : depth;
  const float* const from = Data<float>(space.Read(input, PTERUN_FLOAT32));
  const Tensor rounded = space.Temporary(PTERUN_INT8, Dims{rows, stride});
  float* const scales = space.Take<float>(rows);
  float* const zero_points = space.Take<float>(rows);
  const auto round = [&](int64_t begin, int64_t end) {
    const int64_t each = length / depth;
    for (int64_t row = begin * each; row < end * each; row += each) {
      simd::Active().to_int8(Data<int8_t>(rounded) + row * stride, from + row * depth, length,
                             for_int4_kernels ? Int4InputOffset() : 0, scales + row,
                             zero_points + row);
      std::fill_n(scales + row + 1, each - 1, scales[row]);
      std::fill_n(zero_points + row + 1, each - 1, zero_points[row]);
    }
  };
  if (!space.is_planning() && rows > 0) ParallelRanges(Numel(input) / length, length, round);
  if (for_int4_kernels)
    return {{rounded.data, stride / int64_t{sizeof(Word)}}, scales, zero_points};
  return {ReadPadded(space, rounded, Dims{0, 1}, layout), scales, zero_points};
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
  const bool is_int4 = FitsInt4Kernels(layout.words, layout.blocks);
  const RoundedRows a =
      axes > 0 ? RoundToInt8(space, input, axes, layout.words, is_int4)
               : RoundedRows{ReadPadded(space, input, Dims::Iota(input.rank), layout.words),
                             nullptr, nullptr};
  if (space.is_planning()) return;
  const int64_t rows = Numel(input) / layout.words.depth;
  const NarrowProduct one{&layout.words, packed, a.AppliedTo(quantized), Data<float>(product),
                          epilogue};
  if (is_int4) return MultiplyExpanding({&one, 1}, a.words, rows);
  MultiplyQuantized(layout, packed, one.quantized, a.words, rows, one.c, epilogue);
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

// One of the products of quantized::kLinears.
struct Sibling {
  Sibling(Workspace& space, size_t first)
      : layout(QuantizedLayout::OfMatrix(space.call, true, first)),
        sizes(ProductSizes(space.call[fused::kInput].tensor(), layout.words)),
        activation(space.call[first + fused::kActivation], 1),
        product{.layout = &layout.words,
                .packed = ReadPacked(space, layout.words.words(), first),
                .quantized = layout.Read(space, first),
                .epilogue = ReadEpilogue(space, layout.words.columns, first)} {
    if (!space.call[first + fused::kResidual].is_none()) Unsupported("a residual");
    product.epilogue.activation = activation.steps();
  }

  const QuantizedLayout layout;
  const Dims sizes;
  const Chain activation;
  NarrowProduct product;
};

void Linears(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[fused::kInput].float32_tensor();
  const int64_t axes = ReadRoundedAxes(call[quantized::kSharedRoundedAxes], input);
  const Chain gate(call[quantized::kGate], 2);
  const bool is_gated = !gate.steps().empty();
  const size_t count = call[2 * quantized::kSiblingInputs].is_none() ? 2 : 3;
  std::optional<Sibling> siblings[quantized::kMostSiblings];
  NarrowProduct products[quantized::kMostSiblings];
  bool are_int4 = true;
  for (size_t i = 0; i < count; ++i) {
    const Sibling& sibling = siblings[i].emplace(space, i * quantized::kSiblingInputs);
    are_int4 &= FitsInt4Kernels(sibling.layout.words, sibling.layout.blocks);
    products[i] = sibling.product;
    if (i > 0 && is_gated) continue;
    products[i].c = Data<float>(space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, sibling.sizes, {}, i));
  }
  if (axes == 0 ||
      (is_gated && (!are_int4 || count > 2 || siblings[0]->sizes != siblings[1]->sizes))) {
    Fail("its input must be rounded, and a gate needs two products of one shape on int4 weights");
  }
  // int4 needs the most padding.
  const auto widest =
      std::ranges::max(std::span(products, count), {},
                       [](const NarrowProduct& one) { return one.layout->input_words(); });
  const RoundedRows a = RoundToInt8(space, input, axes, *widest.layout, are_int4);
  if (space.is_planning()) return;
  const int64_t rows = Numel(input) / widest.layout->depth;
  for (size_t i = 0; i < count; ++i) products[i].quantized = a.AppliedTo(products[i].quantized);
  if (are_int4) return MultiplyExpanding({products, count}, a.words, rows, gate.steps());
  for (size_t i = 0; i < count; ++i) {
    const NarrowProduct& one = products[i];
    MultiplyQuantized(siblings[i]->layout, one.packed, one.quantized, a.words, rows, one.c,
                      one.epilogue);
  }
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
    Declare<Linears>(quantized::kLinears),
    Declare<QuantizedWeightLinear>("pterun::quantized_weight_linear"),
};

}  // namespace

OperatorFamily quantized_linear_operators() { return kOperators; }

}  // namespace pterun
