// Element-wise functions of one tensor.

#include <cmath>
#include <numbers>

#include "kernels/core/operator.h"
#include "kernels/engines/elementwise.h"
#include "kernels/simd/kernels.h"

namespace pterun {
namespace {

using Typing = ElementwiseKernel::Typing;

template <WorkingTypes kTypes, auto kFunction, Typing kTyping = Typing::kAsOutput>
struct Unary : Elementwise<1> {
  explicit Unary(Call call)
      : Elementwise{call, {call[0]}, {MapRows<1, kTypes, kFunction>(), kTyping}} {
    // The arguments after the tensor are the function's parameters.
    for (size_t i = 1; i < call.input_count(); ++i) kernel.parameters[i - 1] = Parameter(call[i]);
  }
};

// float32 takes the SIMD kernel; float64 the C library's function.
template <simd::Kernels::Map simd::Kernels::* kKernel, auto kFunction>
constexpr RowFunctions VectorRows() {
  const auto row = [](void* result, const void* const* inputs, int64_t count, const Parameters&) {
    (simd::Active().*kKernel)(static_cast<float*>(result), static_cast<const float*>(inputs[0]),
                              count);
  };
  return {.float32 = row, .float64 = MapRow<kFunction, double, 0>};
}

template <simd::Kernels::Map simd::Kernels::* kKernel, auto kFunction>
struct Vectorized : Elementwise<1> {
  explicit Vectorized(Call call)
      : Elementwise{call, {call[0]}, {VectorRows<kKernel, kFunction>()}} {}
};

constexpr auto kGelu = [](double x) { return 0.5 * x * (1 + std::erf(x / std::numbers::sqrt2)); };
constexpr auto kGeluTanh = [](double x) {
  return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
};

struct Gelu : Elementwise<1> {
  explicit Gelu(Call call) : Elementwise{call, {call[0]}, {Rows(call[1].string())}} {}

