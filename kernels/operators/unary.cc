// Element-wise functions of one tensor.

#include <cmath>
#include <numbers>

#include "kernels/core/operator.h"
#include "kernels/engines/division.h"
#include "kernels/engines/elementwise.h"
#include "kernels/simd/functions.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

using Typing = ElementwiseKernel::Typing;

template <WorkingTypes kTypes, auto kFunction, Typing kTyping = Typing::kAsOutput>
void Unary(Workspace& space) {
  const Call& call = space.call;
  ElementwiseKernel kernel{MapRows<1, kTypes, kFunction>(), kTyping};
  // The arguments after the tensor are the function's parameters.
  for (size_t i = 1; i < call.input_count(); ++i) kernel.parameters[i - 1] = Parameter(call[i]);
  Elementwise(space, std::array{call[0]}, kernel);
}

using simd::Functions;

simd::Kernels::Map Find(simd::Kernels::Map simd::Kernels::* map) { return simd::Active().*map; }
template <typename Map>
Map Find(Map Functions::* map) {
  return simd::ActiveFunctions().*map;
}

template <auto kKernel, typename T>
void KernelRow(void* result, const void* const* inputs, int64_t count, const Parameters&) {
  Find(kKernel)(static_cast<T*>(result), static_cast<const T*>(inputs[0]), count);
}

// float32 takes the SIMD kernel, and float64 its own if it has one. The rest take the function.
template <auto kKernel, auto kFunction, WorkingTypes kOthers = 0, auto kWideKernel = nullptr>
void Vectorized(Workspace& space) {
  RowFunctions rows = MapRows<1, kOthers, kFunction>();
  rows.float32 = KernelRow<kKernel, float>;
  if constexpr (std::is_null_pointer_v<decltype(kWideKernel)>) {
    rows.float64 = [](void* result, const void* const* inputs, int64_t count, const Parameters& p) {
      MapLoop<kFunction, double, 0>(result, inputs, count, &p);
    };
  } else {
    rows.float64 = KernelRow<kWideKernel, double>;
  }
  Elementwise(space, std::array{space.call[0]}, {rows});
}

template <auto kKernel, auto kWideKernel>
constexpr auto OnlyVectorized = Vectorized<kKernel, nullptr, 0, kWideKernel>;

constexpr auto kSigmoid = []<typename T>(T x) { return Quotient(T(1), T(1) + std::exp(-x)); };

void Gelu(Workspace& space) {
  const std::string_view approximation = space.call[1].string();
  if (approximation == "none")
    return OnlyVectorized<&simd::Kernels::gelu, &Functions::wide_gelu>(space);
  if (approximation == "tanh")
    return OnlyVectorized<&simd::Kernels::gelu_tanh, &Functions::wide_gelu_tanh>(space);
  Fail("the approximation is '", approximation, "', but must be 'none' or 'tanh'");
}

// NaN in the input or in a bound gives NaN.
constexpr auto kClamp = []<typename T>(T x, const Parameters& bounds) {
  const T min = bounds[0].as<T>(), max = bounds[1].as<T>();
  x = (x < min) | (min != min) ? min : x;
  return (x > max) | (max != max) ? max : x;
};

void Clamp(Workspace& space) {
  const Call& call = space.call;
  // PyTorch casts a bound to the result's dtype, so that -1 is 255 in uint8.
  const auto read_bound = [&](const Argument& number, Parameter fallback) {
    Parameter bound = number.is_none() ? fallback : Parameter(number);
    const DType dtype = call.output().dtype;
    if (dtype == PTERUN_UINT8) bound.integer = uint8_t(bound.integer);
    if (dtype == PTERUN_INT8)
      bound.integer = std::clamp<int64_t>(bound.integer, INT8_MIN, INT8_MAX);
    if (dtype == PTERUN_INT32) {
      bound.integer = std::clamp<int64_t>(bound.integer, INT32_MIN, INT32_MAX);
    }
    return bound;
  };
  Elementwise(space, std::array{call[0]},
              {.rows = MapRows<1, kReals | kNarrowIntegers, kClamp>(),
               .parameters = {read_bound(call[1], {-INFINITY, INT64_MIN}),
                              read_bound(call[2], {INFINITY, INT64_MAX})}});
}

