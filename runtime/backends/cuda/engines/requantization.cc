#include "runtime/backends/cuda/engines/requantization.h"

#include "runtime/backends/cuda/engines/formula.h"
#include "runtime/backends/cuda/engines/fused_result.h"

namespace pterun::cuda {
namespace {

using chain::Op;

enum Position { kInput, kWeight, kScales, kBias, kMin, kMax, kFactor, kZeroPoint };
constexpr Formula::Operand kElement{Formula::Operand::Kind::kInput, 0};

}  // namespace

Tensor ReadRealInput(Work& work, DimSpan order) {
  const Call& call = work.call;
  const FormulaInput input{call[kInput].tensor()};
  const Tensor real = work.Temporary(PTERUN_FLOAT32, Sizes(input.tensor), order);
  Formula formula;
  const auto centred =
      formula.Add(Op::kSubtract, kElement, formula.Constant(call[kZeroPoint].number()));
  formula.Add(Op::kMultiply, centred, formula.Constant(call[kFactor].number()));
  RunFormula(work, formula, real, {&input, 1});
  return real;
}

Epilogue ReadInt8Epilogue(Work& work, int64_t channels) {
  const auto bound = [&](size_t position, double if_none) {
    return std::clamp<float>(float(work.call[position].number_or(if_none)), INT8_MIN, INT8_MAX);
  };
  return {.bias = ReadPerChannel(work, work.call[kBias], channels, "the bias"),
          .min = bound(kMin, INT8_MIN),
          .max = bound(kMax, INT8_MAX)};
}

void WriteRounded(Work& work, const Tensor& sums) {
  const FormulaInput input{sums};
  Formula formula;
  formula.Add(Op::kRound, kElement);
  RunFormula(work, formula, work.call.output(), {&input, 1});
}

}  // namespace pterun::cuda
