#include "runtime/backends/cuda/engines/formula.h"

#include "runtime/backends/cuda/strided.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

using chain::Op;
using Operand = Formula::Operand;
using Kind = Operand::Kind;

// The operation, and a kind and a value for each operand.
constexpr size_t kNumbersInTerm = 7;

// Whether the operand's quads are dense and aligned. `first` is the address of its offset 0.
bool HasQuads(const Strided<chain::kOperands>& layout, int operand, uint64_t first, int bytes) {
  bool has = bytes <= 4 && layout.axes[0].strides[operand] == 1 && first % (4 * bytes) == 0;
  for (int axis = 1; axis < layout.rank; ++axis) has &= layout.axes[axis].strides[operand] % 4 == 0;
  return has;
}

bool LiesInQuads(const chain::Arguments<PTERUN_MAX_RANK>& p) {
  const auto address = [](const void* data) { return uint64_t{reinterpret_cast<uintptr_t>(data)}; };
  const auto& inner = p.layout.axes[0];
  bool lies = p.layout.rank <= chain::kMaxQuadAxes && inner.size.value() % 4 == 0 &&
              (inner.strides[1] == 0 || p.split % 4 == 0) && p.dtype != PTERUN_INT32 &&
              HasQuads(p.layout, 0, address(p.output), BytesOf(p.dtype));
  for (int i = 0; i < p.input_count; ++i) {
    const chain::Input& input = p.inputs[i];
    lies &=
        input.repeats || HasQuads(p.layout, chain::kFirstInput + i,
                                  address(input.data) + input.offset * input.bytes, input.bytes);
  }
  return lies;
}

void LaunchOnQuads(Work& work, const chain::Arguments<PTERUN_MAX_RANK>& p) {
  chain::Arguments<chain::kMaxQuadAxes> quads{
      p.output, p.dtype, p.input_count, p.split, {}, Shortened<chain::kMaxQuadAxes>(p.layout),
      p.program};
  std::ranges::copy(p.inputs, quads.inputs);
  auto& inner = quads.layout.axes[0];
  quads.layout.count /= 4;
  inner.size = Divisor(inner.size.value() / 4);
  for (int64_t& stride : inner.strides) stride *= 4;
  work.Launch(kChainQuads, GridFor(kChainQuads, quads.layout.count), quads);
}

}  // namespace

Operand Formula::Constant(double number) const {
  return {Kind::kConstant, is_integer ? Truncate(number) : BitCast<uint32_t>(float(number))};
}

Operand Formula::Add(Op op, Operand a, Operand b, Operand c) {
  terms.push_back({op, {a, b, c}});
  return {Kind::kTerm, std::ssize(terms) - 1};
}

Operand Formula::Cast(Operand value, DType dtype) {
  if (dtype == (is_integer ? PTERUN_INT64 : PTERUN_FLOAT32)) return value;
  if (dtype == PTERUN_BOOL) return Add(Op::kNotEqual, value, Constant(0));
  if (dtype == PTERUN_FLOAT16) return Add(Op::kToFloat16, value);
  if (dtype == PTERUN_BFLOAT16) return Add(Op::kToBFloat16, value);
  return Add(Op::kCast, value, Constant(dtype));
}

void Formula::Return(Operand value) {
  if (value.kind != Kind::kTerm || value.value + 1 != std::ssize(terms)) Add(Op::kCopy, value);
}

bool Formula::SuitsQuads() const {
  return !is_integer && std::ranges::all_of(terms, chain::SuitsQuads, &Term::op);
}

