// What each step of a chain computes.
#pragma once

#include <type_traits>

#include "runtime/backends/cuda/device/chain.h"

namespace pterun::cuda::chain {

template <typename T, int kLanes>
struct alignas(sizeof(T) * kLanes) Lanes {
  T of[kLanes];
};

__device__ __forceinline__ float Abs(float a) { return fabsf(a); }
__device__ __forceinline__ int64_t Abs(int64_t a) { return a < 0 ? int64_t(0 - Bits(a)) : a; }

// Whether C's remainder differs from Python's, which has the sign of b.
template <typename T>
__device__ __forceinline__ bool SignsDiffer(T remainder, T b) {
  return remainder != 0 && (remainder < 0) != (b < 0);
}

// The quotient that agrees with Python's remainder, which floor(a / b) may not: 1 // 0.1 is 9.
__device__ __forceinline__ float FlooredQuotient(float a, float b, float remainder) {
  if (b == 0) return a / b;
  const float nearly_whole = (a - remainder) / b - (SignsDiffer(remainder, b) ? 1.0f : 0.0f);
  if (nearly_whole == 0) return copysignf(0.0f, a / b);
  const float below = floorf(nearly_whole);
  return nearly_whole - below > 0.5f ? below + 1 : below;
}

__device__ __forceinline__ float ApplyToOne(Op op, float a, float b) {
  switch (op) {
    case Op::kFloor: return floorf(a);
    case Op::kCeil: return ceilf(a);
    case Op::kTrunc: return truncf(a);
    case Op::kExpm1: return expm1f(a);
    case Op::kLog: return logf(a);
    case Op::kLog2: return log2f(a);
    case Op::kLog10: return log10f(a);
    case Op::kLog1p: return log1pf(a);
    case Op::kSin: return sinf(a);
    case Op::kCos: return cosf(a);
    case Op::kTan: return tanf(a);
    case Op::kAsin: return asinf(a);
    case Op::kAcos: return acosf(a);
    case Op::kAtan: return atanf(a);
    case Op::kAtan2: return atan2f(a, b);
    case Op::kSinh: return sinhf(a);
    case Op::kCosh: return coshf(a);
    case Op::kAsinh: return asinhf(a);
    case Op::kAcosh: return acoshf(a);
    case Op::kAtanh: return atanhf(a);
    case Op::kPower: return powf(a, b);
    case Op::kTruncatedQuotient: return truncf(a / b);
    case Op::kCast: {
      const auto dtype = pterun_dtype(Truncate(b));
      return DecodeFloat(Trimmed(EncodeFloat(a, dtype), dtype), dtype);
    }
    default: break;
  }
  const float remainder = fmodf(a, b);
  if (op == Op::kFlooredQuotient) return FlooredQuotient(a, b, remainder);
  return op == Op::kFlooredRemainder && SignsDiffer(remainder, b) ? remainder + b : remainder;
}

__device__ __forceinline__ int64_t Power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  Bits result = 1;
  for (Bits square = Bits(base); exponent > 0; exponent >>= 1, square *= square) {
    if (exponent & 1) result *= square;
  }
  return int64_t(result);
}

__device__ __forceinline__ int64_t ApplyToOne(Op op, int64_t a, int64_t b) {
  switch (op) {
    case Op::kCast: return DecodeWhole(Trimmed(Bits(a), pterun_dtype(b)), pterun_dtype(b));
    case Op::kPower: return Power(a, b);
    case Op::kAnd: return a & b;
    case Op::kOr: return a | b;
    case Op::kXor: return a ^ b;
    case Op::kShiftLeft: return Bits(b) < 64 ? int64_t(Bits(a) << b) : 0;
    case Op::kShiftRight: return a >> (Bits(b) < 64 ? b : 63);
    default: break;
  }
  const int64_t quotient = b == 0 || b == -1 ? int64_t(0 - Bits(a)) : a / b;
  const int64_t remainder = int64_t(Bits(a) - Bits(quotient) * Bits(b));
  if (op == Op::kTruncatedQuotient) return quotient;
  if (op == Op::kTruncatedRemainder) return remainder;
  const bool was_rounded_up = b != 0 && SignsDiffer(remainder, b);
  if (op == Op::kFlooredQuotient) return quotient - was_rounded_up;
  return was_rounded_up ? remainder + b : remainder;
}

// The lanes share the choice of the operation.
template <typename T, int kLanes>
__device__ __forceinline__ Lanes<T, kLanes> Apply(Op op, const Lanes<T, kLanes>& first,
                                                  const Lanes<T, kLanes>& second,
                                                  const Lanes<T, kLanes>& third, Side side) {
  using Wrapping = std::conditional_t<std::is_integral<T>::value, Bits, T>;
  Lanes<T, kLanes> result = first;
#define PTERUN_CASE(name, expression)                                              \
  case Op::name:                                                                   \
    _Pragma("unroll") for (int i = 0; i < kLanes; ++i) {                           \
      [[maybe_unused]] const T a = first.of[i], b = second.of[i], c = third.of[i]; \
      result.of[i] = T(expression);                                                \
    }                                                                              \
    return result;

  switch (op) {
    PTERUN_CASE(kCopy, a)
    PTERUN_CASE(kNegate, Wrapping(a) * Wrapping(T(-1)))
    PTERUN_CASE(kAbs, Abs(a))
    PTERUN_CASE(kAdd, Wrapping(a) + Wrapping(b))
    PTERUN_CASE(kSubtract, Wrapping(a) - Wrapping(b))
    PTERUN_CASE(kMultiply, Wrapping(a) * Wrapping(b))
    PTERUN_CASE(kMaximum, a > b || a != a ? a : b)
    PTERUN_CASE(kMinimum, a < b || a != a ? a : b)
    PTERUN_CASE(kEqual, a == b)
    PTERUN_CASE(kNotEqual, a != b)
    PTERUN_CASE(kLess, a < b)
    PTERUN_CASE(kAtMost, a <= b)
    PTERUN_CASE(kSelect, a != 0 ? b : c)
    PTERUN_CASE(kJoin, side == Side::kFirst ? a : b)
    default: break;
  }
  if constexpr (!std::is_integral<T>::value) {
    switch (op) {
      PTERUN_CASE(kDivide, a / b)
      PTERUN_CASE(kSqrt, sqrtf(a))
      PTERUN_CASE(kExp, expf(a))
      PTERUN_CASE(kTanh, tanhf(a))
      PTERUN_CASE(kErf, erff(a))
      PTERUN_CASE(kSigmoid, 1 / (1 + expf(-a)))
      PTERUN_CASE(kGelu, 0.5f * a * (1 + erff(a * 0.70710678f)))
      PTERUN_CASE(kGeluTanh, 0.5f * a * (1 + tanhf(0.79788456f * (a + 0.044715f * a * a * a))))
      PTERUN_CASE(kRound, rintf(a))
      PTERUN_CASE(kToFloat16, WidenFloat16(RoundToFloat16(a)))
      PTERUN_CASE(kToBFloat16, WidenBFloat16(RoundToBFloat16(a)))
      default: break;
    }
  }
#undef PTERUN_CASE
  if constexpr (kLanes == 1) result.of[0] = ApplyToOne(op, first.of[0], second.of[0]);
  return result;
}

}  // namespace pterun::cuda::chain
