#include <array>
#include <cmath>

#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// Recognizes the two ways in which models write a rotary position embedding, walking back from the
// last call. The others become dead code, unless something else reads them.
class Matcher {
 public:
  Matcher(Graph& graph, int last) : graph_(graph), last_(last), node_(graph.nodes[last]) {}

  // stack([x * cos - y * sin, x * sin + y * cos], -1), where x, y = input.unbind(-1)
  void FusePairs(const Operator* rotate) {
    const auto parts = JoinedRows(&node_);
    const Node* first = parts ? Source(parts->first) : nullptr;
    const Node* second = parts ? Source(parts->second) : nullptr;
    if (!AddsLastAxis(first) || !AddsLastAxis(second)) return;
    const auto real = Terms(first->inputs[0], "aten::sub.out");
    const auto imaginary = Terms(second->inputs[0], "aten::add.out");
    if (!real || !imaginary) return;
    const auto [x, cos, y, sin] = *real;
    const std::optional<ValueId> input = UnboundFrom(x, 0);
    if (!input || UnboundFrom(y, 1) != input || *imaginary != std::array{x, sin, y, cos}) return;
    const ValueId shape = first->Has(traits::kReshape) ? first->input("size") : graph_.None();
    node_ = graph_.CallFor(node_, rotate,
                           {{"input", *input}, {"cos", cos}, {"sin", sin}, {"half_shape", shape}},
                           node_.outputs);
  }

  // input * cos + cat([-input[..., half:], input[..., :half]], -1) * sin
  void FuseHalves(const Operator* rotate) {
    const auto terms = TermsOf(&node_, "aten::add.out");
    if (!terms) return;
    const auto [input, cos, turned, sin] = *terms;
    const auto halves = JoinedRows(Source(turned));
    const Node* negation = halves ? Source(halves->first) : nullptr;
    const int64_t length = LastSize(input);
    if (!negation || !negation->Calls("aten::neg.out") || length % 2 != 0 ||
        SlicedFrom(negation->inputs[0], length / 2, length) != input ||
        SlicedFrom(halves->second, 0, length / 2) != input) {
      return;
    }
    node_ = graph_.CallFor(node_, rotate, {{"input", input}, {"cos", cos}, {"sin", sin}},
                           node_.outputs);
  }

 private:
  bool IsPlain(const Node& node) const {
    const auto is_float32 = [&](ValueId id) {
      return graph_.DTypeOf(id).value_or(PTERUN_FLOAT32) == PTERUN_FLOAT32;
    };
    return graph_.OutputDType(node) == PTERUN_FLOAT32 && graph_.ReadsStableValues(node) &&
           std::ranges::all_of(node.inputs, is_float32);
  }

  const Node* Source(ValueId id) const {
    const int index = graph_.DefinitionInBlockOf(last_, id);
    return index >= 0 && IsPlain(graph_.nodes[index]) ? &graph_.nodes[index] : nullptr;
  }

  // -1 if it is not known.
  int64_t LastSize(ValueId id) const {
    const Shape* shape = graph_.ShapeOf(id);
    return shape && !shape->sizes.empty() ? shape->sizes[shape->sizes.size() - 1] : -1;
  }

  bool IsLastAxis(std::optional<double> axis, ValueId tensor) const {
    const Shape* shape = graph_.ShapeOf(tensor);
    return axis == -1.0 || (shape && axis == shape->sizes.size() - 1.0);
  }

  std::optional<std::pair<ValueId, ValueId>> JoinedRows(const Node* cat) const {
    if (!cat || !cat->Calls("aten::cat.out") || !IsPlain(*cat)) return std::nullopt;
    const std::vector<ValueId>& parts = graph_.Items(cat->input("tensors"));
    if (parts.size() != 2 || !IsLastAxis(graph_.Number(cat->input("dim")), cat->outputs[0])) {
      return std::nullopt;
    }
    return std::pair(parts[0], parts[1]);
  }

  bool AddsLastAxis(const Node* node) const {
    if (!node) return false;
    if (node->Has(traits::kReshape)) return graph_.ItemFromEnd(node->input("size"), 0) == 1.0;
    return node->Calls("aten::unsqueeze_copy.out") &&
           IsLastAxis(graph_.Number(node->input("dim")), node->outputs[0]);
  }

  // The tensors of a * b and c * d, which the call adds or subtracts.
  std::optional<std::array<ValueId, 4>> TermsOf(const Node* sum, const OperatorName& name) const {
    if (!sum || !sum->Calls(name) || !IsPlain(*sum) || graph_.Number(sum->input("alpha")) != 1.0) {
      return std::nullopt;
    }
    std::array<ValueId, 4> factors;
    for (const int side : {0, 1}) {
      const Node* product = Source(sum->inputs[side]);
      if (!product || !product->Calls("aten::mul.out")) return std::nullopt;
      std::ranges::copy(product->inputs, factors.begin() + 2 * side);
    }
    const auto is_tensor = [&](ValueId id) { return graph_.DTypeOf(id).has_value(); };
    return std::ranges::all_of(factors, is_tensor) ? std::optional(factors) : std::nullopt;
  }
  std::optional<std::array<ValueId, 4>> Terms(ValueId id, const OperatorName& name) const {
    return TermsOf(Source(id), name);
  }

  // The tensor of which the value is [..., begin:end].
  std::optional<ValueId> SlicedFrom(ValueId id, int64_t begin, int64_t end) const {
    const Node* slice = Source(id);
    if (!slice || !slice->Calls("aten::slice_copy.Tensor_out")) return std::nullopt;
    const ValueId whole = slice->input("self");
    const auto bound = [&](const char* name, double if_none) {
      const ValueId given = slice->input(name);
      return graph_.IsNone(given) ? if_none : graph_.Number(given).value_or(NAN);
    };
    const double length = double(LastSize(whole));
    const bool fits = IsLastAxis(graph_.Number(slice->input("dim")), whole) &&
                      bound("step", 1) == 1 && bound("start", 0) == double(begin) &&
                      std::min(bound("end", length), length) == double(end);
    return fits ? std::optional(whole) : std::nullopt;
  }

  // The tensor of pairs of which the value is [..., index].
  std::optional<ValueId> UnboundFrom(ValueId id, int64_t index) const {
    const Node* squeeze = Source(id);
    if (!squeeze || !squeeze->Calls("aten::squeeze_copy.dims_out")) return std::nullopt;
    const ValueId axes = squeeze->input("dim"), slice = squeeze->input("self");
    const std::optional<ValueId> pairs = SlicedFrom(slice, index, index + 1);
    const bool fits = pairs && LastSize(*pairs) == 2 && graph_.ShapeOf(*pairs)->sizes.size() >= 2 &&
                      graph_.Items(axes).size() == 1 &&
                      IsLastAxis(graph_.ItemFromEnd(axes, 0), slice);
    return fits ? pairs : std::nullopt;
  }

  Graph& graph_;
  const int last_;
  Node& node_;
};

}  // namespace

void FuseRotations(Graph& graph) {
  const Operator* const pairs = FindOperator(fused::kRotatePairs);
  const Operator* const halves = FindOperator(fused::kRotateHalves);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (pairs) Matcher(graph, index).FusePairs(pairs);
    if (halves) Matcher(graph, index).FuseHalves(halves);
  }
}

}  // namespace pterun::cpu
