#include "kernels/engines/epilogue.h"

#include <utility>

#include "kernels/core/packed_operators.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {

void Epilogue::Finish(float* result, int64_t first, int64_t count) const {
  float* const values = result + first;
  const float low = min, high = max;
  for (int64_t i = 0; residual && i < count; ++i) values[i] += residual[first + i];
  if (low != -INFINITY || high != INFINITY) {
    for (int64_t i = 0; i < count; ++i) values[i] = std::min(std::max(values[i], low), high);
  }
  Activate(values, count);
}

void Epilogue::Finish(const Tensor& result) const {
  if (!residual && min == -INFINITY && max == INFINITY && activation.empty()) return;
  ParallelRanges(Numel(result), 1, [&](int64_t begin, int64_t end) {
    Finish(Data<float>(result), begin, end - begin);
  });
}

FusedProduct::FusedProduct(Workspace& space, int64_t packed_words, int64_t columns,
                           const Dims& sizes, const Dims& order, size_t first)
    : packed(ReadPacked(space, packed_words, first)),
      activation_(space.call[first + fused::kActivation], 1) {
  const Call& call = space.call;
  const Tensor* residual = call[first + fused::kResidual].optional_tensor();
  const Dims output_sizes = residual ? BroadcastShapes(sizes, Sizes(*residual)) : sizes;
  const Dims output_order = output_sizes.size() == sizes.size() ? order : Dims();
  const DType dtype = RequirePackable(call[fused::kInput].tensor()).dtype;
  product = space.Write(dtype, PTERUN_FLOAT32, output_sizes, output_order);

  epilogue = ReadEpilogue(space, columns, first);
  epilogue.activation = activation_.steps();
  if (!residual) return;
  epilogue.residual =
      Data<float>(space.Read(Broadcast(*residual, output_sizes), PTERUN_FLOAT32, output_order));
  // Leading axes of size 1 move nothing in a row-major result.
  if (output_sizes == sizes ||
      (order.empty() && Product(output_sizes) == Product(sizes) && Product(sizes) > 0))
    return;
  deferred_ = {std::exchange(product, space.Temporary(PTERUN_FLOAT32, sizes, order)),
               std::exchange(epilogue, {.bias = epilogue.bias})};
}

void FusedProduct::Finish() const {
  if (!deferred_) return;
  ConvertTensor(deferred_->output, product);
  deferred_->epilogue.Finish(deferred_->output);
}

const float* ReadPacked(Workspace& space, int64_t words, size_t first) {
  const Tensor& weights = space.call[first + fused::kPacked].float32_tensor();
  RequireShape(weights, {words}, "the packed weight");
  return Data<float>(space.Read(weights, PTERUN_FLOAT32));
}

Epilogue ReadEpilogue(Workspace& space, int64_t columns, size_t first) {
  const Call& call = space.call;
  return {.bias = static_cast<const float*>(space.ReadOptional(
              call[first + fused::kBias], PTERUN_FLOAT32, {columns}, "the bias")),
          .min = float(call[first + fused::kMin].number_or(-INFINITY)),
          .max = float(call[first + fused::kMax].number_or(INFINITY))};
}

const float* ReadFactors(Workspace& space, int64_t columns, size_t first) {
  const Argument factors = space.call[first + fused::kFactors];
  if (!factors.is_none() && space.call[first + fused::kTransposed].boolean()) {
    Unsupported("factors for a transposed convolution");
  }
  return static_cast<const float*>(
      space.ReadOptional(factors, PTERUN_FLOAT32, {columns}, "the factors"));
}

const Tensor& RequirePackable(const Tensor& tensor) {
  if (!fused::IsPackable(tensor.dtype)) Fail("is not defined for ", DTypeName(tensor.dtype));
  return tensor;
}

}  // namespace pterun
