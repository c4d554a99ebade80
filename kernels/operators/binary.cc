// Element-wise functions of two operands, and selection between two. Each operand may be a number,
// so the Tensor and Scalar overloads of an operator share their code.

#include <cmath>
#include <functional>

#include "kernels/core/operator.h"
#include "kernels/engines/elementwise.h"

namespace pterun {
namespace {

using Typing = ElementwiseKernel::Typing;

template <WorkingTypes kTypes, auto kFunction, Typing kTyping = Typing::kAsOutput>
struct Binary : Elementwise<2> {
  explicit Binary(Call call)
      : Elementwise{call, {call[0], call[1]}, {MapRows<2, kTypes, kFunction>(), kTyping}} {
    if (call.input_count() > 2) kernel.parameters[0] = Parameter(call[2]);
  }
};

// Makes every true byte 1.
template <typename T>
constexpr T Canonical(T x) {
  return std::same_as<T, BoolByte> ? T(x != 0) : x;
}

using Add = Binary<kAllTypes, []<typename T>(T a, T b, const Parameters& alpha) {
  if constexpr (std::same_as<T, BoolByte>) return T(a || (b && alpha[0].integer));
  return T(a + alpha[0].as<T>() * b);
}>;
using Sub = Binary<kNumbers, []<typename T>(T a, T b, const Parameters& alpha) {
  return a - alpha[0].as<T>() * b;
}>;
using Mul = Binary<kAllTypes, []<typename T>(T a, T b) { return T(Canonical(a) * Canonical(b)); }>;
using Div = Binary<kFloats, [](auto a, auto b) { return a / b; }>;
using Atan2 = Binary<kFloats, [](auto a, auto b) { return std::atan2(a, b); }>;
using Maximum = Binary<kAllTypes, [](auto a, auto b) { return (a > b) || (a != a) ? a : b; }>;
using Minimum = Binary<kAllTypes, [](auto a, auto b) { return (a < b) || (a != a) ? a : b; }>;

int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  int64_t result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

using Pow = Binary<kNumbers, []<typename T>(T base, T exponent) {
  if constexpr (std::integral<T>) {
    return IntegerPower(base, exponent);
  } else {
    return std::pow(base, exponent);
  }
}>;

// Norms and activations square and cube whole tensors, which std::pow does far more slowly.
// PyTorch takes the same short cuts, and its square root of -inf is NaN where pow gives inf.
struct PowByNumber : Pow {
  explicit PowByNumber(Call call) : Pow(call) {
    const double exponent = call[1].number();
    if (!IsFloating(call.output().dtype)) return;
    if (exponent == 2) kernel.rows = MapRows<2, kFloats, [](auto x, auto) { return x * x; }>();
    if (exponent == 3) kernel.rows = MapRows<2, kFloats, [](auto x, auto) { return x * x * x; }>();
    if (exponent == 0.5)
      kernel.rows = MapRows<2, kFloats, [](auto x, auto) { return std::sqrt(x); }>();
    if (exponent == -0.5)
      kernel.rows = MapRows<2, kFloats, [](auto x, auto) { return 1 / std::sqrt(x); }>();
  }
};

template <typename Operation>
constexpr auto kOnCanonical =
    [](auto a, auto b) { return Operation()(Canonical(a), Canonical(b)); };

template <typename Operation>
using Comparison = Binary<kAllTypes, kOnCanonical<Operation>, Typing::kComparison>;
template <typename Operation>
using Bitwise = Binary<WorkingTypes(kIntegers | kBools), kOnCanonical<Operation>>;
template <typename Operation>
using Logical = Binary<kBools, kOnCanonical<Operation>, Typing::kLogical>;

template <typename T>
void SelectRow(void* result, const void* const* inputs, int64_t count, const Parameters&) {
  const auto* condition = static_cast<const BoolByte*>(inputs[0]);
  const T* if_true = static_cast<const T*>(inputs[1]);
  const T* if_false = static_cast<const T*>(inputs[2]);
  T* __restrict results = static_cast<T*>(result);
  for (int64_t i = 0; i < count; ++i) {
    const T a = if_true[i], b = if_false[i];  // Loaded first, so that the choice vectorizes.
    results[i] = condition[i] ? a : b;
  }
}

struct Where : Elementwise<3> {
  explicit Where(Call call)
      : Elementwise{call,
                    {call[0], call[1], call[2]},
                    {{SelectRow<float>, SelectRow<double>, SelectRow<int64_t>, SelectRow<BoolByte>},
                     Typing::kSelection}} {}
};

constexpr pterun_operator kOperators[] = {
    Declare<Add>("aten::add.Scalar_out", 3),
    Declare<Add>("aten::add.out", 3),
    Declare<Atan2>("aten::atan2.out", 2),
    Declare<Bitwise<std::bit_and<>>>("aten::bitwise_and.Scalar_out", 2),
    Declare<Bitwise<std::bit_and<>>>("aten::bitwise_and.Tensor_out", 2),
    Declare<Bitwise<std::bit_or<>>>("aten::bitwise_or.Scalar_out", 2),
    Declare<Bitwise<std::bit_or<>>>("aten::bitwise_or.Tensor_out", 2),
    Declare<Bitwise<std::bit_xor<>>>("aten::bitwise_xor.Scalar_out", 2),
    Declare<Bitwise<std::bit_xor<>>>("aten::bitwise_xor.Tensor_out", 2),
    Declare<Div>("aten::div.Scalar_out", 2),
    Declare<Div>("aten::div.out", 2),
    Declare<Comparison<std::equal_to<>>>("aten::eq.Scalar_out", 2),
    Declare<Comparison<std::equal_to<>>>("aten::eq.Tensor_out", 2),
    Declare<Comparison<std::greater_equal<>>>("aten::ge.Scalar_out", 2),
    Declare<Comparison<std::greater_equal<>>>("aten::ge.Tensor_out", 2),
    Declare<Comparison<std::greater<>>>("aten::gt.Scalar_out", 2),
    Declare<Comparison<std::greater<>>>("aten::gt.Tensor_out", 2),
    Declare<Comparison<std::less_equal<>>>("aten::le.Scalar_out", 2),
    Declare<Comparison<std::less_equal<>>>("aten::le.Tensor_out", 2),
    Declare<Logical<std::bit_and<>>>("aten::logical_and.out", 2),
    Declare<Logical<std::bit_or<>>>("aten::logical_or.out", 2),
    Declare<Logical<std::bit_xor<>>>("aten::logical_xor.out", 2),
    Declare<Comparison<std::less<>>>("aten::lt.Scalar_out", 2),
    Declare<Comparison<std::less<>>>("aten::lt.Tensor_out", 2),
    Declare<Maximum>("aten::maximum.out", 2),
    Declare<Minimum>("aten::minimum.out", 2),
    Declare<Mul>("aten::mul.Scalar_out", 2),
    Declare<Mul>("aten::mul.out", 2),
    Declare<Comparison<std::not_equal_to<>>>("aten::ne.Scalar_out", 2),
    Declare<Comparison<std::not_equal_to<>>>("aten::ne.Tensor_out", 2),
    Declare<Pow>("aten::pow.Scalar_out", 2),
    Declare<PowByNumber>("aten::pow.Tensor_Scalar_out", 2),
    Declare<Pow>("aten::pow.Tensor_Tensor_out", 2),
    Declare<Sub>("aten::sub.Scalar_out", 3),
    Declare<Sub>("aten::sub.out", 3),
    Declare<Where>("aten::where.self_out", 3),
};

}  // namespace

OperatorFamily binary_operators() { return kOperators; }

}  // namespace pterun
