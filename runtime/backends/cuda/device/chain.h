// Element-wise programs: short chains of steps that compute in float32 or in int64.
#pragma once

#include "runtime/backends/cuda/device/conversions.h"
#include "runtime/backends/cuda/device/strided.h"

namespace pterun::cuda {
namespace chain {

inline constexpr int kMaxInputs = 8;
inline constexpr int kMaxSteps = 24;
// Where a thread keeps values for later steps. Input i starts in slot i.
inline constexpr int kSlots = 10;

// Of the operands a, b and c. A test gives 1 or 0, and integers wrap.
enum class Op : uint8_t {
  // ---- For both types ----
  kCopy,
  kNegate,
  kAbs,
  kAdd,
  kSubtract,
  kMultiply,
  kMaximum,  // These two give NaN for NaN on either side, and b for a tie.
  kMinimum,
  kEqual,
  kNotEqual,
  kLess,
  kAtMost,
  kSelect,  // a ? b : c
  kJoin,    // a before the split, and b from there on.
  // ---- For floats ----
  kDivide,
  kSqrt,
  kExp,
  kTanh,
  kErf,
  kSigmoid,
  kGelu,
  kGeluTanh,
  kRound,
  kToFloat16,
  kToBFloat16,
  // ---- For floats, one at a time. Four copies of these would be much code, seldom run. ----
  kFloor,
  kCeil,
  kTrunc,
  kExpm1,
  kLog,
  kLog2,
  kLog10,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kAtan2,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  // ---- For both types, one at a time. An integer divisor of zero gives no useful result. ----
  kCast,  // What a would be after a store and a load in dtype b.
  kPower,
  kTruncatedQuotient,
  kFlooredQuotient,
  kTruncatedRemainder,
  kFlooredRemainder,
  // ---- For integers ----
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
};

constexpr bool SuitsQuads(Op op) { return op < Op::kFloor; }
constexpr bool SuitsFloats(Op op) { return op < Op::kAnd; }
constexpr bool SuitsIntegers(Op op) {
  return op < Op::kDivide || (op >= Op::kCast && op <= Op::kShiftRight);
}

// These stand in for a slot.
inline constexpr uint8_t kPrevious = kSlots;  // The last step's result, which stays in registers.
inline constexpr uint8_t kConstant = kSlots + 1;

struct Step {
  Op op;
  uint8_t result;  // A slot, or kPrevious if only the next step reads it.
  uint8_t operands[3];
  Bits constants[3];
};

// The last step's result is the output.
struct Program {
  int32_t count;
  Step steps[kMaxSteps];
};

// A chain may take in a concatenation of two parts. What feeds one is read only where that lies.
enum class Side : uint8_t { kBoth, kFirst, kSecond };

struct Input {
  const void* data;
  int64_t offset;  // Is added to those of the layout.
  pterun_dtype dtype;
  Side side;
  uint8_t bytes;
  bool repeats;  // Whether it has one element for a whole quad.
};

// The layout's operands: the output, the position along the joined axis, and then the inputs.
inline constexpr int kFirstInput = 2;
inline constexpr int kOperands = kFirstInput + kMaxInputs;
inline constexpr int kMaxQuadAxes = 4;

template <int kAxes>
struct Arguments {
  void* output;
  pterun_dtype dtype;
  int32_t input_count;
  int64_t split;
  Input inputs[kMaxInputs];
  Strided<kOperands, kAxes> layout;
  Program program;
};

}  // namespace chain

// Four neighbouring elements for each thread, in float32. The layout's innermost axis counts such
// quads. Each is aligned to its size, which is at most 16 bytes, unless it repeats one element.
PTERUN_DECLARE_KERNEL(ChainQuads, chain::Arguments<chain::kMaxQuadAxes>, 128);
// One element for each thread.
PTERUN_DECLARE_KERNEL(ChainFloats, chain::Arguments<PTERUN_MAX_RANK>, 256, 2);
PTERUN_DECLARE_KERNEL(ChainIntegers, chain::Arguments<PTERUN_MAX_RANK>, 256, 2);

}  // namespace pterun::cuda
