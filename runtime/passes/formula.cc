#include "runtime/passes/formula.h"

#include <cmath>
#include <map>

#include "runtime/passes/rewrite.h"

namespace pterun {
namespace {

using enum chain::Op;
using Term = Formula::Term;
using Terms = std::vector<Term>;

Term With(chain::Op op, double constant) { return {op, Formula::kNoTensor, float(constant)}; }

class Translator {
 public:
  Translator(const Graph& graph, const Node& node, DType dtype)
      : graph_(graph), node_(node), in_(node.inputs), dtype_(dtype) {}

  std::optional<Formula> Translate() const {
    const ValueId result = node_.outputs[0];
    if (node_.Calls("quantized_decomposed::dequantize_per_tensor.out")) {
      return IsBytes(in_[0]) && IsReal(result) ? Dequantize() : std::nullopt;
    }
    if (node_.Calls("quantized_decomposed::quantize_per_tensor.out")) {
      return IsReal(in_[0]) && IsBytes(result) ? Quantize() : std::nullopt;
    }
    if (!IsReal(in_[0]) || !IsReal(result)) return std::nullopt;
    if (const std::optional<Terms> terms = Unary()) return Formula{in_[0], *terms};
    return Binary();
  }

 private:
  bool IsReal(ValueId id) const { return HasDType(graph_, id, dtype_); }
  bool IsBytes(ValueId id) const {
    return HasDType(graph_, id, PTERUN_INT8) || HasDType(graph_, id, PTERUN_UINT8);
  }
  // NaN unless the input is a constant number.
  double Number(int input) const { return graph_.ConstantNumber(in_[input]).value_or(NAN); }

  std::optional<Terms> Unary() const {
    static const std::map<std::string_view, Terms> kPlain = {
        {"aten::abs.out", {{kAbs}}},
        {"aten::erf.out", {{kErf}}},
        {"aten::exp.out", {{kExp}}},
        {"aten::neg.out", {With(kMultiply, -1)}},
        {"aten::reciprocal.out", {With(kDivideInto, 1)}},
        {"aten::relu.out", {With(kAtLeast, 0)}},
        {"aten::rsqrt.out", {{kSqrt}, With(kDivideInto, 1)}},
        {"aten::sigmoid.out", {{kSigmoid}}},
        {"aten::sqrt.out", {{kSqrt}}},
        {"aten::tanh.out", {{kTanh}}},
    };
    if (const auto found = kPlain.find(node_.op->name); found != kPlain.end()) return found->second;
    if (node_.Calls("aten::gelu.out")) {
      const std::string& approximation = graph_.values[in_[1]].string;
      if (approximation == "none") return Terms{{kGelu}};
      if (approximation == "tanh") return Terms{{kGeluTanh}};
    } else if (node_.Calls("aten::leaky_relu.out") && !std::isnan(Number(1))) {
      return Terms{With(kLeak, Number(1))};
    } else if (node_.Calls("aten::pow.Tensor_Scalar_out") && (Number(1) == 2 || Number(1) == 3)) {
      return Terms(size_t(Number(1)) - 1, {kMultiply, in_[0]});
    } else if (node_.Calls("aten::clamp.out") || node_.Calls("aten::hardtanh.out")) {
      Terms terms;
      for (const int bound : {1, 2}) {
        if (graph_.IsNone(in_[bound])) continue;
        if (std::isnan(Number(bound))) return std::nullopt;
        terms.push_back(With(bound == 1 ? kAtLeast : kAtMost, Number(bound)));
      }
      return terms;
    }
    return std::nullopt;
  }

