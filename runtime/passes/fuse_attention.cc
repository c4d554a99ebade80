#include <cmath>

#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace pterun {
namespace {

// Recognizes attention as exporters decompose it, walking back from its second product:
//
//   scores  = view(bmm(query, key)), scaled, plus a mask
//   weights = softmax(scores), perhaps with zeros for the rows that are all hidden
//   result  = bmm(view(weights), value)
//
// Nothing else may read a step on the way, so that all of them become dead code.
class Matcher {
 public:
  Matcher(Graph& graph, const Usage& usage, Node& product)
      : graph_(graph), usage_(usage), product_(product) {}

  void Fuse(const pterun_operator* attention, bool in_bfloat16) {
    const DeclaredShape* weights = ShapeOf(graph_, product_.inputs[0]);
    if (!weights || weights->sizes.size() != 3) return;
    matrix_ = DimSpan(weights->sizes).last(2);
    const std::optional<ValueId> scores = MatchSoftmax(SkipViews(product_.inputs[0]));
    const Node* first = scores ? MatchScores(*scores) : nullptr;
    if (!first || !usage_.ReadsStableValues(graph_, *first)) return;

    std::vector<ValueId> inputs(fused::kAttentionInputs);
    bool keys_are_rows = false;
    // The kernel applies a scale below 1 before the product. Where the file enlarges the scores,
    // the scale could not stand in for its operands' factors: the product would be the larger.
    const bool takes_factors = scale_ <= 1;
    const ValueId query = takes_factors ? Unscaled(first->inputs[0]) : first->inputs[0];
    const ValueId key = takes_factors ? Unscaled(first->inputs[1]) : first->inputs[1];
    inputs[fused::kQuery] = Unflattened(query);
    inputs[fused::kKey] = Unflattened(key, &keys_are_rows);
    inputs[fused::kValue] = Unflattened(product_.inputs[1]);
    inputs[fused::kKeysAreRows] = graph_.AddBool(keys_are_rows);
    inputs[fused::kInBfloat16] = graph_.AddBool(in_bfloat16);
    inputs[fused::kScoreShape] = shape_ ? *shape_ : graph_.AddNone();
    inputs[fused::kMask] = mask_ ? *mask_ : graph_.AddNone();
    inputs[fused::kScale] = graph_.AddDouble(scale_);
    inputs[fused::kZeroIfHidden] = graph_.AddBool(zero_if_hidden_);
    product_.op = attention;
    product_.inputs = std::move(inputs);
  }

 private:
  // The call that gives a value which has just `reads` readers, if it is in the product's block.
  Node* Source(ValueId id, int reads = 1) const {
    const int index = usage_.DefinitionNear(id, int(&product_ - graph_.nodes.data()));
    if (index < 0 || usage_.reads(id) != reads) return nullptr;
    Node& node = graph_.nodes[index];
    return node.kind == Node::Kind::kCall && node.outputs.size() == 1 ? &node : nullptr;
  }
  Node* Source(ValueId id, std::string_view name, int reads = 1) const {
    Node* node = Source(id, reads);
    return node && node->Calls(name) ? node : nullptr;
  }

  // Whether the value is float32 matrices of scores, in a batch of any shape.
  bool HoldsMatrices(ValueId id) const {
    const DeclaredShape* shape = ShapeOf(graph_, id);
    return HasDType(graph_, id, PTERUN_FLOAT32) && shape && shape->sizes.size() >= 3 &&
           Dims(DimSpan(shape->sizes).last(2)) == matrix_;
  }

  bool HaveOneShape(ValueId a, ValueId b) const {
    const DeclaredShape *first = ShapeOf(graph_, a), *second = ShapeOf(graph_, b);
    return first && second && first->sizes == second->sizes;
  }

  // A view, or an expansion that adds nothing.
  bool Reshapes(const Node& node) const {
    return IsView(node) ||
           (node.Calls("aten::expand_copy.out") && HaveOneShape(node.inputs[0], node.outputs[0]));
  }

  ValueId SkipViews(ValueId id) const {
    for (const Node* node; (node = Source(id)) && Reshapes(*node);) id = node->inputs[0];
    return id;
  }

  bool IsLastAxis(ValueId axis, ValueId tensor) const {
    const std::optional<double> number = graph_.ConstantNumber(axis);
    return number == -1.0 || number == double(ShapeOf(graph_, tensor)->sizes.size() - 1);
  }

  // A constant number, or a constant tensor of one that adds no axes to matrices.
  std::optional<double> Number(ValueId id) const {
    const DeclaredShape* shape = ShapeOf(graph_, id);
    return shape && shape->sizes.size() > 2 ? std::nullopt : OneNumber(graph_, id);
  }

  // What the call multiplies its first input by, if the scale can take that in and stay an ordinary
  // positive number.
  std::optional<double> Factor(const Node& node) const {
    const bool divides = node.Calls("aten::div.out") || node.Calls("aten::div.Scalar_out");
    if (!divides && !node.Calls("aten::mul.out") && !node.Calls("aten::mul.Scalar_out")) return {};
    const double number = Number(node.inputs[1]).value_or(0);
    const double factor = divides ? 1 / number : number;
    const auto is_ordinary = [](double x) { return x > 1e-6 && x < 1e6; };
    if (!is_ordinary(factor) || !is_ordinary(scale_ * factor) ||
        !HasDType(graph_, node.inputs[0], PTERUN_FLOAT32)) {
      return {};
    }
    return factor;
  }

