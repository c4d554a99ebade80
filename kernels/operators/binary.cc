// Element-wise arithmetic on two operands. Each may be a number, so the Tensor and Scalar overloads
// of an operator share their code.

#include <cmath>
#include <functional>

#include "kernels/core/operator.h"
#include "kernels/engines/division.h"
#include "kernels/engines/elementwise.h"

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

using Add = Binary<kAllTypes, []<typename T>(T a, T b, const Parameters& alpha) {
  if constexpr (std::same_as<T, BoolByte>) return T(a || (b && alpha[0].integer));
  return T(a + kMultiply(alpha[0].as<T>(), b));
}>;
using Sub = Binary<kReals | kComplex, []<typename T>(T a, T b, const Parameters& alpha) {
  return a - kMultiply(alpha[0].as<T>(), b);
}>;

struct ReversedSub : Sub {
  explicit ReversedSub(Call call) : Sub(call) { std::swap(inputs[0], inputs[1]); }
};

constexpr auto kDivide = [](auto a, auto b) { return Quotient(a, b); };
constexpr auto kTruncatedQuotient = [](auto a, auto b) { return TruncatedQuotient(a, b); };
constexpr auto kFlooredQuotient = [](auto a, auto b) { return FlooredQuotient(a, b); };

struct DivideAndRound : Elementwise<2> {
  explicit DivideAndRound(Call call) : Elementwise{call, {call[0], call[1]}, {Rows(call[2])}} {}

  static RowFunctions Rows(const Argument& mode) {
    if (mode.is_none()) return MapRows<2, kInexact, kDivide>();
    if (mode.string() == "trunc") return MapRows<2, kReals, kTruncatedQuotient>();
    if (mode.string() == "floor") return MapRows<2, kReals, kFlooredQuotient>();
    Fail("the rounding mode is '", mode.string(), "', but must be 'trunc', 'floor' or None");
  }
};

using Mul = Binary<kAllTypes, kMultiply>;
using Div = Binary<kInexact, kDivide>;
using Fmod =
    Binary<kReals, [](auto a, auto b) { return TruncatedRemainder(a, b); }, Typing::kRounded>;
using Remainder =
    Binary<kReals, [](auto a, auto b) { return FlooredRemainder(a, b); }, Typing::kRounded>;
using Atan2 = Binary<kFloats, [](auto a, auto b) { return std::atan2(a, b); }>;

int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  int64_t result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

using Pow = Binary<kAllTypes, []<typename T>(T base, T exponent) {
  if constexpr (std::integral<T>) {
    return IntegerPower(Canonical(base), Canonical(exponent));
  } else if constexpr (ComplexNumber<T>) {
    return T(std::pow(Complex128(base), Complex128(exponent)));
  } else {
    return std::pow(base, exponent);
  }
}>;

// Norms and activations square and cube whole tensors, which std::pow does far more slowly.
// PyTorch takes the same short cuts, and its square root of -inf is NaN where pow gives inf.
struct PowByNumber : Pow {
  explicit PowByNumber(Call call) : Pow(call) {
    const double exponent = call[1].number();
    const DType working = WorkingType(call.output().dtype);
    if (working == PTERUN_INT64 && exponent < 0)
      Fail("cannot raise integers to the power ", exponent);
    if (working == PTERUN_INT64 || working == PTERUN_BOOL) return;
    if (exponent == 0) Use<[]<typename T>(T, T) { return T(1); }>();
    if (exponent == 1) Use<[](auto x, auto) { return x; }>();
    if (exponent == 2) Use<[](auto x, auto) { return kMultiply(x, x); }>();
    if (exponent == 3) Use<[](auto x, auto) { return kMultiply(kMultiply(x, x), x); }>();
    if (exponent == 0.5) Use<[](auto x, auto) { return std::sqrt(x); }>();
    if (exponent == -0.5) Use<[]<typename T>(T x, T) { return Quotient(T(1), std::sqrt(x)); }>();
  }

  template <auto kFunction>
  void Use() {
    kernel.rows = MapRows<2, kInexact, kFunction>();
  }
};

template <typename Operation>
using Bitwise = Binary<kIntegers | kBools, kOnCanonical<Operation>>;

// A count that is negative or too large shifts every bit out.
constexpr auto kShiftLeft = [](int64_t a, uint64_t b) { return b < 64 ? a << b : 0; };
constexpr auto kShiftRight = [](int64_t a, uint64_t b) { return a >> (b < 64 ? b : 63); };
using ShiftLeft = Binary<kIntegers, kShiftLeft>;
using ShiftRight = Binary<kIntegers, kShiftRight>;

constexpr pterun_operator kOperators[] = {
    Declare<Add>("aten::add.Scalar_out", 3),
    Declare<Add>("aten::add.out", 3),
    Declare<Atan2>("aten::atan2.out", 2),
    Declare<Bitwise<std::bit_and<>>>("aten::bitwise_and.Scalar_out", 2),
    Declare<Bitwise<std::bit_and<>>>("aten::bitwise_and.Tensor_out", 2),
    Declare<ShiftLeft>("aten::bitwise_left_shift.Tensor_Scalar_out", 2),
    Declare<ShiftLeft>("aten::bitwise_left_shift.Tensor_out", 2),
    Declare<Bitwise<std::bit_or<>>>("aten::bitwise_or.Scalar_out", 2),
    Declare<Bitwise<std::bit_or<>>>("aten::bitwise_or.Tensor_out", 2),
    Declare<ShiftRight>("aten::bitwise_right_shift.Tensor_Scalar_out", 2),
    Declare<ShiftRight>("aten::bitwise_right_shift.Tensor_out", 2),
    Declare<Bitwise<std::bit_xor<>>>("aten::bitwise_xor.Scalar_out", 2),
    Declare<Bitwise<std::bit_xor<>>>("aten::bitwise_xor.Tensor_out", 2),
    Declare<DivideAndRound>("aten::div.Scalar_mode_out", 3),
    Declare<Div>("aten::div.Scalar_out", 2),
    Declare<Div>("aten::div.out", 2),
    Declare<DivideAndRound>("aten::div.out_mode", 3),
    Declare<Binary<kReals, kFlooredQuotient>>("aten::floor_divide.out", 2),
    Declare<Fmod>("aten::fmod.Scalar_out", 2),
    Declare<Fmod>("aten::fmod.Tensor_out", 2),
    Declare<Mul>("aten::mul.Scalar_out", 2),
    Declare<Mul>("aten::mul.out", 2),
    Declare<Pow>("aten::pow.Scalar_out", 2),
    Declare<PowByNumber>("aten::pow.Tensor_Scalar_out", 2),
    Declare<Pow>("aten::pow.Tensor_Tensor_out", 2),
    Declare<Remainder>("aten::remainder.Scalar_out", 2),
    Declare<Remainder>("aten::remainder.Tensor_out", 2),
    Declare<ReversedSub>("aten::rsub.Scalar_out", 3),
    Declare<Sub>("aten::sub.Scalar_out", 3),
    Declare<Sub>("aten::sub.out", 3),
};

}  // namespace

OperatorFamily binary_operators() { return kOperators; }

}  // namespace pterun