  static RowFunctions Rows(std::string_view approximation) {
    if (approximation == "none") return VectorRows<&simd::Kernels::gelu, kGelu>();
    if (approximation == "tanh") return VectorRows<&simd::Kernels::gelu_tanh, kGeluTanh>();
    Fail("the approximation is '", approximation, "', but must be 'none' or 'tanh'");
  }
};

// NaN in the input or in a bound gives NaN.
constexpr auto kClamp = []<typename T>(T x, const Parameters& bounds) {
  const T min = bounds[0].as<T>(), max = bounds[1].as<T>();
  x = x < min || min != min ? min : x;
  return x > max || max != max ? max : x;
};

struct Clamp : Elementwise<1> {
  explicit Clamp(Call call) : Elementwise{call, {call[0]}, {MapRows<1, kNumbers, kClamp>()}} {
    kernel.parameters[0] = call[1].is_none() ? Parameter(-INFINITY, INT64_MIN) : Parameter(call[1]);
    kernel.parameters[1] = call[2].is_none() ? Parameter(INFINITY, INT64_MAX) : Parameter(call[2]);
  }
};

constexpr auto kLeakyRelu = []<typename T>(T x, const Parameters& slope) {
  return x > 0 ? x : x * slope[0].as<T>();
};

constexpr auto kElu = []<typename T>(T x, const Parameters& p) {
  const T alpha = p[0].as<T>(), scale = p[1].as<T>(), input_scale = p[2].as<T>();
  return x > 0 ? x * scale : std::expm1(x * input_scale) * alpha * scale;
};

constexpr auto kBitwiseNot = []<typename T>(T x) { return T(std::same_as<T, BoolByte> ? !x : ~x); };

// Rounding leaves integers as they are.
template <auto kRound>
using Rounding = Unary<kNumbers, []<typename T>(T x) {
  if constexpr (std::floating_point<T>) return kRound(x);
  return x;
}>;

#define PTERUN_FROM_CMATH(function) [](auto x) { return std::function(x); }
#define PTERUN_DECLARE_CMATH(function) \
  Declare<Unary<kFloats, PTERUN_FROM_CMATH(function)>>("aten::" #function ".out", 1)

using Exp = Vectorized<&simd::Kernels::exp, PTERUN_FROM_CMATH(exp)>;
using Tanh = Vectorized<&simd::Kernels::tanh, PTERUN_FROM_CMATH(tanh)>;
using Erf = Vectorized<&simd::Kernels::erf, PTERUN_FROM_CMATH(erf)>;
using Sigmoid =
    Vectorized<&simd::Kernels::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }>;
using Abs = Unary<kNumbers, [](auto x) { return x <= 0 ? 0 - x : x; }>;
using Neg = Unary<kNumbers, [](auto x) { return -x; }>;
using Sign = Unary<kAllTypes, []<typename T>(T x) { return T((T(0) < x) - (x < T(0))); }>;
using Relu = Unary<kNumbers, []<typename T>(T x) { return x < 0 ? T(0) : x; }>;
using Reciprocal = Unary<kFloats, [](auto x) { return 1 / x; }>;
using Rsqrt = Unary<kFloats, [](auto x) { return 1 / std::sqrt(x); }>;
using IsNan = Unary<kAllTypes, [](auto x) { return std::isnan(x); }, Typing::kComparison>;
using IsInf = Unary<kAllTypes, [](auto x) { return std::isinf(x); }, Typing::kComparison>;
using LogicalNot = Unary<kBools, [](BoolByte x) { return !x; }, Typing::kLogical>;

constexpr pterun_operator kOperators[] = {
    PTERUN_DECLARE_CMATH(acos),
    PTERUN_DECLARE_CMATH(acosh),
    PTERUN_DECLARE_CMATH(asin),
    PTERUN_DECLARE_CMATH(asinh),
    PTERUN_DECLARE_CMATH(atan),
    PTERUN_DECLARE_CMATH(atanh),
    PTERUN_DECLARE_CMATH(cos),
    PTERUN_DECLARE_CMATH(cosh),
    PTERUN_DECLARE_CMATH(expm1),
    PTERUN_DECLARE_CMATH(log),
    PTERUN_DECLARE_CMATH(log10),
    PTERUN_DECLARE_CMATH(log1p),
    PTERUN_DECLARE_CMATH(log2),
    PTERUN_DECLARE_CMATH(sin),
    PTERUN_DECLARE_CMATH(sinh),
    PTERUN_DECLARE_CMATH(sqrt),
    PTERUN_DECLARE_CMATH(tan),
    Declare<Abs>("aten::abs.out", 1),
    Declare<Unary<WorkingTypes(kIntegers | kBools), kBitwiseNot>>("aten::bitwise_not.out", 1),
    Declare<Rounding<PTERUN_FROM_CMATH(ceil)>>("aten::ceil.out", 1),
    Declare<Clamp>("aten::clamp.out", 3),
    Declare<Unary<kFloats, kElu>>("aten::elu.out", 4),
    Declare<Erf>("aten::erf.out", 1),
    Declare<Exp>("aten::exp.out", 1),
    Declare<Rounding<PTERUN_FROM_CMATH(floor)>>("aten::floor.out", 1),
    Declare<Gelu>("aten::gelu.out", 2),
    Declare<Clamp>("aten::hardtanh.out", 3),
    Declare<IsInf>("aten::isinf.out", 1),
    Declare<IsNan>("aten::isnan.out", 1),
    Declare<Unary<kFloats, kLeakyRelu>>("aten::leaky_relu.out", 2),
    Declare<LogicalNot>("aten::logical_not.out", 1),
    Declare<Neg>("aten::neg.out", 1),
    Declare<Reciprocal>("aten::reciprocal.out", 1),
    Declare<Relu>("aten::relu.out", 1),
    Declare<Rounding<PTERUN_FROM_CMATH(nearbyint)>>("aten::round.out", 1),
    Declare<Rsqrt>("aten::rsqrt.out", 1),
    Declare<Sigmoid>("aten::sigmoid.out", 1),
    Declare<Sign>("aten::sign.out", 1),
    Declare<Tanh>("aten::tanh.out", 1),
    Declare<Rounding<PTERUN_FROM_CMATH(trunc)>>("aten::trunc.out", 1),
};

}  // namespace

OperatorFamily unary_operators() { return kOperators; }

}  // namespace pterun
