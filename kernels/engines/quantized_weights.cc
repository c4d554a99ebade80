#include "kernels/engines/quantized_weights.h"

#include "kernels/core/shapes.h"
#include "runtime/support/quantized_operators.h"

namespace pterun {
namespace {

Operands OperandsFor(int64_t bits, bool has_int8_input) {
  if (has_int8_input) return bits == 8 ? Operands::kInt8 : Operands::kInt8ByInt4;
  return bits == 8 ? Operands::kFloat32ByInt8 : Operands::kFloat32ByInt4;
}

}  // namespace

QuantizedLayout::QuantizedLayout(int64_t columns, int64_t taps, int64_t depth, int64_t blocks,
                                 int64_t bits, bool has_int8_input)
    : words(1, taps, depth, columns, OperandsFor(bits, has_int8_input)), blocks(blocks) {
  if (words.words() == 0 || (bits != 4 && bits != 8) || blocks < 1 || depth % blocks != 0 ||
      (blocks > 1 && (taps > 1 || depth / blocks % 8 != 0))) {
    Fail("a weight of shape ", Dims{columns, taps * depth}, " cannot have ", bits, " bits and ",
         blocks, " blocks in a row");
  }
}

QuantizedLayout QuantizedLayout::OfMatrix(const Call& call, bool has_int8_input) {
  const Argument sizes = call[fused::kWeightSizes];
  return {sizes[0].integer(), 1, sizes[1].integer(), sizes[2].integer(), sizes[3].integer(),
          has_int8_input};
}

Quantized QuantizedLayout::Read(Workspace& space, size_t first) const {
  const Tensor& scales = RequireScales(space.call[first + quantized::kScales]);
  const Tensor& totals = space.call[first + quantized::kTotals].float32_tensor();
  RequireShape(scales, {scale_count()}, "the packed scales");
  RequireShape(totals, {words.padded_columns()}, "the totals");
  return {.scales = {.blocks = space.Read(scales, scales.dtype).data,
                     .is_bfloat16 = scales.dtype == PTERUN_BFLOAT16,
                     .block_depth = words.steps / blocks,
                     .totals = Data<float>(space.Read(totals, PTERUN_FLOAT32))},
          .blocks = blocks};
}

Quantized QuantizedLayout::ReadForInt8(Workspace& space, size_t first) const {
  Quantized quantized = Read(space, first);
  quantized.scales.factor = float(space.call[first + quantized::kFactor].number());
  quantized.scales.zero_point = ReadZeroPoint(space.call, first);
  return quantized;
}

Epilogue ReadInt8Epilogue(Workspace& space, int64_t columns, size_t first) {
  Epilogue epilogue = ReadEpilogue(space, columns, first);
  for (float* bound : {&epilogue.min, &epilogue.max}) {
    *bound = std::clamp<float>(*bound, INT8_MIN, INT8_MAX);
  }
  return epilogue;
}

float ReadZeroPoint(const Call& call, size_t first) {
  const int64_t zero_point = call[first + quantized::kZeroPoint].integer();
  if (zero_point < INT8_MIN || zero_point > INT8_MAX) Fail("the zero point is ", zero_point);
  return float(zero_point);
}

const Tensor& RequireScales(const Argument& argument) {
  const Tensor& scales = argument.tensor();
  if (scales.dtype != PTERUN_FLOAT32 && scales.dtype != PTERUN_BFLOAT16) {
    Fail("the scales are ", DTypeName(scales.dtype), ", but must be float32 or bfloat16");
  }
  return scales;
}

WordRows ReadPadded(Workspace& space, const Tensor& tensor, const Dims& order,
                    const PackedLayout& layout) {
  const int axis = int(order[order.size() - 1]);
  Dims sizes = Sizes(tensor);
  sizes[axis] = layout.input_words() * sizeof(Word) / ElementSize(tensor.dtype);
  if (sizes[axis] == tensor.sizes[axis]) {
    return {space.Read(tensor, tensor.dtype, order).data, layout.input_words()};
  }
  const Tensor padded = space.Temporary(tensor.dtype, sizes, order);
  if (space.is_planning()) return {};
  // The weights there are zero, so only a NaN would matter.
  if (tensor.dtype != PTERUN_INT8) FillWithZeros(padded);
  ConvertTensor(Narrow(padded, axis, 0, tensor.sizes[axis]), tensor);
  return {padded.data, layout.input_words()};
}

}  // namespace pterun
