// The operators that map elements one by one. Each is a rule that writes its formula.

#include <cmath>

#include "runtime/backends/cuda/engines/translation.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

using enum chain::Op;
using enum Rule::Typing;
using Operand = Formula::Operand;

constexpr unsigned kFloats = Rule::kFloats, kIntegers = Rule::kIntegers;
constexpr unsigned kReals = kFloats | kIntegers, kWhole = kIntegers | Rule::kBools;
constexpr unsigned kAll = kFloats | kWhole;

// ---- Functions of one operand ----

Operand Identity(Translation& t) { return t.Read(0); }
Operand Unary(Translation& t) { return t(t.op, t.Read(0)); }
Operand Rounding(Translation& t) { return t.formula.is_integer ? t.Read(0) : Unary(t); }
Operand Reciprocal(Translation& t) { return t(kDivide, t.Constant(1), t.Read(0)); }
Operand Rsqrt(Translation& t) { return t(kDivide, t.Constant(1), t(kSqrt, t.Read(0))); }
Operand Relu(Translation& t) { return t(kMaximum, t.Constant(0), t.Read(0)); }

Operand Not(Translation& t) {
  if (t.common == PTERUN_BOOL) return t(kEqual, t.Read(0), t.Constant(0));
  return t(kXor, t.Read(0), t.Constant(-1));
}

Operand Sign(Translation& t) {
  const Operand x = t.Read(0), is_positive = t(kLess, t.Constant(0), x);
  return t(kSubtract, is_positive, t(kLess, x, t.Constant(0)));
}

Operand IsNan(Translation& t) {
  const Operand x = t.Read(0);
  return t(kNotEqual, x, x);
}

Operand IsInf(Translation& t) {
  return IsFloating(t.common) ? t(kEqual, t(kAbs, t.Read(0)), t.Constant(INFINITY)) : IsNan(t);
}

Operand Gelu(Translation& t) {
  const std::string_view approximation = t.call[1].string();
  if (approximation != "none" && approximation != "tanh") Unsupported(approximation);
  return t(approximation == "none" ? kGelu : kGeluTanh, t.Read(0));
}

Operand LeakyRelu(Translation& t) {
  const Operand x = t.Read(0), leaked = t(kMultiply, x, t.Parameter(1));
  return t(kSelect, t(kLess, t.Constant(0), x), x, leaked);
}

// (input, alpha, scale, input_scale)
Operand Elu(Translation& t) {
  const Operand x = t.Read(0);
  const Operand below = t(kMultiply, t(kExpm1, t(kMultiply, x, t.Parameter(3))), t.Parameter(1));
  return t(kMultiply, t(kSelect, t(kLess, t.Constant(0), x), x, below), t.Parameter(2));
}

Operand Logit(Translation& t) {
  Operand x = t.Read(0);
  if (const float low = float(t.call[1].number_or(-1)); low >= 0) {
    const Operand capped = t(kMinimum, t.Constant(1 - low), x);
    x = t(kSelect, t(kLess, x, t.Constant(low)), t.Constant(low), capped);
  }
  return t(kLog, t(kDivide, x, t(kSubtract, t.Constant(1), x)));
}

// PyTorch casts a bound to the result's dtype, so that -1 is 255 in uint8.
Operand ClampToNumbers(Translation& t) {
  Operand x = t.Read(0);
  for (const size_t side : {1, 2}) {
    if (t.call[side].is_none()) continue;
    Operand bound = t.Parameter(side);
    if (t.common == PTERUN_UINT8) bound.value = uint8_t(bound.value);
    x = t(side == 1 ? kMaximum : kMinimum, bound, x);
  }
  return x;
}

// ---- Functions of several ----

Operand Binary(Translation& t) {
  const Operand a = t.Read(0);
  return t(t.op, a, t.Read(1));
}

Operand Mirrored(Translation& t) {
  const Operand a = t.Read(0);
  return t(t.op, t.Read(1), a);
}

