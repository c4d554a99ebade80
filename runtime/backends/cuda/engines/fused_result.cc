#include "runtime/backends/cuda/engines/fused_result.h"

#include "runtime/backends/cuda/engines/fused_products.h"
#include "runtime/backends/cuda/engines/products.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

Activation ReadActivation(const Argument& argument) {
  const int64_t number = argument.is_none() ? 0 : argument.integer();
  if (number < 0 || number >= int64_t(Activation::kCount)) Fail("has no activation ", number);
  return Activation(number);
}

}  // namespace

bool IsSummedInFloat32(const Call& call) {
  return FitsSinglePrecision(call) && fused::IsSummable(call.output().dtype);
}

const float* ReadPerChannel(Work& work, const Argument& argument, int64_t channels,
                            const char* what) {
  if (argument.is_none()) return nullptr;
  RequireShape(argument.tensor(), {channels}, what);
  return Data<float>(work.Read(argument.tensor(), PTERUN_FLOAT32));
}

FusedResult::FusedResult(Work& work, size_t first, Dims sizes, const Dims& order, size_t output) {
  const Call& call = work.call;
  if (!FitsSinglePrecision(call) || !fused::IsSummable(call.output(output).dtype)) {
    Fail("is defined only for float32, float16 and bfloat16");
  }
  const int64_t channels = sizes[order.empty() ? sizes.size() - 1 : order[order.size() - 1]];
  const int64_t count = CheckedProduct(sizes);
  epilogue = {.factors = ReadPerChannel(work, call[first + fused::kFactors], channels, "a factor"),
              .bias = ReadPerChannel(work, call[first + fused::kBias], channels, "the bias"),
              .min = float(call[first + fused::kMin].number_or(-INFINITY)),
              .max = float(call[first + fused::kMax].number_or(INFINITY)),
              .activation = ReadActivation(call[first + fused::kActivation])};
  if (const Argument shape = call[first + fused::kShape]; !shape.is_none()) {
    if (!order.empty()) Unsupported("a view of a channels-last product");
    sizes = ResolveShape(shape.dims(), count);
  }

  const Tensor* residual = call[first + fused::kResidual].optional_tensor();
  const Dims output_sizes = residual ? BroadcastShapes(sizes, Sizes(*residual)) : sizes;
  const Dims output_order = output_sizes.size() == sizes.size() ? order : Dims();
  work.Describe(output_sizes, output_order, output);
  product_ = work.Write(PTERUN_FLOAT32, output);
  if (!residual) return;
  epilogue.residual =
      Data<float>(work.Read(Broadcast(*residual, output_sizes), PTERUN_FLOAT32, output_order));
  // Leading axes of size 1 move nothing in a row-major result.
  if (output_sizes == sizes || (order.empty() && count > 0 && Numel(product_) == count)) return;

  deferred_ = {product_, epilogue};
  deferred_->epilogue.factors = deferred_->epilogue.bias = nullptr;
  product_ = work.Temporary(PTERUN_FLOAT32, sizes, order);
  epilogue = {.factors = epilogue.factors, .bias = epilogue.bias};
}

void FusedResult::Finish(Work& work) const {
  if (!deferred_ || Numel(deferred_->output) == 0) return;
  const Tensor& output = deferred_->output;
  work.Copy(output, Broadcast(product_, Sizes(output)));
  const int64_t columns = Sizes(output).back();
  FinishInPlace(work, DenseResult(Data<float>(output), 1, Numel(output) / columns, columns, 0,
                                  deferred_->epilogue));
}

}  // namespace pterun::cuda
