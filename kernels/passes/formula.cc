#include "kernels/passes/formula.h"

#include <cmath>

namespace pterun::cpu {
namespace {

using enum chain::Op;
using Term = Formula::Term;
using Terms = std::vector<Term>;

Term With(chain::Op op, double constant) { return {op, Formula::kNoTensor, float(constant)}; }

struct BinaryOperator {
  CpuOperatorName name;
  chain::Op op;
};

constexpr BinaryOperator kBinaryOperators[] = {
    {"aten::add.Scalar_out", kAdd},
    {"aten::add.out", kAdd},
    {"aten::div.Scalar_out", kDivide},
    {"aten::div.out", kDivide},
    {"aten::maximum.out", kMaximum},
    {"aten::minimum.out", kMinimum},
    {"aten::mul.Scalar_out", kMultiply},
    {"aten::mul.out", kMultiply},
    {"aten::rsub.Scalar_out", kSubtractFrom},
    {"aten::sub.Scalar_out", kSubtract},
    {"aten::sub.out", kSubtract},
};

constexpr BinaryOperator kComparisons[] = {
    {"aten::eq.Scalar_out", kIsEqual},   {"aten::eq.Tensor_out", kIsEqual},
    {"aten::ne.Scalar_out", kIsUnequal}, {"aten::ne.Tensor_out", kIsUnequal},
    {"aten::ge.Scalar_out", kIsAtLeast}, {"aten::ge.Tensor_out", kIsAtLeast},
    {"aten::gt.Scalar_out", kIsGreater}, {"aten::gt.Tensor_out", kIsGreater},
    {"aten::le.Scalar_out", kIsAtMost},  {"aten::le.Tensor_out", kIsAtMost},
    {"aten::lt.Scalar_out", kIsLess},    {"aten::lt.Tensor_out", kIsLess},
};

bool IsCast(const Node& node) {
  return node.Calls("aten::_to_copy.out") || node.Calls("dim_order_ops::_to_dim_order_copy.out");
}

class Translator {
 public:
  Translator(const Graph& graph, const Node& node, DType dtype)
      : graph_(graph), node_(node), input_(node.inputs[0]), dtype_(dtype) {}

  std::optional<Formula> Translate() const {
    const ValueId result = node_.outputs[0];
    if (node_.Calls("quantized_decomposed::dequantize_per_tensor.out")) {
      return IsBytes(input_) && IsReal(result) ? Dequantize() : std::nullopt;
    }
    if (node_.Calls("quantized_decomposed::quantize_per_tensor.out")) {
      return IsReal(input_) && IsBytes(result) ? Quantize() : std::nullopt;
    }
    if (IsCast(node_)) return IsReal(result) ? Widen() : std::nullopt;
    if (node_.Calls("aten::isnan.out") && IsReal(input_) && IsBool(result)) {
      return Formula{input_, {{kIsUnequal, input_}}};
    }
    for (const auto& [name, op] : kComparisons) {
      if (node_.Calls(name) && IsReal(input_) && IsBool(result)) return Binary(op);
    }
    if (node_.Calls("aten::where.self_out") && IsBool(input_) && IsReal(result)) return Choice();
    if (!IsReal(input_) || !IsReal(result)) return std::nullopt;
    if (const std::optional<Terms> terms = Unary()) return Formula{input_, *terms};
    for (const auto& [name, op] : kBinaryOperators) {
      if (node_.Calls(name)) return Binary(op);
    }
    return std::nullopt;
  }

 private:
  bool IsReal(ValueId id) const { return graph_.DTypeOf(id) == dtype_; }
  bool IsBool(ValueId id) const { return graph_.DTypeOf(id) == PTERUN_BOOL; }
  bool IsBytes(ValueId id) const {
    return graph_.DTypeOf(id) == PTERUN_INT8 || graph_.DTypeOf(id) == PTERUN_UINT8;
  }
  // NaN unless the argument is a constant number.
  double Number(const char* name) const { return graph_.Number(node_.input(name)).value_or(NAN); }