// On bools these take steps that floats have too.
Operand Bitwise(Translation& t) {
  if (t.common != PTERUN_BOOL) return Binary(t);
  const Operand a = t.Read(0);
  return t(t.op == kAnd ? kMinimum : t.op == kOr ? kMaximum : kNotEqual, a, t.Read(1));
}

// Argument 2 is alpha.
Operand Scaled(Translation& t, size_t argument) {
  const Operand x = t.Read(argument);
  const double alpha = t.call[2].number();
  if (alpha == 1) return x;
  return t(kMultiply, t.common == PTERUN_BOOL ? t.Constant(Truncate(alpha) != 0) : t.Parameter(2),
           x);
}

Operand AddOrSubtract(Translation& t) {
  const Operand a = t.Read(0);
  return t(t.op, a, Scaled(t, 1));
}

Operand SubtractFrom(Translation& t) {
  const Operand scaled = Scaled(t, 0);
  return t(kSubtract, t.Read(1), scaled);
}

// An integer divisor of zero is an error, which only the host can report.
Operand DivideBy(Translation& t, chain::Op op) {
  const Operand a = t.Read(0), b = t.Read(1);
  if (t.formula.is_integer && b.kind != Operand::Kind::kConstant) {
    Unsupported("a tensor of integer divisors on a GPU");
  }
  if (t.formula.is_integer && b.value == 0) Fail("cannot divide by zero");
  return t(op, a, b);
}

Operand Divide(Translation& t) { return DivideBy(t, t.op); }

Operand DivideAndRound(Translation& t) {
  if (t.call[2].is_none() && !t.formula.is_integer) return DivideBy(t, kDivide);
  const std::string_view mode = t.call[2].string();
  if (mode != "trunc" && mode != "floor") Unsupported(mode);
  return DivideBy(t, mode == "trunc" ? kTruncatedQuotient : kFlooredQuotient);
}

// PyTorch takes the same short cuts, and its square root of -inf is NaN where pow gives inf.
Operand PowerOfNumber(Translation& t) {
  const double exponent = t.call[1].number();
  if (!IsFloating(t.common)) {
    if (exponent < 0 && t.common != PTERUN_BOOL) {
      Fail("cannot raise integers to the power ", exponent);
    }
    return Binary(t);
  }
  const Operand x = t.Read(0);
  if (exponent == 0) return t.Constant(1);
  if (exponent == 1) return x;
  if (exponent == 2) return t(kMultiply, x, x);
  if (exponent == 3) return t(kMultiply, t(kMultiply, x, x), x);
  if (exponent == 0.5) return t(kSqrt, x);
  return exponent == -0.5 ? Rsqrt(t) : Binary(t);
}

Operand ClampToTensors(Translation& t) {
  Operand x = t.Read(0);
  for (const size_t side : {1, 2}) {
    if (!t.call[side].is_none()) x = t(side == 1 ? kMaximum : kMinimum, x, t.Read(side));
  }
  return x;
}

Operand Where(Translation& t) {
  const Operand condition = t.ReadCondition(0), if_true = t.Read(1);
  return t(kSelect, condition, if_true, t.Read(2));
}

Operand MaskedFill(Translation& t) {
  const Operand x = t.Read(0), mask = t.ReadCondition(1);
  return t(kSelect, mask, t.Read(2), x);
}

Operand Glu(Translation& t) {
  const Operand first = t.Input(0);
  return t(kMultiply, first, t(kSigmoid, t.Input(1)));
}

Tensor HalfOfAxis(const Call& call, size_t half) {
  const Tensor& input = call[0].tensor();
  const int axis = ExistingAxis(call[1].integer(), input.rank);
  return Narrow(input, axis, half * input.sizes[axis] / 2, input.sizes[axis] / 2);
}

// ---- Quantization. A scale is followed by its zero point, and a lowest value by the highest. ----

