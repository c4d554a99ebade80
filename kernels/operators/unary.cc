// Element-wise functions of one tensor.

#include <cmath>
#include <numbers>

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/division.h"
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

// float32 takes the SIMD kernel; the other types the C library's function.
template <simd::Kernels::Map simd::Kernels::* kKernel, auto kFunction, WorkingTypes kOthers = 0>
constexpr RowFunctions VectorRows() {
  const auto row = [](void* result, const void* const* inputs, int64_t count, const Parameters&) {
    (simd::Active().*kKernel)(static_cast<float*>(result), static_cast<const float*>(inputs[0]),
                              count);
  };
  RowFunctions rows = MapRows<1, kOthers, kFunction>();
  rows.float32 = row;
  rows.float64 = MapRow<kFunction, double, 0>;
  return rows;
}

template <simd::Kernels::Map simd::Kernels::* kKernel, auto kFunction, WorkingTypes kOthers = 0>
struct Vectorized : Elementwise<1> {
  explicit Vectorized(Call call)
      : Elementwise{call, {call[0]}, {VectorRows<kKernel, kFunction, kOthers>()}} {}
};

constexpr auto kSigmoid = []<typename T>(T x) { return Quotient(T(1), T(1) + std::exp(-x)); };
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
  explicit Clamp(Call call) : Elementwise{call, {call[0]}, {MapRows<1, kReals, kClamp>()}} {
    kernel.parameters = {Bound(call[1], {-INFINITY, INT64_MIN}),
                         Bound(call[2], {INFINITY, INT64_MAX})};
  }

  // PyTorch casts a bound to the result's dtype, so that -1 is 255 in uint8.
  Parameter Bound(const Argument& number, Parameter fallback) const {
    if (number.is_none()) return fallback;
    Parameter bound(number);
    if (call.output().dtype == PTERUN_UINT8) bound.integer = uint8_t(bound.integer);
    return bound;
  }
};

constexpr auto kLogit = []<typename T>(T x, const Parameters& p) {
  const T low = p[0].as<T>(), high = 1 - low;
  if (low >= 0) x = x < low ? low : x > high ? high : x;
  return std::log(x / (1 - x));
};

struct Logit : Elementwise<1> {
  explicit Logit(Call call) : Elementwise{call, {call[0]}, {MapRows<1, kFloats, kLogit>()}} {
    kernel.parameters[0].real = call[1].number_or(-1);
  }
};

// The first half of an axis times the sigmoid of the second.
class Glu {
 public:
  explicit Glu(Call call) : call_(call) {
    const Tensor& input = call[0].tensor();
    const int axis = ExistingAxis(call[1].integer(), input.rank);
    if (input.sizes[axis] % 2 != 0) Fail("cannot halve axis ", axis, " of shape ", Sizes(input));
    halves_[0] = halves_[1] = input;
    halves_[0].sizes[axis] = halves_[1].sizes[axis] = input.sizes[axis] / 2;
    gate_offset_ = halves_[0].sizes[axis] * input.strides[axis];
  }

  void Infer() const { InferElementwise(call_, inputs_, kKernel); }
  void Run() {
    if (Numel(halves_[1]) == 0) return;
    halves_[1].data = ElementAt(halves_[0], gate_offset_);
    RunElementwise(call_.output(), inputs_, kKernel);
  }

 private:
  static void FloatRow(void* result, const void* const* inputs, int64_t count, const Parameters&) {
    float* results = static_cast<float*>(result);
    simd::Active().sigmoid(results, static_cast<const float*>(inputs[1]), count);
    for (int64_t i = 0; i < count; ++i) results[i] *= static_cast<const float*>(inputs[0])[i];
  }
  static constexpr auto kGate = [](double x, double gate) { return x * kSigmoid(gate); };
  static constexpr ElementwiseKernel kKernel = {{FloatRow, MapRow<kGate, double, 0, 1>}};