std::optional<chain::Program> Formula::Assemble(size_t input_count) const {
  if (input_count > chain::kMaxInputs || terms.size() > chain::kMaxSteps) return std::nullopt;
  chain::Program program{int32_t(terms.size()), {}};
  // The last step that reads each slot as it stands, and the same for each term.
  int busy_until[chain::kSlots] = {}, last_read[chain::kMaxSteps] = {};
  for (int index = 0; index < program.count; ++index) {
    for (const auto& [kind, value] : terms[index].operands) {
      if (kind != Kind::kConstant) (kind == Kind::kInput ? busy_until : last_read)[value] = index;
    }
  }
  for (int index = 0; index < program.count; ++index) {
    chain::Step& step = program.steps[index];
    step.op = terms[index].op;
    for (int i = 0; i < 3; ++i) {
      const auto& [kind, value] = terms[index].operands[i];
      step.constants[i] = Bits(value);
      step.operands[i] = kind == Kind::kConstant ? chain::kConstant
                         : kind == Kind::kInput  ? uint8_t(value)
                         : value + 1 == index    ? chain::kPrevious
                                                 : program.steps[value].result;
    }
    step.result = chain::kPrevious;
    if (last_read[index] <= index + 1) continue;
    int* const free = std::ranges::min_element(busy_until);
    if (*free > index) return std::nullopt;
    *free = last_read[index];
    step.result = uint8_t(free - busy_until);
  }
  return program;
}

std::vector<int64_t> Formula::Write() const {
  std::vector<int64_t> numbers;
  for (const Term& term : terms) {
    numbers.push_back(int64_t(term.op));
    for (const auto& [kind, value] : term.operands) {
      numbers.push_back(int64_t(kind));
      numbers.push_back(value);
    }
  }
  return numbers;
}

Formula Formula::Read(const Argument& list, bool is_integer, size_t input_count) {
  if (list.count() == 0 || list.count() % kNumbersInTerm != 0) {
    Fail(list.count(), " numbers are no list of terms");
  }
  Formula formula{is_integer};
  for (size_t at = 0; at < list.count(); at += kNumbersInTerm) {
    const size_t index = formula.terms.size();
    const int64_t op = list[at].integer();
    if (op != uint8_t(op) || !(is_integer ? chain::SuitsIntegers : chain::SuitsFloats)(Op(op))) {
      Fail("term ", index, " has the unknown operation ", op);
    }
    Term& term = formula.terms.emplace_back(Term{Op(op), {}});
    for (size_t i = 0; i < 3; ++i) {
      const int64_t kind = list[at + 1 + 2 * i].integer(), value = list[at + 2 + 2 * i].integer();
      const bool exists = kind == int64_t(Kind::kConstant) ||
                          (kind == int64_t(Kind::kInput) && uint64_t(value) < input_count) ||
                          (kind == int64_t(Kind::kTerm) && uint64_t(value) < index);
      if (!exists) Fail("term ", index, " reads what does not exist");
      term.operands[i] = {Kind(kind), value};
    }
  }
  return formula;
}

void RunFormula(Work& work, const Formula& formula, const Tensor& output,
                std::span<const FormulaInput> inputs, const Joint& joint) {
  const std::optional<chain::Program> program = formula.Assemble(inputs.size());
  if (!program) Fail(formula.terms.size(), " terms on ", inputs.size(), " inputs are too many");
  if (work.is_planning() || Numel(output) == 0) return;

  Tensor operands[chain::kOperands] = {output, Broadcast(joint.positions, Sizes(output))};
  for (size_t i = 0; i < inputs.size(); ++i) {
    operands[chain::kFirstInput + i] = Broadcast(inputs[i].tensor, Sizes(output));
  }
  chain::Arguments<PTERUN_MAX_RANK> p{
      output.data,
      output.dtype,
      int32_t(inputs.size()),
      joint.split,
      {},
      StridedInOrder<chain::kOperands>({operands, chain::kFirstInput + inputs.size()},
                                       MemoryOrder(output)),
      *program};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [tensor, side, offset] = inputs[i];
    const bool repeats = p.layout.axes[0].strides[chain::kFirstInput + i] == 0;
    p.inputs[i] = {tensor.data, offset, tensor.dtype, side, uint8_t(BytesOf(tensor.dtype)),
                   repeats};
  }
  if (formula.SuitsQuads() && LiesInQuads(p)) return LaunchOnQuads(work, p);
  const auto& kernel = formula.is_integer ? kChainIntegers : kChainFloats;
  work.Launch(kernel, GridFor(kernel, p.layout.count), p);
}

}  // namespace pterun::cuda