bool IsInteger(DType dtype) { return !IsFloating(dtype) && dtype != PTERUN_BOOL; }

Operand Dequantized(Translation& t, size_t input, size_t scale) {
  if (!IsInteger(t.call[input].tensor().dtype)) Unsupported("an input that is not quantized");
  Operand x = t.Read(input);
  if (!t.call[scale + 1].is_none()) x = t(kSubtract, x, t.Read(scale + 1));
  return t(kMultiply, x, t.Read(scale));
}

// It multiplies by the reciprocal, as upstream does. NaN gives the lowest value.
Operand Quantized(Translation& t, Operand x, size_t scale, size_t lowest) {
  const DType dtype = t.call.output().dtype;
  const int64_t min = t.call[lowest].integer(), max = t.call[lowest + 1].integer();
  const auto is_held = [&](int64_t bound) {
    return bound == int32_t(bound) && bound == int64_t(float(bound)) &&
           bound == DecodeWhole(Trimmed(Bits(bound), dtype), dtype);
  };
  if (!IsInteger(dtype) || min > max || !is_held(min) || !is_held(max)) {
    Unsupported("the range ", min, " to ", max, " of ", DTypeName(dtype), " on a GPU");
  }
  const Operand reciprocal = t.call[scale].kind() == PTERUN_KIND_TENSOR
                                 ? t(kDivide, t.Constant(1), t.Read(scale))
                                 : t.Constant(1 / float(t.call[scale].number()));
  x = t(kRound, t(kMultiply, x, reciprocal));
  if (!t.call[scale + 1].is_none()) x = t(kAdd, x, t.Read(scale + 1));
  const Operand low = t.Constant(double(min));
  return t(kMinimum, t(kSelect, t(kLess, low, x), x, low), t.Constant(double(max)));
}

// The operator's shape rule says the same with a better message, but a fused call skips that.
void RequireNamed(const Argument& dtype, const Tensor& tensor) {
  if (!dtype.is_none() && dtype.integer() != tensor.dtype) Unsupported("another dtype");
}

// (input, scales, zero_points, [axis], min, max, dtype)
Operand Quantize(Translation& t) {
  const size_t count = t.call.input_count();
  const DType input = t.call[0].tensor().dtype;
  if (!IsFloating(input) || input == PTERUN_FLOAT64) Unsupported(DTypeName(input), " on a GPU");
  RequireNamed(t.call[count - 1], t.call.output());
  return Quantized(t, t.Read(0), 1, count - 3);
}

// The same, and then the output's dtype.
Operand Dequantize(Translation& t) {
  const size_t count = t.call.input_count();
  if (!IsFloating(t.call.output().dtype)) Unsupported("an output that is not floating-point");
  RequireNamed(t.call[count - 2], t.call[0].tensor());
  RequireNamed(t.call[count - 1], t.call.output());
  return Dequantized(t, 0, 1);
}

// (a, scale, zero_point, min, max, b, scale, zero_point, min, max, scale, zero_point, min, max)
Operand AddQuantized(Translation& t) {
  const Operand a = Dequantized(t, 0, 1);
  return Quantized(t, t(kAdd, a, Dequantized(t, 5, 6)), 10, 12);
}

// (self, other, ratio, factor, shift, min?, max?)
Operand AddAndRequantize(Translation& t) {
  for (const Tensor* tensor : {&t.call[0].tensor(), &t.call[1].tensor(), &t.call.output()}) {
    if (tensor->dtype != PTERUN_INT8) Unsupported(DTypeName(tensor->dtype));
  }
  const auto bound = [&](size_t argument, double if_none) {
    const double number = t.call[argument].number_or(if_none);
    return t.Constant(number > INT8_MIN ? std::min<double>(number, INT8_MAX) : INT8_MIN);
  };
  const Operand scaled = t(kMultiply, t.Read(0), t.Parameter(2));
  const Operand sum =
      t(kAdd, t(kMultiply, t(kAdd, scaled, t.Read(1)), t.Parameter(3)), t.Parameter(4));
  return t(kRound, t(kMinimum, bound(6, INT8_MAX), t(kMaximum, bound(5, INT8_MIN), sum)));
}

