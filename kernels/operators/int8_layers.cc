// Convolutions and linear layers from int8 to int8, with parameters that are fixed at export.

#include "kernels/core/operator.h"
#include "kernels/engines/layer.h"
#include "runtime/support/quantized_operators.h"

namespace pterun {
namespace {

const Tensor& Input(const Call& call) {
  const Tensor& input = call[fused::kInput].tensor();
  if (input.dtype != PTERUN_INT8) Fail("is not defined for ", DTypeName(input.dtype));
  return input;
}

void Linear(Workspace& space) {
  const Tensor& input = Input(space.call);
  const QuantizedLayout layout = QuantizedLayout::OfMatrix(space.call, true);
  const PackedLayout& words = layout.words;
  const float* const packed = ReadPacked(space, words.words());
  const Epilogue epilogue = ReadInt8Epilogue(space, words.columns);
  Quantized quantized = layout.ReadForInt8(space);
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

void Convolution(Workspace& space) {
  const Tensor& input = Input(space.call);
  const Layer layer(space, 0, input);
  const Geometry& geometry = layer.geometry;
  RunLayers(space, std::array{&layer}, input,
            space.Write(PTERUN_INT8, PTERUN_INT8, geometry.output_sizes, geometry.order));
}

constexpr pterun_operator kOperators[] = {
    Declare<InWorkspace<Convolution>>(quantized::kInt8Convolution,
                                      quantized::kInt8ConvolutionInputs),
    Declare<InWorkspace<Linear>>(quantized::kInt8Linear, quantized::kInt8Inputs),
};

}  // namespace

OperatorFamily int8_layers_operators() { return kOperators; }

}  // namespace pterun
