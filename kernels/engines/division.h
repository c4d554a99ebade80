// Division and remainders of one pair of numbers. An integer divisor of zero is an error.
#pragma once

#include <cmath>

#include "kernels/core/convert.h"

namespace pterun {

// For floats and complex numbers. The latter take Smith's method, as in PyTorch, where std::complex
// would recover infinities and zeros from its NaNs.
template <typename T>
T Quotient(T a, T b) {
  if constexpr (ComplexNumber<T>) {
    if (b == T(0)) return {a.real() / 0.0f, a.imag() / 0.0f};
    if (!(std::abs(b.real()) >= std::abs(b.imag()))) {
      a = {a.imag(), -a.real()};
      b = {b.imag(), -b.real()};
    }
    const auto ratio = b.imag() / b.real(), scale = 1 / (b.real() + b.imag() * ratio);
    return {(a.real() + a.imag() * ratio) * scale, (a.imag() - a.real() * ratio) * scale};
  } else {
    return a / b;
  }
}

// Rounds toward zero.
template <typename T>
T TruncatedQuotient(T a, T b) {
  if constexpr (std::integral<T>) {
    if (b == 0) Fail("cannot divide ", a, " by zero");
    return b == -1 ? -a : a / b;  // The one division that can overflow, and trap.
  } else {
    return std::trunc(a / b);
  }
}

// Has the sign of `a`, as in C.
template <typename T>
T TruncatedRemainder(T a, T b) {
  if constexpr (std::integral<T>) {
    return a - TruncatedQuotient(a, b) * b;
  } else {
    return std::fmod(a, b);
  }
}

// These two take `rest`, the truncated remainder.

// Has the sign of `b`, as in Python.
template <typename T>
T FlooredRemainder(T, T b, T rest) {
  return (rest != 0) & ((rest < 0) != (b < 0)) ? rest + b : rest;
}

// Python's a // b. It agrees with the remainder, which floor(a / b) does not: 1 // 0.1 is 9.
template <std::floating_point T>
T FlooredQuotient(T a, T b, T rest) {
  const T nearly_whole = (a - rest) / b - T((rest != 0) & ((rest < 0) != (b < 0)) ? 1 : 0);
  const T below = std::floor(nearly_whole), ratio = a / b;
  const T whole = nearly_whole - below > T(0.5) ? below + 1 : below;
  return b == 0 ? ratio : nearly_whole == 0 ? std::copysign(T(0), ratio) : whole;
}

// Of integers, from their truncated quotient.
inline int64_t FloorFromTruncated(int64_t a, int64_t b, int64_t quotient) {
  return quotient - ((quotient * b != a) & ((a < 0) != (b < 0)));
}

template <typename T>
T FlooredRemainder(T a, T b) {
  return FlooredRemainder(a, b, TruncatedRemainder(a, b));
}

template <typename T>
T FlooredQuotient(T a, T b) {
  if constexpr (std::integral<T>) {
    return FloorFromTruncated(a, b, TruncatedQuotient(a, b));
  } else {
    return FlooredQuotient(a, b, TruncatedRemainder(a, b));
  }
}

}  // namespace pterun