// The shape rule has made the parameters dense, and has counted them.
Tensor Shaped(const Call& call, size_t argument, int first_axis, int end_axis) {
  const Tensor &input = call[0].tensor(), &given = call[argument].tensor();
  if (argument == 0) return input;
  Dims sizes = Dims::Filled(input.rank, 1);
  for (int axis = first_axis; axis < std::min(end_axis, input.rank); ++axis) {
    sizes[axis] = input.sizes[axis];
  }
  return DenseTensor(given.data, given.dtype, sizes);
}

Tensor PerTensor(const Call& call, size_t argument) { return Shaped(call, argument, 0, 0); }

Tensor PerToken(const Call& call, size_t argument) {
  return Shaped(call, argument, 0, call[0].tensor().rank - 1);
}

Tensor PerChannel(const Call& call, size_t argument) {
  const int axis = WrapAxis(call[3].integer(), call[0].tensor().rank);
  return Shaped(call, argument, axis, axis + 1);
}

Tensor AsItIs(const Call& call, size_t argument) { return call[argument].tensor(); }

consteval Rule Affine(OperatorName name, Operand (*write)(Translation&),
                      Tensor (*view)(const Call&, size_t)) {
  return {name, kFloats, write, kCopy, kQuantized, view};
}

constexpr Rule kRules[] = {
    {"aten::_conj_physical.out", kAll, Identity},
    {"aten::abs.out", kReals, Unary, kAbs, kAsInput},
    {"aten::acos.out", kFloats, Unary, kAcos},
    {"aten::acosh.out", kFloats, Unary, kAcosh},
    {"aten::add.Scalar_out", kAll, AddOrSubtract, kAdd},
    {"aten::add.out", kAll, AddOrSubtract, kAdd},
    {"aten::asin.out", kFloats, Unary, kAsin},
    {"aten::asinh.out", kFloats, Unary, kAsinh},
    {"aten::atan.out", kFloats, Unary, kAtan},
    {"aten::atan2.out", kFloats, Binary, kAtan2},
    {"aten::atanh.out", kFloats, Unary, kAtanh},
    {"aten::bitwise_and.Scalar_out", kWhole, Bitwise, kAnd},
    {"aten::bitwise_and.Tensor_out", kWhole, Bitwise, kAnd},
    {"aten::bitwise_left_shift.Tensor_Scalar_out", kIntegers, Binary, kShiftLeft},
    {"aten::bitwise_left_shift.Tensor_out", kIntegers, Binary, kShiftLeft},
    {"aten::bitwise_not.out", kWhole, Not},
    {"aten::bitwise_or.Scalar_out", kWhole, Bitwise, kOr},
    {"aten::bitwise_or.Tensor_out", kWhole, Bitwise, kOr},
    {"aten::bitwise_right_shift.Tensor_Scalar_out", kIntegers, Binary, kShiftRight},
    {"aten::bitwise_right_shift.Tensor_out", kIntegers, Binary, kShiftRight},
    {"aten::bitwise_xor.Scalar_out", kWhole, Bitwise, kXor},
    {"aten::bitwise_xor.Tensor_out", kWhole, Bitwise, kXor},
    {"aten::ceil.out", kReals, Rounding, kCeil},
    {"aten::clamp.Tensor_out", kAll, ClampToTensors},
    {"aten::clamp.out", kReals, ClampToNumbers},
    {"aten::cos.out", kFloats, Unary, kCos},
    {"aten::cosh.out", kFloats, Unary, kCosh},
    {"aten::div.Scalar_mode_out", kReals, DivideAndRound},
    {"aten::div.Scalar_out", kFloats, Binary, kDivide},
    {"aten::div.out", kFloats, Binary, kDivide},
    {"aten::div.out_mode", kReals, DivideAndRound},
    {"aten::elu.out", kFloats, Elu},
    {"aten::eq.Scalar_out", kAll, Binary, kEqual, kComparison},
    {"aten::eq.Tensor_out", kAll, Binary, kEqual, kComparison},
    {"aten::erf.out", kFloats, Unary, kErf},
    {"aten::exp.out", kFloats, Unary, kExp},
    {"aten::expm1.out", kFloats, Unary, kExpm1},
    {"aten::floor.out", kReals, Rounding, kFloor},
    {"aten::floor_divide.out", kReals, Divide, kFlooredQuotient},
    {"aten::fmod.Scalar_out", kReals, Divide, kTruncatedRemainder, kRounded},
    {"aten::fmod.Tensor_out", kReals, Divide, kTruncatedRemainder, kRounded},
    {"aten::ge.Scalar_out", kAll, Mirrored, kAtMost, kComparison},
    {"aten::ge.Tensor_out", kAll, Mirrored, kAtMost, kComparison},
    {"aten::gelu.out", kFloats, Gelu},
    {"aten::glu.out", kFloats, Glu, kCopy, kAsOutput, HalfOfAxis},
    {"aten::gt.Scalar_out", kAll, Mirrored, kLess, kComparison},
    {"aten::gt.Tensor_out", kAll, Mirrored, kLess, kComparison},
    {"aten::hardtanh.out", kReals, ClampToNumbers},
    {"aten::isinf.out", kAll, IsInf, kCopy, kComparison},
    {"aten::isnan.out", kAll, IsNan, kCopy, kComparison},
    {"aten::le.Scalar_out", kAll, Binary, kAtMost, kComparison},
    {"aten::le.Tensor_out", kAll, Binary, kAtMost, kComparison},
    {"aten::leaky_relu.out", kFloats, LeakyRelu},
    {"aten::log.out", kFloats, Unary, kLog},
    {"aten::log10.out", kFloats, Unary, kLog10},
    {"aten::log1p.out", kFloats, Unary, kLog1p},
    {"aten::log2.out", kFloats, Unary, kLog2},
    {"aten::logical_and.out", kAll, Bitwise, kAnd, kLogical},
    {"aten::logical_not.out", kAll, Not, kCopy, kLogical},
    {"aten::logical_or.out", kAll, Bitwise, kOr, kLogical},
    {"aten::logical_xor.out", kAll, Bitwise, kXor, kLogical},
    {"aten::logit.out", kFloats, Logit},
    {"aten::lt.Scalar_out", kAll, Binary, kLess, kComparison},
    {"aten::lt.Tensor_out", kAll, Binary, kLess, kComparison},
    {"aten::masked_fill.Scalar_out", kAll, MaskedFill},
    {"aten::maximum.out", kAll, Binary, kMaximum},
    {"aten::minimum.out", kAll, Binary, kMinimum},
    {"aten::mul.Scalar_out", kAll, Binary, kMultiply},
    {"aten::mul.out", kAll, Binary, kMultiply},
    {"aten::ne.Scalar_out", kAll, Binary, kNotEqual, kComparison},
    {"aten::ne.Tensor_out", kAll, Binary, kNotEqual, kComparison},
    {"aten::neg.out", kReals, Unary, kNegate},
    {"aten::pow.Scalar_out", kAll, Binary, kPower},
    {"aten::pow.Tensor_Scalar_out", kAll, PowerOfNumber, kPower},
    {"aten::pow.Tensor_Tensor_out", kAll, Binary, kPower},
    {"aten::reciprocal.out", kFloats, Reciprocal},
    {"aten::relu.out", kReals, Relu},
    {"aten::remainder.Scalar_out", kReals, Divide, kFlooredRemainder, kRounded},
    {"aten::remainder.Tensor_out", kReals, Divide, kFlooredRemainder, kRounded},
    {"aten::round.out", kReals, Rounding, kRound},
    {"aten::rsqrt.out", kFloats, Rsqrt},
    {"aten::rsub.Scalar_out", kReals, SubtractFrom},
    {"aten::sigmoid.out", kFloats, Unary, kSigmoid},
    {"aten::sign.out", kAll, Sign},
    {"aten::sin.out", kFloats, Unary, kSin},
    {"aten::sinh.out", kFloats, Unary, kSinh},
    {"aten::sqrt.out", kFloats, Unary, kSqrt},
    {"aten::sub.Scalar_out", kReals, AddOrSubtract, kSubtract},
    {"aten::sub.out", kReals, AddOrSubtract, kSubtract},
    {"aten::tan.out", kFloats, Unary, kTan},
    {"aten::tanh.out", kFloats, Unary, kTanh},
    {"aten::trunc.out", kReals, Rounding, kTrunc},
    {"aten::where.self_out", kAll, Where},
    {"pterun::requantizing_add", kFloats, AddAndRequantize, kCopy, kQuantized},
    Affine("quantized_decomposed::add.out", AddQuantized, AsItIs),
    Affine("quantized_decomposed::dequantize_per_channel.out", Dequantize, PerChannel),
    Affine("quantized_decomposed::dequantize_per_tensor.Tensor_out", Dequantize, PerTensor),
    Affine("quantized_decomposed::dequantize_per_tensor.out", Dequantize, PerTensor),
    Affine("quantized_decomposed::dequantize_per_token.out", Dequantize, PerToken),
    Affine("quantized_decomposed::quantize_per_channel.out", Quantize, PerChannel),
    Affine("quantized_decomposed::quantize_per_tensor.Tensor_out", Quantize, PerTensor),
    Affine("quantized_decomposed::quantize_per_tensor.out", Quantize, PerTensor),
    Affine("quantized_decomposed::quantize_per_token.out", Quantize, PerToken),
};

