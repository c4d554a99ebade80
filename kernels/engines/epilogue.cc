#include "kernels/engines/epilogue.h"

#include <utility>

#include "kernels/core/shapes.h"
#include "runtime/support/fused_operators.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

simd::Kernels::Map FindActivation(int64_t code) {
  switch (fused::Activation(code)) {
    case fused::Activation::kGelu: return simd::Active().gelu;
    case fused::Activation::kGeluTanh: return simd::Active().gelu_tanh;
    default: return nullptr;
  }
}

}  // namespace

void Epilogue::Finish(const Tensor& result) const {
  if (!residual && min == -INFINITY && max == INFINITY && !activation) return;
  float* const values = Data<float>(result);
  ParallelRanges(Numel(result), 1, [&](int64_t begin, int64_t end) {
    const float low = min, high = max;
    for (int64_t i = begin; residual && i < end; ++i) values[i] += residual[i];
    for (int64_t i = begin; i < end; ++i) values[i] = std::min(std::max(values[i], low), high);
    if (activation) activation(values + begin, values + begin, end - begin);
  });
}

FusedProduct::FusedProduct(Workspace& space, int64_t packed_floats, int64_t columns,
                           const Dims& sizes, const Dims& order) {
  const Call& call = space.call;
  const Tensor& weights = call[fused::kPacked].float32_tensor();
  RequireShape(weights, {packed_floats}, "the packed weight");
  packed = Data<float>(space.Read(weights, PTERUN_FLOAT32));

  const Tensor* residual = call[fused::kResidual].optional_tensor();
  const Dims output_sizes = residual ? BroadcastShapes(sizes, Sizes(*residual)) : sizes;
  const Dims output_order = output_sizes.size() == sizes.size() ? order : Dims();
  const DType dtype = RequirePackable(call[fused::kInput].tensor()).dtype;
  product = space.Write(dtype, PTERUN_FLOAT32, output_sizes, output_order);

  epilogue = {.bias = static_cast<const float*>(
                  space.ReadOptional(call[fused::kBias], PTERUN_FLOAT32, {columns}, "the bias")),
              .min = float(call[fused::kMin].number_or(-INFINITY)),
              .max = float(call[fused::kMax].number_or(INFINITY)),
              .activation = FindActivation(call[fused::kActivation].integer())};
  if (!residual) return;
  epilogue.residual =
      Data<float>(space.Read(Broadcast(*residual, output_sizes), PTERUN_FLOAT32, output_order));
  if (output_sizes == sizes) return;
  deferred_ = {std::exchange(product, space.Temporary(PTERUN_FLOAT32, sizes, order)),
               std::exchange(epilogue, {.bias = epilogue.bias})};
}

void FusedProduct::Finish() const {
  if (!deferred_) return;
  ConvertTensor(deferred_->output, product);
  deferred_->epilogue.Finish(deferred_->output);
}

void RequireFloatVector(const Call& call, size_t index, int64_t count, const char* what) {
  if (call[index].is_none()) return;
  RequireShape(call[index].float32_tensor(), {count}, what);
  call.RequireLayout(index);
}

const float* OptionalFloats(const Argument& argument) {
  return argument.is_none() ? nullptr : Data<float>(argument.tensor());
}

const Tensor& RequirePackable(const Tensor& tensor) {
  if (!fused::IsPackable(tensor.dtype)) Fail("is not defined for ", DTypeName(tensor.dtype));
  return tensor;
}

}  // namespace pterun