  std::optional<Formula> Binary() const {
    static const std::map<std::string_view, chain::Op> kOps = {
        {"aten::add.Scalar_out", kAdd},
        {"aten::add.out", kAdd},
        {"aten::div.Scalar_out", kDivide},
        {"aten::div.out", kDivide},
        {"aten::mul.Scalar_out", kMultiply},
        {"aten::mul.out", kMultiply},
        {"aten::rsub.Scalar_out", kSubtractFrom},
        {"aten::sub.Scalar_out", kSubtract},
        {"aten::sub.out", kSubtract},
    };
    const auto found = kOps.find(node_.op->name);
    if (found == kOps.end() || (in_.size() > 2 && Number(2) != 1)) return std::nullopt;
    const chain::Op op = found->second;
    if (const auto number = Immediate(in_[1], in_[0])) return Formula{in_[0], {With(op, *number)}};
    if (!IsReal(in_[1])) return std::nullopt;
    if (const auto number = Immediate(in_[0], in_[1])) {
      return Formula{in_[1], {With(*Mirrored(op), *number)}};
    }
    return Formula{in_[0], {{op, in_[1]}}};
  }

  // A constant of one element, if broadcasting with it adds no axes to `other`.
  std::optional<double> Immediate(ValueId id, ValueId other) const {
    const DeclaredShape *own = ShapeOf(graph_, id), *others = ShapeOf(graph_, other);
    if (own && own->sizes.size() > (others ? others->sizes.size() : 0)) return std::nullopt;
    return OneNumber(graph_, id);
  }

  // Both take (input, scale, zero point, min, max, dtype...). A call that its operator would refuse
  // is left for it to refuse.
  bool HasParameters(ValueId bytes) const {
    return dtype_ == PTERUN_FLOAT32 && !std::isnan(Number(1) + Number(2)) &&
           Number(5) == graph_.tensor(bytes)->dtype;
  }

  std::optional<Formula> Dequantize() const {
    if (!HasParameters(in_[0]) || !(graph_.IsNone(in_[6]) || Number(6) == dtype_)) return {};
    return Formula{in_[0], {With(kSubtract, Number(2)), With(kMultiply, Number(1))}};
  }

  std::optional<Formula> Quantize() const {
    const double lowest = HasDType(graph_, node_.outputs[0], PTERUN_INT8) ? INT8_MIN : 0;
    const double min = Number(3), max = Number(4);
    if (!HasParameters(node_.outputs[0]) || !(lowest <= min && min <= max && max < lowest + 256)) {
      return std::nullopt;
    }
    return Formula{in_[0],
                   {With(kMultiply, 1 / float(Number(1))),
                    {kRoundToQuantize},
                    With(kAdd, Number(2)),
                    With(kAtLeast, min),
                    With(kAtMost, max)}};
  }

  const Graph& graph_;
  const Node& node_;
  const std::vector<ValueId>& in_;
  const DType dtype_;
};

}  // namespace

std::optional<chain::Op> Mirrored(chain::Op op) {
  switch (op) {
    case kAdd:
    case kMultiply: return op;
    case kSubtract: return kSubtractFrom;
    case kSubtractFrom: return kSubtract;
    case kDivide: return kDivideInto;
    default: return std::nullopt;
  }
}

std::vector<ValueId> Formula::Reads() const {
  std::vector reads{start};
  for (const Term& term : terms) {
    if (term.tensor != kNoTensor && term.tensor != start) reads.push_back(term.tensor);
  }
  return reads;
}

std::optional<Formula> FormulaOf(const Graph& graph, const Node& node, DType dtype) {
  if (node.kind != Node::Kind::kCall || node.inputs.empty() || node.outputs.size() != 1) return {};
  return Translator(graph, node, dtype).Translate();
}

ValueId AddSteps(Graph& graph, std::span<const chain::Step> steps) {
  std::vector<ValueId> numbers;
  for (const auto& [op, slot, constant] : steps) {
    numbers.insert(numbers.end(),
                   {graph.AddInt(int64_t(op)), graph.AddInt(slot), graph.AddDouble(constant)});
  }
  return graph.AddList(std::move(numbers));
}

}  // namespace pterun