  std::optional<Terms> Unary() const {
    if (node_.Calls("aten::abs.out")) return Terms{{kAbs}};
    if (node_.Calls("aten::cos.out")) return Terms{{kCos}};
    if (node_.Calls("aten::erf.out")) return Terms{{kErf}};
    if (node_.Calls("aten::exp.out")) return Terms{{kExp}};
    if (node_.Calls("aten::log.out")) return Terms{{kLog}};
    if (node_.Calls("aten::log1p.out")) return Terms{{kLog1p}};
    if (node_.Calls("aten::neg.out")) return Terms{With(kMultiply, -1)};
    if (node_.Calls("aten::reciprocal.out")) return Terms{With(kDivideInto, 1)};
    if (node_.Calls("aten::relu.out")) return Terms{With(kAtLeast, 0)};
    if (node_.Calls("aten::rsqrt.out")) return Terms{{kSqrt}, With(kDivideInto, 1)};
    if (node_.Calls("aten::sigmoid.out")) return Terms{{kSigmoid}};
    if (node_.Calls("aten::sin.out")) return Terms{{kSin}};
    if (node_.Calls("aten::sqrt.out")) return Terms{{kSqrt}};
    if (node_.Calls("aten::tanh.out")) return Terms{{kTanh}};
    // In half precision, the rounding that a chain leaves out could move these by a whole step.
    if (dtype_ == PTERUN_FLOAT32) {
      if (node_.Calls("aten::ceil.out")) return Terms{{kCeil}};
      if (node_.Calls("aten::floor.out")) return Terms{{kFloor}};
      if (node_.Calls("aten::round.out")) return Terms{{kRound}};
      if (node_.Calls("aten::sign.out")) return Terms{{kSign}};
      if (node_.Calls("aten::trunc.out")) return Terms{{kTruncate}};
    }
    if (node_.Calls("aten::clamp.Tensor_out")) return ClampToTensors();
    if (node_.Calls("aten::gelu.out")) {
      const std::string_view approximation = graph_.String(node_.input("approximate"));
      if (approximation == "none") return Terms{{kGelu}};
      if (approximation == "tanh") return Terms{{kGeluTanh}};
    }
    if (node_.Calls("aten::leaky_relu.out") && !std::isnan(Number("negative_slope"))) {
      return Terms{With(kLeak, Number("negative_slope"))};
    }
    if (node_.Calls("aten::pow.Tensor_Scalar_out")) {
      const double exponent = Number("exponent");
      if (exponent == 2 || exponent == 3) return Terms(size_t(exponent) - 1, {kMultiply, input_});
      if (exponent == 0.5) return Terms{{kSqrt}};
      if (exponent == -0.5) return Terms{{kSqrt}, With(kDivideInto, 1)};
      if (exponent == -1) return Terms{With(kDivideInto, 1)};
    }
    const std::optional<Bounds> bounds = BoundsOf(node_);
    if (!bounds) return std::nullopt;
    Terms terms;
    for (const auto& [op, bound] :
         {std::pair(kAtLeast, bounds->min), std::pair(kAtMost, bounds->max)}) {
      if (graph_.IsNone(bound)) continue;
      const double number = graph_.Number(bound).value_or(NAN);
      if (std::isnan(number)) return std::nullopt;
      terms.push_back(With(op, number));
    }
    return terms;
  }

  std::optional<Terms> ClampToTensors() const {
    Terms terms;
    for (const auto& [op, name] : {std::pair(kMaximum, "min"), std::pair(kMinimum, "max")}) {
      const ValueId bound = node_.input(name);
      if (graph_.IsNone(bound)) continue;
      if (!IsReal(bound)) return std::nullopt;
      terms.push_back({op, bound});
    }
    return terms.empty() ? std::nullopt : std::optional(terms);
  }

  // Any byte but zero is a true bool.
  std::optional<Formula> Widen() const {
    if (dtype_ != PTERUN_FLOAT32 || !(IsBool(input_) || IsBytes(input_))) return std::nullopt;
    return Formula{input_, {IsBool(input_) ? With(kIsUnequal, 0) : With(kMultiply, 1)}};
  }

  std::optional<Formula> Binary(chain::Op op) const {
    const bool has_alpha = op == kAdd || op == kSubtract || op == kSubtractFrom;
    if (has_alpha && Number("alpha") != 1) return std::nullopt;
    const ValueId other = node_.input("other");
    if (const auto number = Immediate(other, input_)) return Formula{input_, {With(op, *number)}};
    if (!IsReal(other)) return std::nullopt;
    if (const auto number = Immediate(input_, other)) {
      return Formula{other, {With(*Mirrored(op), *number)}};
    }
    return Formula{input_, {{op, other}}};
  }

  const Node* Source(ValueId id) const {
    const int index = graph_.DefinitionInBlockOf(int(&node_ - graph_.nodes.data()), id);
    return index >= 0 && graph_.ReadsStableValues(graph_.nodes[index]) ? &graph_.nodes[index]
                                                                       : nullptr;
  }

