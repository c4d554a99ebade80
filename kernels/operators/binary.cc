// Element-wise arithmetic on two operands. Each may be a number, so the Tensor and Scalar overloads
// of an operator share their code.

#include <cmath>
#include <functional>

#include "kernels/core/operator.h"
#include "kernels/engines/division.h"
#include "kernels/engines/elementwise.h"
#include "kernels/simd/functions.h"

namespace pterun {
namespace {

using Typing = ElementwiseKernel::Typing;

// std::complex tries to recover infinities, which PyTorch does not, and which stops vectorization.
constexpr auto kMultiply = []<typename T>(T a, T b) {
  if constexpr (ComplexNumber<T>) {
    return T(a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real());
  } else {
    return T(Canonical(a) * Canonical(b));
  }
};

constexpr auto Add =
    Binary<kAllTypes | kNarrowIntegers, []<typename T>(T a, T b, const Parameters& alpha) {
      if constexpr (std::same_as<T, BoolByte>) return T(a || (b && alpha[0].integer));
      return T(a + kMultiply(alpha[0].as<T>(), b));
    }>;
constexpr auto kSubtract = []<typename T>(T a, T b, const Parameters& alpha) {
  return a - kMultiply(alpha[0].as<T>(), b);
};
constexpr auto Sub = Binary<kReals | kComplex | kNarrowIntegers, kSubtract>;

void ReversedSub(Workspace& space) {
  const Call& call = space.call;
  Elementwise(
      space, std::array{call[1], call[0]},
      {.rows = MapRows<2, kReals | kComplex, kSubtract>(), .parameters = {Parameter(call[2])}});
}

template <simd::Functions::MapOfTwo simd::Functions::* kKernel>
void KernelRow(void* result, const void* const* inputs, int64_t count, const Parameters&) {
  (simd::ActiveFunctions().*kKernel)(static_cast<float*>(result),
                                     static_cast<const float*>(inputs[0]),
                                     static_cast<const float*>(inputs[1]), count);
}

// Whether float64 gives each truncated quotient exactly.
bool AreModest(const int64_t* dividends, const int64_t* divisors, int64_t count) {
  constexpr uint64_t kLimit = uint64_t{1} << 52;
  uint64_t excess = 0;
  for (int64_t i = 0; i < count; ++i) {
    excess |= ((dividends[i] + kLimit) | (divisors[i] + kLimit)) >> 53 | (divisors[i] == 0);
  }
  return excess == 0;
}

void TruncatedQuotients(void* result, const void* const* inputs, int64_t count,
                        const Parameters& p) {
  const int64_t *a = static_cast<const int64_t*>(inputs[0]),
                *b = static_cast<const int64_t*>(inputs[1]);
  if (OnWidestVectors<AreModest>(a, b, count)) {
    constexpr auto kByFloats = [](int64_t a, int64_t b) { return int64_t(double(a) / double(b)); };
    return MapRow<kByFloats, int64_t, 0, 1>(result, inputs, count, p);
  }
  std::transform(a, a + count, b, static_cast<int64_t*>(result), TruncatedQuotient<int64_t>);
}

// Gives kFinish(a, b, what kFirst gives for them).
template <typename T, RowFunction kFirst, auto kFinish>
void InTwoSteps(void* result, const void* const* inputs, int64_t count, const Parameters& p) {
  T first[kLongestRow];
  kFirst(first, inputs, count, p);
  const void* const all[] = {inputs[0], inputs[1], first};
  MapRow<kFinish, T, 0, 1, 2>(result, all, count, p);
}

constexpr RowFunction kFloatFmod = KernelRow<&simd::Functions::fmod>;
constexpr RowFunction kDoubleFmod = MapRow<TruncatedRemainder<double>, double, 0, 1>;

// The first is of a, b and their truncated remainder; the second of their truncated quotient.
template <auto kOfFloats, auto kOfIntegers>
constexpr RowFunctions kAfterTruncating{InTwoSteps<float, kFloatFmod, kOfFloats>,
                                        InTwoSteps<double, kDoubleFmod, kOfFloats>,
                                        InTwoSteps<int64_t, TruncatedQuotients, kOfIntegers>};

constexpr auto kDivide = [](auto a, auto b) { return Quotient(a, b); };
constexpr auto kRest = [](int64_t a, int64_t b, int64_t quotient) { return a - quotient * b; };

constexpr RowFunctions kTruncatedQuotient{MapRow<TruncatedQuotient<float>, float, 0, 1>,
                                          MapRow<TruncatedQuotient<double>, double, 0, 1>,
                                          TruncatedQuotients};
constexpr RowFunctions kFlooredQuotient =
    kAfterTruncating<[](auto a, auto b, auto rest) { return FlooredQuotient(a, b, rest); },
                     FloorFromTruncated>;
constexpr RowFunctions kFmod{kFloatFmod, kDoubleFmod,
                             InTwoSteps<int64_t, TruncatedQuotients, kRest>};
constexpr RowFunctions kRemainder =
    kAfterTruncating<[](auto a, auto b, auto rest) { return FlooredRemainder(a, b, rest); },
                     [](int64_t a, int64_t b, int64_t quotient) {
                       return FlooredRemainder(a, b, kRest(a, b, quotient));
                     }>;

RowFunctions DivisionRows(const Argument& mode) {
  if (mode.is_none()) return MapRows<2, kInexact, kDivide>();
  if (mode.string() == "trunc") return kTruncatedQuotient;
  if (mode.string() == "floor") return kFlooredQuotient;
  Fail("the rounding mode is '", mode.string(), "', but must be 'trunc', 'floor' or None");
}

void DivideAndRound(Workspace& space) {
  const Call& call = space.call;
  Elementwise(space, std::array{call[0], call[1]}, {DivisionRows(call[2])});
}

template <const RowFunctions& kRows, Typing kTyping = Typing::kAsOutput>
void ByRows(Workspace& space) {
  Elementwise(space, std::array{space.call[0], space.call[1]}, {kRows, kTyping});
}

constexpr RowFunctions kAtan2{
    KernelRow<&simd::Functions::atan2>,
    MapRow<[](double a, double b) { return std::atan2(a, b); }, double, 0, 1>};

// In float64 no square of a float32 overflows. An infinity wins even over NaN.
constexpr auto kHypotOfFloats = [](float a, float b) {
  const float length = float(std::sqrt(double(a) * a + double(b) * b));
  return (std::abs(a) == INFINITY) | (std::abs(b) == INFINITY) ? INFINITY : length;
};
constexpr RowFunctions kHypot{
    MapRow<kHypotOfFloats, float, 0, 1>,
    MapRow<[](double a, double b) { return std::hypot(a, b); }, double, 0, 1>};

constexpr auto Mul = Binary<kAllTypes | kNarrowIntegers, kMultiply>;
constexpr auto Div = Binary<kInexact, kDivide>;
constexpr auto Fmod = ByRows<kFmod, Typing::kRounded>;
constexpr auto Remainder = ByRows<kRemainder, Typing::kRounded>;
constexpr auto CopySign = Binary<kFloats, [](auto a, auto b) { return std::copysign(a, b); }>;

// Their real operands arrive as complex numbers.
constexpr auto FromParts =
    Binary<kComplex, []<typename T>(T a, T b) { return T(a.real(), b.real()); }>;
constexpr auto FromPolar = Binary<kComplex, []<typename T>(T size, T angle) {
  return T(size.real() * std::cos(angle.real()), size.real() * std::sin(angle.real()));
}>;

int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  int64_t result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

constexpr auto kPower = []<typename T>(T base, T exponent) {
  if constexpr (std::integral<T>) {
    return IntegerPower(Canonical(base), Canonical(exponent));
  } else if constexpr (ComplexNumber<T>) {
    return T(std::pow(Complex128(base), Complex128(exponent)));
  } else {
    return std::pow(base, exponent);
  }
};

void Pow(Workspace& space) {
  RowFunctions rows = MapRows<2, kAllTypes, kPower>();
  rows.float32 = KernelRow<&simd::Functions::power>;
  Elementwise(space, std::array{space.call[0], space.call[1]}, {rows});
}

// Norms and activations square and cube whole tensors, which std::pow does far more slowly.
// PyTorch takes the same short cuts, and its square root of -inf is NaN where pow gives inf.
void PowByNumber(Workspace& space) {
  const double exponent = space.call[1].number();
  const DType working = WorkingType(space.call.output().dtype);
  if (working == PTERUN_INT64 && exponent < 0)
    Fail("cannot raise integers to the power ", exponent);
  if (working == PTERUN_INT64 || working == PTERUN_BOOL) return Pow(space);
  if (exponent == 0) return Binary<kInexact, []<typename T>(T, T) { return T(1); }>(space);
  if (exponent == 1) return Binary<kInexact, [](auto x, auto) { return x; }>(space);
  if (exponent == 2) return Binary<kInexact, [](auto x, auto) { return kMultiply(x, x); }>(space);
  if (exponent == 3) {
    return Binary<kInexact, [](auto x, auto) { return kMultiply(kMultiply(x, x), x); }>(space);
  }
  if (exponent == 0.5) return Binary<kInexact, [](auto x, auto) { return std::sqrt(x); }>(space);
  if (exponent == -0.5) {
    return Binary<kInexact, []<typename T>(T x, T) { return Quotient(T(1), std::sqrt(x)); }>(space);
  }
  if (exponent == -1) {
    return Binary<kInexact, []<typename T>(T x, T) { return Quotient(T(1), x); }>(space);
  }
  Pow(space);
}

template <typename Operation>
constexpr auto Bitwise = Binary<kIntegers | kBools | kNarrowIntegers, kOnCanonical<Operation>>;

// A count that is negative or too large shifts every bit out.
constexpr auto kShiftLeft = [](int64_t a, uint64_t b) { return b < 64 ? a << b : 0; };
constexpr auto kShiftRight = [](int64_t a, uint64_t b) { return a >> (b < 64 ? b : 63); };
constexpr auto ShiftLeft = Binary<kIntegers, kShiftLeft>;
constexpr auto ShiftRight = Binary<kIntegers, kShiftRight>;

constexpr Definition kOperators[] = {
    Declare<ShiftLeft>("aten::__lshift__.Scalar_out"),
    Declare<ShiftLeft>("aten::__lshift__.Tensor_out"),
    Declare<ShiftRight>("aten::__rshift__.Scalar_out"),
    Declare<ShiftRight>("aten::__rshift__.Tensor_out"),
    Declare<Add>("aten::add.Scalar_out"),
    DeclareOverwriting<Add>("aten::add.out"),
    Declare<ByRows<kAtan2>>("aten::atan2.out"),
    Declare<Bitwise<std::bit_and<>>>("aten::bitwise_and.Scalar_out"),
    Declare<Bitwise<std::bit_and<>>>("aten::bitwise_and.Tensor_out"),
    Declare<ShiftLeft>("aten::bitwise_left_shift.Tensor_Scalar_out"),
    Declare<ShiftLeft>("aten::bitwise_left_shift.Tensor_out"),
    Declare<Bitwise<std::bit_or<>>>("aten::bitwise_or.Scalar_out"),
    Declare<Bitwise<std::bit_or<>>>("aten::bitwise_or.Tensor_out"),
    Declare<ShiftRight>("aten::bitwise_right_shift.Tensor_Scalar_out"),
    Declare<ShiftRight>("aten::bitwise_right_shift.Tensor_out"),
    Declare<Bitwise<std::bit_xor<>>>("aten::bitwise_xor.Scalar_out"),
    Declare<Bitwise<std::bit_xor<>>>("aten::bitwise_xor.Tensor_out"),
    Declare<FromParts>("aten::complex.out"),
    Declare<CopySign>("aten::copysign.Scalar_out"),
    Declare<CopySign>("aten::copysign.out"),
    Declare<DivideAndRound>("aten::div.Scalar_mode_out"),
    Declare<Div>("aten::div.Scalar_out"),
    DeclareOverwriting<Div>("aten::div.out"),
    Declare<DivideAndRound>("aten::div.out_mode"),
    Declare<ByRows<kFlooredQuotient>>("aten::floor_divide.out"),
    Declare<Fmod>("aten::fmod.Scalar_out"),
    Declare<Fmod>("aten::fmod.Tensor_out"),
    Declare<ByRows<kHypot>>("aten::hypot.out"),
    Declare<Mul>("aten::mul.Scalar_out"),
    DeclareOverwriting<Mul>("aten::mul.out"),
    Declare<FromPolar>("aten::polar.out"),
    Declare<Pow>("aten::pow.Scalar_out"),
    Declare<PowByNumber>("aten::pow.Tensor_Scalar_out"),
    Declare<Pow>("aten::pow.Tensor_Tensor_out"),
    Declare<Remainder>("aten::remainder.Scalar_out"),
    Declare<Remainder>("aten::remainder.Tensor_out"),
    Declare<ReversedSub>("aten::rsub.Scalar_out"),
    Declare<Sub>("aten::sub.Scalar_out"),
    DeclareOverwriting<Sub>("aten::sub.out"),
};

}  // namespace

OperatorFamily binary_operators() { return kOperators; }

}  // namespace pterun
