#include "kernels/engines/epilogue.h"

#include "kernels/core/shapes.h"
#include "runtime/support/fused_operators.h"

namespace pterun {

void RequireFloatVector(const Call& call, size_t index, int64_t count, const char* what) {
  if (call[index].is_none()) return;
  RequireShape(call[index].float32_tensor(), {count}, what);
  call.RequireLayout(index);
}

const float* OptionalFloats(const Argument& argument) {
  return argument.is_none() ? nullptr : Data<float>(argument.tensor());
}

void RequirePacked(const Call& call, int64_t floats) {
  call[fused::kPacked].tensor();
  RequireFloatVector(call, fused::kPacked, floats, "the packed weight");
}

void InferEpilogue(const Call& call, int64_t columns, DimSpan order) {
  RequireFloatVector(call, fused::kBias, columns, "the bias");
  if (call[fused::kResidual].is_none()) return;
  RequireShape(call[fused::kResidual].float32_tensor(), Sizes(call.output()), "the added tensor");
  call.RequireLayout(fused::kResidual, order);
}

Epilogue ReadEpilogue(const Call& call) {
  const auto activation = fused::Activation(call[fused::kActivation].integer());
  return {.bias = OptionalFloats(call[fused::kBias]),
          .residual = OptionalFloats(call[fused::kResidual]),
          .min = float(call[fused::kMin].number_or(-INFINITY)),
          .max = float(call[fused::kMax].number_or(INFINITY)),
          .activation = activation == fused::Activation::kGelu       ? simd::Active().gelu
                        : activation == fused::Activation::kGeluTanh ? simd::Active().gelu_tanh
                                                                     : nullptr};
}

}  // namespace pterun