// Alone these are copies or views, and they take a formula only to be fused.
constexpr Rule kConversions[] = {
    {"aten::_to_copy.out", kAll, Identity, kCopy, kConversion},
    {"dim_order_ops::_to_dim_order_copy.out", kAll, Identity, kCopy, kConversion},
};

// Throws if it does not.
bool Translates(const Rule& rule, const Call& call) {
  const Translation translation(rule, call);
  return true;
}

void Run(const Rule& rule, Work& work) {
  const Call& call = work.call;
  if (work.is_planning() || Numel(call.output()) == 0) return;
  Translation translation(rule, call);
  translation.formula.Return(translation.result);
  std::vector<FormulaInput> inputs;
  for (const size_t argument : translation.arguments) {
    inputs.push_back({rule.view ? rule.view(call, argument) : call[argument].tensor()});
  }
  RunFormula(work, translation.formula, call.output(), inputs);
}

template <size_t kIndex>
consteval Implementation Implement() {
  return Standard(
      kRules[kIndex].name, [](Work& work) { Run(kRules[kIndex], work); },
      [](const Call& call) { return Translates(kRules[kIndex], call); });
}

template <size_t... kIndex>
consteval auto ImplementAll(std::index_sequence<kIndex...>) {
  return std::array{Implement<kIndex>()...};
}

constexpr auto kOperators = ImplementAll(std::make_index_sequence<std::size(kRules)>());

}  // namespace

const Rule* FindRule(std::string_view name, size_t input_count) {
  for (const std::span<const Rule> rules : {std::span<const Rule>(kRules), {kConversions}}) {
    for (const Rule& rule : rules) {
      if (name == rule.name.name && input_count == rule.name.input_count) return &rule;
    }
  }
  return nullptr;
}

Family elementwise_operators() { return kOperators; }

}  // namespace pterun::cuda