  Call call_;
  Tensor halves_[2];
  int64_t gate_offset_;
  const pterun_value values_[2] = {{PTERUN_KIND_TENSOR, {.tensor = &halves_[0]}},
                                   {PTERUN_KIND_TENSOR, {.tensor = &halves_[1]}}};
  const Argument inputs_[2] = {{&values_[0], 0}, {&values_[1], 0}};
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
using Rounding = Unary<kReals, []<typename T>(T x) {
  if constexpr (std::floating_point<T>) return kRound(x);
  return x;
}>;

// The standard library lacks these three for complex numbers. The first two keep their precision
// near zero.
constexpr auto kExpm1 = []<typename T>(T x) {
  if constexpr (ComplexNumber<T>) {
    const double re = x.real(), im = x.imag(), half_sine = std::sin(im / 2);
    return T(std::expm1(re) * std::cos(im) - 2 * half_sine * half_sine,
             std::exp(re) * std::sin(im));
  } else {
    return std::expm1(x);
  }
};
constexpr auto kLog1p = []<typename T>(T x) {
  if constexpr (ComplexNumber<T>) {
    const double re = x.real(), im = x.imag();
    if (!(std::abs(x) < 0.5f)) return std::log(x + typename T::value_type(1));
    return T(std::log1p(re * (2 + re) + im * im) / 2, std::atan2(im, 1 + re));
  } else {
    return std::log1p(x);
  }
};
constexpr auto kLog2 = []<typename T>(T x) {
  if constexpr (ComplexNumber<T>) {
    return std::log(x) / std::numbers::ln2_v<typename T::value_type>;
  } else {
    return std::log2(x);
  }
};

constexpr auto kConjugate = []<typename T>(T x) {
  if constexpr (ComplexNumber<T>) return std::conj(x);
  return x;
};

constexpr auto kAbs = []<typename T>(T x) {
  if constexpr (std::integral<T>) {
    return x < 0 ? -x : x;
  } else {
    return std::abs(x);
  }
};

// A complex number passes if either of its parts does.
template <auto kTest>
using Classify = Unary<kAllTypes,
                       []<typename T>(T x) {
                         if constexpr (ComplexNumber<T>) {
                           return kTest(x.real()) || kTest(x.imag());
                         } else {
                           return kTest(x);
                         }
                       },
                       Typing::kComparison>;

#define PTERUN_FROM_CMATH(function) [](auto x) { return std::function(x); }
#define PTERUN_DECLARE_CMATH(function) \
  Declare<Unary<kInexact, PTERUN_FROM_CMATH(function)>>("aten::" #function ".out", 1)

using Exp = Vectorized<&simd::Kernels::exp, PTERUN_FROM_CMATH(exp), kComplex>;
using Tanh = Vectorized<&simd::Kernels::tanh, PTERUN_FROM_CMATH(tanh), kComplex>;
using Erf = Vectorized<&simd::Kernels::erf, PTERUN_FROM_CMATH(erf)>;
using Sigmoid = Vectorized<&simd::Kernels::sigmoid, kSigmoid, kComplex>;
using Abs = Unary<kReals | kComplex, kAbs, Typing::kAsInputs>;
using Neg = Unary<kReals | kComplex, [](auto x) { return -x; }>;
using Sign = Unary<kOrdered, []<typename T>(T x) { return T((T(0) < x) - (x < T(0))); }>;
using Relu = Unary<kReals, []<typename T>(T x) { return x < 0 ? T(0) : x; }>;
using Reciprocal = Unary<kInexact, []<typename T>(T x) { return Quotient(T(1), x); }>;
using Rsqrt = Unary<kInexact, []<typename T>(T x) { return Quotient(T(1), std::sqrt(x)); }>;
using IsNan = Classify<PTERUN_FROM_CMATH(isnan)>;
using IsInf = Classify<PTERUN_FROM_CMATH(isinf)>;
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
    PTERUN_DECLARE_CMATH(log),
    PTERUN_DECLARE_CMATH(log10),
    PTERUN_DECLARE_CMATH(sin),
    PTERUN_DECLARE_CMATH(sinh),
    PTERUN_DECLARE_CMATH(sqrt),
    PTERUN_DECLARE_CMATH(tan),
    Declare<Unary<kAllTypes, kConjugate>>("aten::_conj_physical.out", 1),
    Declare<Abs>("aten::abs.out", 1),
    Declare<Unary<kIntegers | kBools, kBitwiseNot>>("aten::bitwise_not.out", 1),
    Declare<Rounding<PTERUN_FROM_CMATH(ceil)>>("aten::ceil.out", 1),
    Declare<Clamp>("aten::clamp.out", 3),
    Declare<Unary<kFloats, kElu>>("aten::elu.out", 4),
    Declare<Erf>("aten::erf.out", 1),
    Declare<Exp>("aten::exp.out", 1),
    Declare<Unary<kInexact, kExpm1>>("aten::expm1.out", 1),
    Declare<Rounding<PTERUN_FROM_CMATH(floor)>>("aten::floor.out", 1),
    Declare<Gelu>("aten::gelu.out", 2),
    Declare<Glu>("aten::glu.out", 2),
    Declare<Clamp>("aten::hardtanh.out", 3),
    Declare<IsInf>("aten::isinf.out", 1),
    Declare<IsNan>("aten::isnan.out", 1),
    Declare<Unary<kFloats, kLeakyRelu>>("aten::leaky_relu.out", 2),
    Declare<Unary<kInexact, kLog1p>>("aten::log1p.out", 1),
    Declare<Unary<kInexact, kLog2>>("aten::log2.out", 1),
    Declare<LogicalNot>("aten::logical_not.out", 1),
    Declare<Logit>("aten::logit.out", 2),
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
