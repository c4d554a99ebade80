// A run of element-wise arithmetic in float32, as steps that each change one accumulator. A pass
// writes them, and the kernels run them on a few vectors at a time, in registers.
#pragma once

#include <cstdint>

namespace pterun::chain {

// (inputs, steps) -> the accumulator after the last step. The inputs are a list of tensors that
// broadcast. They and the result are float32, int8 or uint8. The steps are a list of numbers, three
// for each.
inline constexpr char kElementwise[] = "pterun::elementwise";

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
  kLeak,  // Multiplies what is not positive.

  kSave,
  kAbs,
  kSqrt,
  kExp,
  kTanh,
  kErf,
  kSigmoid,
  kGelu,
  kGeluTanh,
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

}  // namespace pterun::chain