  // where(x > 0, x, slopes * x), as the exporter writes a PReLU.
  std::optional<Formula> Leak() const {
    const ValueId x = node_.input("self");
    const Node *test = Source(input_), *product = Source(node_.input("other"));
    if (!test || !test->Calls("aten::gt.Scalar_out") || test->input("self") != x || !IsReal(x) ||
        graph_.Number(test->input("other")) != 0.0 || !product ||
        !product->Calls("aten::mul.out") || std::ranges::count(product->inputs, x) != 1) {
      return std::nullopt;
    }
    const ValueId slopes = product->inputs[product->inputs[0] == x];
    if (!IsReal(slopes)) return std::nullopt;
    return Formula{x, {{kLeak, slopes}}, /*stands_for_several=*/true};
  }

  std::optional<Formula> Choice() const {
    if (const std::optional<Formula> leak = Leak()) return leak;
    Terms terms{{kTest}};
    for (const auto& [op, name] : {std::pair(kLoad, "self"), std::pair(kElse, "other")}) {
      const ValueId id = node_.input(name);
      if (!IsReal(id)) return std::nullopt;
      const std::optional<double> number = Immediate(id, input_);
      terms.push_back(number ? With(op, *number) : Term{op, id});
    }
    return Formula{input_, terms};
  }

  // A constant of one element, if broadcasting with it adds no axes to `other`.
  std::optional<double> Immediate(ValueId id, ValueId other) const {
    const Shape *own = graph_.ShapeOf(id), *others = graph_.ShapeOf(other);
    if (own && own->sizes.size() > (others ? others->sizes.size() : 0)) return std::nullopt;
    return graph_.OneNumber(id);
  }

  // A call that its operator would refuse is left for it to refuse.
  bool HasParameters(ValueId bytes) const {
    return dtype_ == PTERUN_FLOAT32 && !std::isnan(Number("scale") + Number("zero_point")) &&
           Number("dtype") == *graph_.DTypeOf(bytes);
  }

  std::optional<Formula> Dequantize() const {
    const bool fits_output =
        graph_.IsNone(node_.input("out_dtype")) || Number("out_dtype") == dtype_;
    if (!HasParameters(input_) || !fits_output) return std::nullopt;
    return Formula{input_,
                   {With(kSubtract, Number("zero_point")), With(kMultiply, Number("scale"))}};
  }

  std::optional<Formula> Quantize() const {
    const double lowest = graph_.OutputDType(node_) == PTERUN_INT8 ? INT8_MIN : 0;
    const double min = Number("quant_min"), max = Number("quant_max");
    if (!HasParameters(node_.outputs[0]) || !(lowest <= min && min <= max && max < lowest + 256)) {
      return std::nullopt;
    }
    return Formula{input_,
                   {With(kMultiply, 1 / float(Number("scale"))),
                    {kRoundToQuantize},
                    With(kAdd, Number("zero_point")),
                    With(kAtLeast, min),
                    With(kAtMost, max)}};
  }

  const Graph& graph_;
  const Node& node_;
  const ValueId input_;
  const DType dtype_;
};

}  // namespace

std::optional<Bounds> BoundsOf(const Node& node) {
  if (node.Calls("aten::clamp.out")) return Bounds{node.input("min"), node.input("max")};
  if (node.Calls("aten::hardtanh.out")) return Bounds{node.input("min_val"), node.input("max_val")};
  return std::nullopt;
}

std::optional<Bounds> PlainBoundsOf(Graph& graph, const Node& node) {
  if (node.Calls("aten::relu.out")) return Bounds{graph.AddDouble(0), graph.None()};
  const auto is_plain = [&](ValueId bound) {
    return graph.IsNone(bound) || !std::isnan(graph.Number(bound).value_or(NAN));
  };
  const std::optional<Bounds> bounds = BoundsOf(node);
  return bounds && is_plain(bounds->min) && is_plain(bounds->max) ? bounds : std::nullopt;
}

std::optional<chain::Op> Mirrored(chain::Op op) {
  switch (op) {
    case kAdd:
    case kIsEqual:
    case kIsUnequal:
    case kMaximum:
    case kMinimum:
    case kMultiply: return op;
    case kIsGreater: return kIsLess;
    case kIsLess: return kIsGreater;
    case kIsAtLeast: return kIsAtMost;
    case kIsAtMost: return kIsAtLeast;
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
  if (!(node.Has(traits::kElementwise) || IsCast(node)) || node.outputs.size() != 1) return {};
  return Translator(graph, node, dtype).Translate();
}

ValueId AddSteps(Graph& graph, std::span<const chain::Step> steps) {
  std::vector<ValueId> numbers;
  for (const auto& [op, slot, constant] : steps) {
    numbers.insert(numbers.end(),
                   {graph.AddInt(int64_t(op)), graph.AddInt(slot), graph.AddDouble(constant)});
  }
  return graph.AddList(numbers);
}

}  // namespace pterun::cpu
