#include "runtime/backends/cuda/engines/translation.h"

#include "runtime/backends/cuda/copy.h"

namespace pterun::cuda {
namespace {

using Typing = Rule::Typing;
using Operand = Formula::Operand;

// In the order of promotion, from highest to lowest.
unsigned KindOf(DType dtype) {
  return IsFloating(dtype) ? Rule::kFloats : dtype == PTERUN_BOOL ? Rule::kBools : Rule::kIntegers;
}

bool IsTensor(const Argument& argument) { return argument.kind() == PTERUN_KIND_TENSOR; }

// torch.result_type. A tensor with axes counts for more than one without, and that than a number.
DType Promote(const Argument& first, const Argument& second) {
  const auto weight = [](const Argument& operand) {
    return IsTensor(operand) ? 1 + (operand.tensor().rank > 0) : 0;
  };
  const auto dtype = [](const Argument& operand) {
    const DType own = operand.as_tensor().dtype;
    if (own != PTERUN_FLOAT64) return own;
    if (IsTensor(operand)) Unsupported("float64 on a GPU");
    return DType{PTERUN_FLOAT32};
  };
  const DType a = dtype(first), b = dtype(second);
  if (a == b) return a;
  if (KindOf(a) != KindOf(b)) return KindOf(a) < KindOf(b) ? a : b;
  if (weight(first) != weight(second)) return weight(first) > weight(second) ? a : b;
  if (ElementSize(a) != ElementSize(b)) return ElementSize(a) > ElementSize(b) ? a : b;
  return IsFloating(a) ? PTERUN_FLOAT32 : PTERUN_INT16;
}

DType CommonDType(Typing typing, const Call& call) {
  const DType output = call.output().dtype;
  switch (typing) {
    case Typing::kAsInput: return Promote(call[0], call[0]);
    case Typing::kComparison: return Promote(call[0], call[call.input_count() - 1]);
    case Typing::kLogical: return PTERUN_BOOL;
    case Typing::kConversion:
      if (call[0].tensor().dtype == PTERUN_FLOAT64 && !IsFloating(output)) return PTERUN_FLOAT64;
      return IsFloating(call[0].tensor().dtype) || IsFloating(output) ? PTERUN_FLOAT32
                                                                      : PTERUN_INT64;
    case Typing::kQuantized: return PTERUN_FLOAT32;
    default: return output;
  }
}

}  // namespace

Translation::Translation(const Rule& rule, const Call& call, bool prefers_integers)
    : call(call), op(rule.op), common(CommonDType(rule.typing, call)), typing_(rule.typing) {
  const DType output = call.output().dtype;
  bool reads_floats = false, is_real = !IsComplex(output);
  for (size_t i = 0; i < call.input_count(); ++i) {
    reads_floats |= IsTensor(call[i]) && IsFloating(call[i].tensor().dtype);
    is_real &= !IsTensor(call[i]) || !IsComplex(call[i].tensor().dtype);
  }
  if (!is_real || common == PTERUN_FLOAT64 || output == PTERUN_FLOAT64) {
    Unsupported("a complex or float64 result on a GPU");
  }
  if (!(rule.kinds & KindOf(common))) Fail("is not defined for ", DTypeName(common));
  formula.is_integer =
      common == PTERUN_BOOL ? prefers_integers && !reads_floats : !IsFloating(common);
  if (formula.is_integer && reads_floats) Unsupported("integer arithmetic on floats on a GPU");
  is_exact = typing_ == Typing::kComparison || typing_ == Typing::kLogical ||
             (typing_ == Typing::kQuantized && !IsFloating(output));
  result = rule.write(*this);
}

Operand Translation::Input(size_t argument) {
  const auto found = std::ranges::find(arguments, argument) - arguments.begin();
  if (found == std::ssize(arguments)) arguments.push_back(argument);
  return {Operand::Kind::kInput, found};
}

Operand Translation::Parameter(size_t argument) const {
  if (!formula.is_integer || call[argument].kind() != PTERUN_KIND_INT) {
    return Constant(call[argument].number());
  }
  return {Operand::Kind::kConstant, call[argument].integer()};
}

Operand Translation::Read(size_t argument) {
  const Tensor given = call[argument].as_tensor();
  // Arithmetic in half precision keeps its other operands at full precision: x * 1e5 may be finite.
  const bool converts =
      !IsFloating(common) || typing_ == Typing::kComparison || typing_ == Typing::kRounded;
  if (!IsTensor(call[argument])) {
    const DType dtype = converts ? common : PTERUN_FLOAT32;
    const Bits bits = NumberAs(dtype, given);
    if (formula.is_integer) return {Operand::Kind::kConstant, DecodeWhole(bits, dtype)};
    return Constant(DecodeFloat(bits, dtype));
  }
  if (given.dtype == PTERUN_FLOAT64 && !IsFloating(common)) Unsupported("float64 on a GPU");
  const bool fits = given.dtype == common || given.dtype == PTERUN_BOOL;
  return converts && !fits ? formula.Cast(Input(argument), common) : Input(argument);
}

Operand Translation::ReadCondition(size_t argument) {
  if (!IsTensor(call[argument])) return Constant(call[argument].number() != 0);
  if (call[argument].tensor().dtype == PTERUN_FLOAT64) Unsupported("float64 on a GPU");
  return Input(argument);
}

}  // namespace pterun::cuda