constexpr auto kOdds = []<typename T>(T x, const Parameters& p) {
  const T low = p[0].as<T>(), high = 1 - low;
  if (low >= 0) x = x < low ? low : x > high ? high : x;
  return x / (1 - x);
};
constexpr auto kLogit = [](double x, const Parameters& p) { return std::log(kOdds(x, p)); };

void LogitOfFloats(void* result, const void* const* inputs, int64_t count, const Parameters& p) {
  MapRow<kOdds, float, 0>(result, inputs, count, p);
  simd::ActiveFunctions().log(static_cast<float*>(result), static_cast<float*>(result), count);
}

void Logit(Workspace& space) {
  ElementwiseKernel kernel{{LogitOfFloats, MapRow<kLogit, double, 0>}};
  kernel.parameters[0].real = space.call[1].number_or(-1);
  Elementwise(space, std::array{space.call[0]}, kernel);
}

void GateFloats(void* result, const void* const* inputs, int64_t count, const Parameters&) {
  float* results = static_cast<float*>(result);
  simd::Active().sigmoid(results, static_cast<const float*>(inputs[1]), count);
  for (int64_t i = 0; i < count; ++i) results[i] *= static_cast<const float*>(inputs[0])[i];
}

constexpr auto kGate = [](double x, double gate) { return x * kSigmoid(gate); };

// The first half of an axis times the sigmoid of the second.
void Glu(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  const int axis = ExistingAxis(space.call[1].integer(), input.rank);
  if (input.sizes[axis] % 2 != 0) Fail("cannot halve axis ", axis, " of shape ", Sizes(input));
  Tensor first = input;
  first.sizes[axis] /= 2;
  Tensor second = first;
  if (!space.is_planning()) {
    if (Numel(first) == 0) return;
    second.data = ElementAt(first, first.sizes[axis] * input.strides[axis]);
  }
  const pterun_value halves[] = {{PTERUN_KIND_TENSOR, {.tensor = &first}},
                                 {PTERUN_KIND_TENSOR, {.tensor = &second}}};
  Elementwise(space, std::array{Argument(&halves[0], 0), Argument(&halves[1], 0)},
              {{GateFloats, MapRow<kGate, double, 0, 1>}});
}

constexpr auto kLeakyRelu = []<typename T>(T x, const Parameters& slope) {
  return x > 0 ? x : x * slope[0].as<T>();
};

constexpr auto kElu = []<typename T>(T x, const Parameters& p) {
  const T alpha = p[0].as<T>(), scale = p[1].as<T>(), input_scale = p[2].as<T>();
  return x > 0 ? x * scale : std::expm1(x * input_scale) * alpha * scale;
};

void EluOfFloats(void* result, const void* const* inputs, int64_t count, const Parameters& p) {
  simd::ActiveFunctions().elu(static_cast<float*>(result), static_cast<const float*>(inputs[0]),
                              count, p[0].as<float>(), p[1].as<float>(), p[2].as<float>());
}

void Elu(Workspace& space) {
  const Call& call = space.call;
  Elementwise(space, std::array{call[0]},
              {.rows = {EluOfFloats, MapRow<kElu, double, 0>},
               .parameters = {Parameter(call[1]), Parameter(call[2]), Parameter(call[3])}});
}

// Newton's method on log(erfc(y)), which is concave. The start is above the root, so every step is.
constexpr auto kInverseErf = [](double x) {
  const double size = std::abs(x), tail = 1 - size;
  if (!(size < 1)) return size == 1 ? x * INFINITY : NAN;
  double y = std::min(std::sqrt(-std::log1p(-size)), size < 0.5 ? size : INFINITY);
  for (int i = 0; i < 7; ++i) {
    const double excess = size < 0.5 ? size - std::erf(y) : std::erfc(y) - tail;
    y += std::log1p(excess / tail) * (tail + excess) * std::exp(y * y) /
         (2 * std::numbers::inv_sqrtpi);
  }
  return std::copysign(y, x);
};

