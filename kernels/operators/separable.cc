// A depthwise convolution together with the convolution before it, the one after it, or both.

#include "kernels/core/operator.h"
#include "kernels/engines/layer.h"

namespace pterun {
namespace {

template <DType kDType, size_t kLayerInputs>
void Separable(Workspace& space) {
  const Tensor& input = space.call[fused::kInput].tensor();
  if (input.dtype != kDType) Fail("is not defined for ", DTypeName(input.dtype));
  std::optional<Layer> layers[fused::kSeparableLayers];
  const Layer* present[fused::kSeparableLayers];
  size_t count = 0;
  Tensor images = input;
  do {
    present[count] = &layers[count].emplace(space, count * kLayerInputs, images);
    images = DenseTensor(nullptr, kDType, present[count]->geometry.output_sizes);
  } while (++count < fused::kSeparableLayers &&
           !space.call[count * kLayerInputs + fused::kPacked].is_none());

  Layer& last = *layers[count - 1];
  const Geometry& geometry = last.geometry;
  if constexpr (kDType == PTERUN_INT8) {
    RunLayers(space, {present, count}, input,
              space.Write(kDType, kDType, geometry.output_sizes, geometry.order));
  } else {
    const FusedProduct result(space, geometry.filter.packed_words(), geometry.filter.outputs(),
                              geometry.output_sizes, geometry.order, (count - 1) * kLayerInputs);
    const float* const factors = last.epilogue.factors;
    last.epilogue = result.epilogue;
    last.epilogue.factors = factors;
    RunLayers(space, {present, count}, input, result.product);
    if (!space.is_planning()) result.Finish();
  }
}

constexpr Definition kOperators[] = {
    Declare<Separable<PTERUN_INT8, quantized::kInt8ConvolutionInputs>>(quantized::kInt8Separable),
    Declare<Separable<PTERUN_FLOAT32, fused::kConvolutionInputs>>(fused::kSeparable),
};

}  // namespace

OperatorFamily separable_operators() { return kOperators; }

}  // namespace pterun
