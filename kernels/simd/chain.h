// A run of element-wise arithmetic in float32, as steps that each change one accumulator. A pass
// writes them, and the kernels run them on a few vectors at a time, in registers.
#pragma once

#include <array>
#include <cstdint>

namespace pterun::chain {

inline constexpr int kMaxInputs = 8;
// The first hold the inputs, and the others what kSave puts there.
inline constexpr int kSlots = 20;
inline constexpr int kMaxSteps = 96;

enum class Op : int32_t {
  // These have an operand.
  kLoad,
  kAdd,
  kSubtract,
  kSubtractFrom,
  kMultiply,
  kDivide,
  kDivideInto,
  kAtLeast,  // NaN in the accumulator stays.
  kAtMost,
  kLeak,     // Multiplies what is not positive.
  kMaximum,  // NaN on either side gives NaN.
  kMinimum,
  kIsGreater,  // These give 1 or 0.
  kIsAtLeast,
  kIsLess,
  kIsAtMost,
  kIsEqual,
  kIsUnequal,
  kElse,  // Takes the operand where the last kTest found a zero.

  kSave,
  kTest,
  kAbs,
  kSign,
  kFloor,
  kCeil,
  kTruncate,
  kRound,  // Ties go to even.
  kSqrt,
  kExp,
  kTanh,
  kErf,
  kSigmoid,
  kSilu,
  kGelu,
  kGeluTanh,
  kLog,
  kLog1p,
  kSoftplus,
  kSin,
  kCos,
  kRoundToQuantize,  // Ties go to even, and NaN to -inf.
  kCount,
};

inline constexpr int32_t kNoSlot = -1;

// The accumulator starts as input 0.
struct Step {
  Op op;
  int32_t slot = kNoSlot;
  float constant = 0;  // The operand, if there is no slot.
};

// Those of pterun::requantizing_add, whose bounds are brought within int8.
constexpr std::array<Step, 6> RequantizingAdd(double ratio, double factor, double shift, double min,
                                              double max) {
  const auto bound = [](double x) {
    return x > INT8_MIN ? float(x < INT8_MAX ? x : INT8_MAX) : INT8_MIN;
  };
  return {{{Op::kMultiply, kNoSlot, float(ratio)},
           {Op::kAdd, 1},
           {Op::kMultiply, kNoSlot, float(factor)},
           {Op::kAdd, kNoSlot, float(shift)},
           {Op::kAtLeast, kNoSlot, bound(min)},
           {Op::kAtMost, kNoSlot, bound(max)}}};
}

}  // namespace pterun::chain