void AnglesOfFloats(void* result, const void* const* inputs, int64_t count, const Parameters&) {
  const Complex64* const from = static_cast<const Complex64*>(inputs[0]);
  float reals[kLongestRow], angles[kLongestRow];
  for (int64_t i = 0; i < count; ++i) reals[i] = from[i].real(), angles[i] = from[i].imag();
  simd::ActiveFunctions().atan2(angles, angles, reals, count);
  std::copy_n(angles, count, static_cast<Complex64*>(result));
}

void Angle(Workspace& space) {
  if (IsComplex(space.call[0].tensor().dtype)) {
    RowFunctions rows{.complex64 = AnglesOfFloats};
    rows.complex128 = MapRow<[](Complex128 x) { return std::arg(x); }, Complex128, 0>;
    return Elementwise(space, std::array{space.call[0]}, {rows, Typing::kAsInputs});
  }
  Unary<kFloats, []<typename T>(T x) { return x != x  ? x
                                              : x < 0 ? std::numbers::pi_v<T>
                                                      : 0; }>(
      space);
}

constexpr auto kExp2 = []<typename T>(T x) {
  if constexpr (ComplexNumber<T>) {
    return T(std::exp(Complex128(x) * std::numbers::ln2));
  } else {
    return std::exp2(x);
  }
};

constexpr auto kBitwiseNot = []<typename T>(T x) { return T(std::same_as<T, BoolByte> ? !x : ~x); };

// Rounding leaves integers as they are.
template <auto kRound>
constexpr auto kRoundFloats = []<typename T>(T x) {
  if constexpr (std::floating_point<T>) return kRound(x);
  return x;
};
template <auto kRound>
constexpr auto Rounding = Unary<kReals, kRoundFloats<kRound>>;

void RoundToDecimals(Workspace& space) {
  constexpr auto kRound = []<typename T>(T x, const Parameters& p) {
    const T power = p[0].as<T>();
    return p[0].integer < 0 ? std::nearbyint(x / power) * power : std::nearbyint(x * power) / power;
  };
  const int64_t decimals = space.call[1].integer();
  Elementwise(space, std::array{space.call[0]},
              {.rows = MapRows<1, kFloats, kRound>(),
               .parameters = {Parameter(std::pow(10, std::abs(double(decimals))), decimals)}});
}

// glibc's lgamma() writes the sign to a global, on which threads would race.
constexpr auto kLogGamma = [](double x) {
#ifdef _WIN32
  return std::lgamma(x);
#else
  int sign;
  return lgamma_r(x, &sign);
#endif
};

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
constexpr auto kTestParts = []<typename T>(T x) {
  if constexpr (ComplexNumber<T>) {
    return kTest(x.real()) || kTest(x.imag());
  } else {
    return kTest(x);
  }
};
template <auto kTest>
constexpr auto Classify = Unary<kAllTypes, kTestParts<kTest>, Typing::kComparison>;