  // Gives the softmax's input.
  std::optional<ValueId> MatchSoftmax(ValueId weights) {
    const Node* where = Source(weights, "aten::where.self_out");
    zero_if_hidden_ = where != nullptr;
    const Node* softmax =
        Source(where ? where->inputs[2] : weights, "aten::_softmax.out", where ? 2 : 1);
    if (!softmax || !HoldsMatrices(weights) || !HoldsMatrices(softmax->inputs[0]) ||
        !IsLastAxis(softmax->inputs[1], softmax->inputs[0]) ||
        (where && !ZeroesHiddenRows(*where, softmax->inputs[0]))) {
      return std::nullopt;
    }
    return softmax->inputs[0];
  }

  // where(not any(not (scores == -inf)), full_like(weights, 0), weights)
  bool ZeroesHiddenRows(const Node& where, ValueId scores) const {
    const Node* zeros = Source(where.inputs[1], "aten::full_like.out");
    const Node* none = Source(where.inputs[0], "aten::logical_not.out");
    const Node* any = none ? Source(none->inputs[0], "aten::any.out") : nullptr;
    const Node* seen = any ? Source(any->inputs[0], "aten::logical_not.out") : nullptr;
    const Node* hidden = seen ? Source(seen->inputs[0], "aten::eq.Scalar_out") : nullptr;
    if (!zeros || !hidden) return false;
    const Value& keeps_axis = graph_.values[any->inputs[2]];
    return zeros->inputs[0] == where.inputs[2] && Number(zeros->inputs[1]) == 0.0 &&
           hidden->inputs[0] == scores && Number(hidden->inputs[1]) == -INFINITY &&
           IsLastAxis(any->inputs[1], scores) && keeps_axis.kind() == PTERUN_KIND_BOOL &&
           keeps_axis.literal.as.boolean;
  }

  // Gives the first product.
  const Node* MatchScores(ValueId scores) {
    const Node* node = Source(scores, zero_if_hidden_ ? 2 : 1);
    if (node && node->Calls("aten::add.out")) {
      const ValueId mask = node->inputs[1];
      const DeclaredShape* shape = ShapeOf(graph_, mask);
      if (Number(node->inputs[2]) != 1.0 || !HaveOneShape(node->inputs[0], scores) || !shape ||
          shape->sizes.empty() || shape->sizes[shape->sizes.size() - 1] != matrix_[1] ||
          !HasDType(graph_, mask, PTERUN_FLOAT32) || !usage_.IsStable(mask)) {
        return nullptr;
      }
      mask_ = mask;
      node = Source(node->inputs[0]);
    }
    for (; node && Factor(*node); node = Source(node->inputs[0])) scale_ *= *Factor(*node);
    if (node && IsView(*node) && usage_.ReadsStableValues(graph_, *node)) {
      shape_ = node->inputs[1];
      node = Source(node->inputs[0]);
    }
    return node && node->Calls("aten::bmm.out") && HoldsMatrices(node->outputs[0]) ? node : nullptr;
  }

  // Moves a factor of the query or the key into the scale.
  ValueId Unscaled(ValueId operand) {
    ValueId* link = &operand;
    Node* node;
    while ((node = Source(*link)) && (Reshapes(*node) || node->Calls("aten::permute_copy.out"))) {
      link = &node->inputs[0];
    }
    if (node && Factor(*node) && usage_.IsStable(node->inputs[0])) {
      scale_ *= *Factor(*node);
      *link = node->inputs[0];
    }
    return operand;
  }

  // Goes back over the views that only regroup a batch of matrices. They copy the matrices if heads
  // lie inside tokens, or if several heads share one.
  ValueId Unflattened(ValueId id, bool* is_transposed = nullptr) const {
    for (const Node* node; (node = Source(id)) && !node->inputs.empty(); id = node->inputs[0]) {
      const DeclaredShape *from = ShapeOf(graph_, node->inputs[0]), *to = ShapeOf(graph_, id);
      if (!from || !to || std::min(from->sizes.size(), to->sizes.size()) < 2 ||
          !usage_.IsStable(node->inputs[0])) {
        break;
      }
      if (is_transposed && SwapsLastAxes(*node)) {
        *is_transposed = !*is_transposed;
      } else if (!Reshapes(*node) ||
                 Dims(DimSpan(from->sizes).last(2)) != DimSpan(to->sizes).last(2)) {
        break;
      }
    }
    return id;
  }

  bool SwapsLastAxes(const Node& node) const {
    if (!node.Calls("aten::permute_copy.out")) return false;
    const int rank = int(graph_.values[node.inputs[1]].items.size());
    for (int back = 0; back < rank; ++back) {
      const int wanted = rank - 1 - (back < 2 ? 1 - back : back);
      if (ItemFromEnd(graph_, node.inputs[1], back) != double(wanted)) return false;
    }
    return rank >= 2;
  }

  Graph& graph_;
  const Usage& usage_;
  Node& product_;
  Dims matrix_;  // Queries and keys.
  std::optional<ValueId> shape_;
  std::optional<ValueId> mask_;
  double scale_ = 1;
  bool zero_if_hidden_ = false;
};

}  // namespace

void FuseAttention(Graph& graph, const Target& target) {
  const pterun_operator* attention = OperatorRegistry().Find(fused::kAttention);
  if (!attention) return;
  const Usage usage(graph);
  for (Node& node : graph.nodes) {
    if (node.Calls("aten::bmm.out") && PackableOutput(graph, node) == PTERUN_FLOAT32) {
      Matcher(graph, usage, node).Fuse(attention, target.precision == PTERUN_PRECISION_BF16);
    }
  }
}

}  // namespace pterun