#define PTERUN_FROM_CMATH(function) [](auto x) { return std::function(x); }
#define PTERUN_DECLARE_CMATH(function)                                              \
  Declare<Vectorized<&Functions::function, PTERUN_FROM_CMATH(function), kComplex>>( \
      "aten::" #function ".out")

constexpr auto Exp =
    Vectorized<&simd::Kernels::exp, PTERUN_FROM_CMATH(exp), kComplex, &Functions::wide_exp>;
constexpr auto Tanh =
    Vectorized<&simd::Kernels::tanh, PTERUN_FROM_CMATH(tanh), kComplex, &Functions::wide_tanh>;
constexpr auto Erf = OnlyVectorized<&simd::Kernels::erf, &Functions::wide_erf>;
constexpr auto Sigmoid =
    Vectorized<&simd::Kernels::sigmoid, kSigmoid, kComplex, &Functions::wide_sigmoid>;
constexpr auto Abs = Unary<kReals | kComplex, kAbs, Typing::kAsInputs>;
constexpr auto Neg = Unary<kReals | kComplex, [](auto x) { return -x; }>;
constexpr auto Sign =
    Unary<kOrdered, []<typename T>(T x) { return T(0) < x   ? T(1)
                                                 : x < T(0) ? T(-1)
                                                            : T(0); }>;
constexpr auto Relu =
    Unary<kReals | kNarrowIntegers, []<typename T>(T x) { return x < T(0) ? T(0) : x; }>;
constexpr auto Reciprocal = Unary<kInexact, []<typename T>(T x) { return Quotient(T(1), x); }>;
constexpr auto Rsqrt =
    Unary<kInexact, []<typename T>(T x) { return Quotient(T(1), std::sqrt(x)); }>;
constexpr auto IsNan = Classify<PTERUN_FROM_CMATH(isnan)>;
constexpr auto IsInf = Classify<PTERUN_FROM_CMATH(isinf)>;
constexpr auto LogicalNot = Unary<kBools, [](BoolByte x) { return !x; }, Typing::kLogical>;

constexpr Definition kOperators[] = {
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
    Declare<Unary<kInexact, PTERUN_FROM_CMATH(sqrt)>>("aten::sqrt.out"),
    PTERUN_DECLARE_CMATH(tan),
    Declare<Unary<kAllTypes, kConjugate>>("aten::_conj_copy.out"),
    Declare<Unary<kAllTypes, kConjugate>>("aten::_conj_physical.out"),
    Declare<Abs>("aten::abs.out"),
    Declare<Angle>("aten::angle.out"),
    Declare<Unary<kIntegers | kBools, kBitwiseNot>>("aten::bitwise_not.out"),
    Declare<Rounding<PTERUN_FROM_CMATH(ceil)>>("aten::ceil.out"),
    DeclareOverwriting<Clamp>("aten::clamp.out"),
    DeclareOverwriting<Elu>("aten::elu.out"),
    Declare<Erf>("aten::erf.out"),
    Declare<Vectorized<&Functions::erfc, PTERUN_FROM_CMATH(erfc)>>("aten::erfc.out"),
    Declare<Vectorized<&Functions::erfinv, kInverseErf>>("aten::erfinv.out"),
    Declare<Exp>("aten::exp.out"),
    Declare<Vectorized<&Functions::exp2, kExp2, kComplex>>("aten::exp2.out"),
    Declare<Vectorized<&Functions::expm1, kExpm1, kComplex>>("aten::expm1.out"),
    Declare<Rounding<PTERUN_FROM_CMATH(floor)>>("aten::floor.out"),
    DeclareOverwriting<Gelu>("aten::gelu.out"),
    Declare<Glu>("aten::glu.out"),
    DeclareOverwriting<Clamp>("aten::hardtanh.out"),
    Declare<IsInf>("aten::isinf.out"),
    Declare<IsNan>("aten::isnan.out"),
    DeclareOverwriting<Unary<kFloats, kLeakyRelu>>("aten::leaky_relu.out"),
    Declare<Unary<kFloats, kLogGamma>>("aten::lgamma.out"),
    Declare<Vectorized<&Functions::log1p, kLog1p, kComplex>>("aten::log1p.out"),
    Declare<Vectorized<&Functions::log2, kLog2, kComplex>>("aten::log2.out"),
    Declare<LogicalNot>("aten::logical_not.out"),
    Declare<Logit>("aten::logit.out"),
    Declare<Neg>("aten::neg.out"),
    Declare<Reciprocal>("aten::reciprocal.out"),
    DeclareOverwriting<Relu>("aten::relu.out"),
    Declare<RoundToDecimals>("aten::round.decimals_out"),
    Declare<Rounding<PTERUN_FROM_CMATH(nearbyint)>>("aten::round.out"),
    Declare<Rsqrt>("aten::rsqrt.out"),
    DeclareOverwriting<Sigmoid>("aten::sigmoid.out"),
    Declare<Sign>("aten::sign.out"),
    Declare<Unary<kOrdered, PTERUN_FROM_CMATH(signbit), Typing::kComparison>>("aten::signbit.out"),
    DeclareOverwriting<Tanh>("aten::tanh.out"),
    Declare<Rounding<PTERUN_FROM_CMATH(trunc)>>("aten::trunc.out"),
};

}  // namespace

OperatorFamily unary_operators() { return kOperators; }

}  // namespace pterun
