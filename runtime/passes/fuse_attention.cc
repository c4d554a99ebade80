#include <cmath>
#include <utility>

#include "runtime/graph/usage.h"
#include "runtime/passes/passes.h"
#include "runtime/registry/registry.h"

namespace pterun {
namespace {

// Of a sum of a constant bias and a constant mask, which is kept.
constexpr int64_t kMostElements = 1 << 20;

bool IsFloat32(const Graph& graph, ValueId id) {
  return graph.tensor(id) && graph.tensor(id)->dtype == PTERUN_FLOAT32;
}

// Null for a value that is no tensor, and for a backend's intermediate results.
const DeclaredShape* ShapeOf(const Graph& graph, ValueId id) {
  const TensorValue* tensor = graph.tensor(id);
  return tensor && tensor->shape ? &*tensor->shape : nullptr;
}

// Recognizes attention as exporters decompose it, walking back from its second product:
//
//   scores  = view(bmm(query, key)), scaled, and then plus a bias and a mask, or partly filled
//   weights = softmax(scores), perhaps with zeros for the rows that are all hidden
//   result  = bmm(view(weights), value)
//
// Nothing else may read a step on the way, so that all of them become dead code.
class Matcher {
 public:
  Matcher(Graph& graph, const Usage& usage, Node& product)
      : graph_(graph), usage_(usage), product_(product) {}

  // Gives the calls that must come before it.
  std::vector<Node> Fuse(bool in_bfloat16) {
    const ValueId probabilities = product_.input("self"), value = product_.input("mat2");
    const DeclaredShape* weights = ShapeOf(graph_, probabilities);
    if (!weights || weights->sizes.size() != 3) return {};
    matrix_ = DimSpan(weights->sizes).last(2);
    const std::optional<ValueId> scores = MatchSoftmax(SkipViews(probabilities));
    const Node* first = scores ? MatchScores(*scores) : nullptr;
    const pterun_operator* attention =
        Find(is_filled_ ? OperatorName("pterun::filled_attention") : "pterun::attention");
    if (!first || !attention || !usage_.ReadsStableValues(graph_, *first)) return {};

    // The kernel applies a scale below 1 before the product. Where the file enlarges the scores,
    // the scale could not stand in for its operands' factors: the product would be the larger.
    ValueId query = first->input("self"), key = first->input("mat2");
    if (scale_ <= 1) {
      query = Unscaled(query);
      key = Unscaled(key);
    }
    bool keys_are_rows = false;
    Node call = product_;
    call.op = attention;
    call.inputs.assign(attention->input_count, graph_.AddNone());
    call.input("query") = Unflattened(query);
    call.input("key") = Unflattened(key, &keys_are_rows);
    call.input("value") = Unflattened(value);
    call.input("keys_are_rows") = graph_.AddBool(keys_are_rows);
    if (shape_) call.input("score_shape") = *shape_;
    if (mask_) call.input("mask") = *mask_;
    call.input("scale") = graph_.AddDouble(scale_);
    call.input("zero_if_hidden") = graph_.AddBool(zero_if_hidden_);
    call.input("allows_bfloat16") = graph_.AddBool(in_bfloat16);
    product_ = std::move(call);
    return preceding_;
  }

 private:
  static const pterun_operator* Find(const OperatorName& name) {
    return OperatorRegistry().Find(name.name);
  }

  // Gives its float32 result.
  ValueId Precede(Node call) {
    call.outputs = {graph_.AddTensor(Value::Role::kComputed, {PTERUN_FLOAT32, std::nullopt})};
    return preceding_.emplace_back(std::move(call)).outputs[0];
  }

  // The call that gives a value which has just `reads` readers, if it is in the product's block.
  Node* Source(ValueId id, int reads = 1) const {
    const int index = usage_.DefinitionNear(id, int(&product_ - graph_.nodes.data()));
    if (index < 0 || usage_.reads(id) != reads) return nullptr;
    Node& node = graph_.nodes[index];
    return node.kind == Node::Kind::kCall && node.outputs.size() == 1 ? &node : nullptr;
  }
  Node* Source(ValueId id, const OperatorName& name, int reads = 1) const {
    Node* node = Source(id, reads);
    return node && node->Calls(name) ? node : nullptr;
  }

  // Whether the value is float32 matrices of scores, in a batch of any shape.
  bool HoldsMatrices(ValueId id) const {
    const DeclaredShape* shape = ShapeOf(graph_, id);
    return IsFloat32(graph_, id) && shape && shape->sizes.size() >= 3 &&
           Dims(DimSpan(shape->sizes).last(2)) == matrix_;
  }

  bool HaveOneShape(ValueId a, ValueId b) const {
    const DeclaredShape *first = ShapeOf(graph_, a), *second = ShapeOf(graph_, b);
    return first && second && first->sizes == second->sizes;
  }

  // Whether it moves only axes of size 1, as those around an einsum do.
  bool KeepsOrder(const Node& permute) const {
    const DeclaredShape* shape = ShapeOf(graph_, permute.input("self"));
    if (!shape) return false;
    double last = -1;
    for (const ValueId id : graph_.values[permute.input("dims")].items) {
      const double axis = graph_.ConstantNumber(id).value_or(-1);
      if (!(axis >= 0 && axis < shape->sizes.size())) return false;
      if (shape->sizes[int(axis)] != 1 && std::exchange(last, axis) >= axis) return false;
    }
    return true;
  }

  // Whether its result has its input's elements, in their order.
  bool Reshapes(const Node& node) const {
    return node.Has(traits::kReshape) || node.Calls("aten::unsqueeze_copy.out") ||
           (node.Calls("aten::permute_copy.out") && KeepsOrder(node)) ||
           (node.Calls("aten::expand_copy.out") && HaveOneShape(node.inputs[0], node.outputs[0]));
  }

  ValueId SkipViews(ValueId id) const {
    while (Source(id) && Reshapes(*Source(id))) id = Source(id)->inputs[0];
    return id;
  }

  bool IsLastAxis(ValueId axis, ValueId tensor) const {
    const std::optional<double> number = graph_.ConstantNumber(axis);
    return number == -1.0 || number == double(ShapeOf(graph_, tensor)->sizes.size() - 1);
  }

  // A constant number, or a constant tensor of one that adds no axes to matrices.
  std::optional<double> Number(ValueId id) const {
    const DeclaredShape* shape = ShapeOf(graph_, id);
    if (!graph_.tensor(id)) return graph_.ConstantNumber(id);
    if (!graph_.IsConstant(id) || !IsFloat32(graph_, id)) return std::nullopt;
    if (shape->sizes.size() > 2 || Product(shape->sizes) != 1) return std::nullopt;
    const TensorValue& tensor = *graph_.tensor(id);
    return *reinterpret_cast<const float*>(tensor.storage->bytes().data() + tensor.byte_offset);
  }

  // What the call multiplies its first input by, if the scale can take that in and stay an ordinary
  // positive number.
  std::optional<double> Factor(const Node& node) const {
    const bool divides = node.Calls("aten::div.out") || node.Calls("aten::div.Scalar_out");
    if (!divides && !node.Calls("aten::mul.out") && !node.Calls("aten::mul.Scalar_out")) return {};
    const double number = Number(node.input("other")).value_or(0);
    const double factor = divides ? 1 / number : number;
    const auto is_ordinary = [](double x) { return x > 1e-6 && x < 1e6; };
    if (!is_ordinary(factor) || !is_ordinary(scale_ * factor) ||
        !IsFloat32(graph_, node.input("self"))) {
      return {};
    }
    return factor;
  }

  // Gives the softmax's input.
  std::optional<ValueId> MatchSoftmax(ValueId weights) {
    const Node* where = Source(weights, "aten::where.self_out");
    zero_if_hidden_ = where != nullptr;
    const Node* softmax =
        Source(where ? where->input("other") : weights, "aten::_softmax.out", where ? 2 : 1);
    if (!softmax || !HoldsMatrices(weights) || !HoldsMatrices(softmax->input("self")) ||
        !IsLastAxis(softmax->input("dim"), softmax->input("self")) ||
        (where && !ZeroesHiddenRows(*where, softmax->input("self")))) {
      return std::nullopt;
    }
    return softmax->input("self");
  }

  // where(not any(not (scores == -inf)), full_like(weights, 0), weights)
  bool ZeroesHiddenRows(const Node& where, ValueId scores) const {
    const Node* zeros = Source(where.input("self"), "aten::full_like.out");
    const Node* none = Source(where.input("condition"), "aten::logical_not.out");
    const Node* any = none ? Source(none->input("self"), "aten::any.out") : nullptr;
    const Node* seen = any ? Source(any->input("self"), "aten::logical_not.out") : nullptr;
    const Node* hidden = seen ? Source(seen->input("self"), "aten::eq.Scalar_out") : nullptr;
    if (!zeros || !hidden) return false;
    const Value& keeps_axis = graph_.values[any->input("keepdim")];
    return zeros->input("self") == where.input("other") &&
           Number(zeros->input("fill_value")) == 0.0 && hidden->input("self") == scores &&
           Number(hidden->input("other")) == -INFINITY && IsLastAxis(any->input("dim"), scores) &&
           keeps_axis.kind() == PTERUN_KIND_BOOL && keeps_axis.literal.as.boolean;
  }

  // The call, if it adds a float32 constant to scores and keeps their static shape.
  const Node* ConstantAddition(const Node* node) const {
    if (!node || !node->Calls("aten::add.out")) return nullptr;
    const ValueId scores = node->input("self"), other = node->input("other");
    const bool fits = HoldsMatrices(scores) && !ShapeOf(graph_, scores)->is_dynamic &&
                      HaveOneShape(scores, node->outputs[0]) && IsFloat32(graph_, other) &&
                      graph_.IsConstant(other) && Number(node->input("alpha")) == 1.0;
    return fits ? node : nullptr;
  }

  // Whether adding this constant makes no finite number overflow.
  bool IsModest(ValueId constant) const {
    const TensorValue& tensor = *graph_.tensor(constant);
    const auto* const first =
        reinterpret_cast<const float*>(tensor.storage->bytes().data() + tensor.byte_offset);
    const Tensor whole = StridedTensor(nullptr, tensor.dtype, tensor.shape->sizes, tensor.strides);
    return std::all_of(first, first + Extent(whole), [](float x) { return std::abs(x) < 1e30f; });
  }

  // view(view(scores + bias) + mask), as in shifted windows. Gives the call before the bias.
  std::optional<const Node*> MatchTwoMasks(const Node* last) {
    const auto before = [&](const Node* node) { return node ? Source(node->inputs[0]) : nullptr; };
    if (!last || !last->Has(traits::kReshape) || zero_if_hidden_) return std::nullopt;
    const Node *const outer = ConstantAddition(before(last)), *const view = before(outer);
    if (!view || !view->Has(traits::kReshape) || !graph_.IsConstant(view->input("size"))) return {};
    const Node* const inner = ConstantAddition(before(view));
    if (!inner) return std::nullopt;
    const auto size = [&](ValueId id, int back) {
      const Dims& sizes = ShapeOf(graph_, id)->sizes;
      return back < sizes.size() ? sizes[sizes.size() - 1 - back] : 1;
    };
    const ValueId bias = inner->input("other"), mask = outer->input("other");
    const ValueId flat = inner->outputs[0], grouped = outer->outputs[0];
    const auto rank = [&](ValueId id) { return ShapeOf(graph_, id)->sizes.size(); };
    // The bias must lie along axes that the view leaves alone.
    int64_t elements = 1;
    bool is_alike = true, fits = rank(bias) <= rank(grouped) && size(bias, 0) == matrix_[1];
    for (int back = 0; back < PTERUN_MAX_RANK && fits; ++back) {
      is_alike &= size(flat, back) == size(grouped, back);
      const int64_t wider = std::max(size(bias, back), size(mask, back));
      fits = (is_alike || size(bias, back) == 1) && wider <= kMostElements;
      fits = fits && (elements *= wider) <= kMostElements;
    }
    if (!fits || !IsModest(bias)) return std::nullopt;
    Node sum = *outer;
    sum.input("self") = bias;
    mask_ = Precede(sum);
    shape_ = view->input("size");
    return before(inner);
  }

  bool ComesFromProduct(ValueId id) const {
    const Node* node = Source(id);
    while (node && (Reshapes(*node) || Factor(*node) || ConstantAddition(node))) {
      node = Source(node->inputs[0]);
    }
    return node && node->Calls("aten::bmm.out");
  }

  // Whether it has an element for each key, and the call leaves the scores their shape.
  bool IsMaskOf(ValueId mask, ValueId scores, const Node& call) const {
    const DeclaredShape* shape = ShapeOf(graph_, mask);
    return HaveOneShape(scores, call.outputs[0]) && shape && !shape->sizes.empty() &&
           shape->sizes[shape->sizes.size() - 1] == matrix_[1] && usage_.IsStable(mask);
  }

  // scores + mask, perhaps after a constant bias. Gives the call before those.
  const Node* MatchAddition(const Node& add) {
    ValueId scores = add.input("self"), mask = add.input("other");
    if (ComesFromProduct(mask) && !ComesFromProduct(scores)) std::swap(scores, mask);
    if (Number(add.input("alpha")) != 1.0 || !IsMaskOf(mask, scores, add) ||
        !IsFloat32(graph_, mask)) {
      return nullptr;
    }
    mask_ = mask;
    const Node* const biased = ConstantAddition(Source(scores));
    if (!biased || !IsModest(biased->input("other")) ||
        (graph_.IsConstant(mask) && Product(ShapeOf(graph_, scores)->sizes) > kMostElements)) {
      return Source(scores);
    }
    Node sum = *biased;
    sum.input("self") = mask;
    mask_ = Precede(sum);
    return Source(biased->input("self"));
  }

  // where(hidden, a negative number, scores), or the other way round. Gives the call before it.
  const Node* MatchFill(const Node& where) {
    const bool fills_first = Number(where.input("self")).has_value();
    const char* const kept = fills_first ? "other" : "self";
    const ValueId scores = where.input(kept), fill = where.input(fills_first ? "self" : "other");
    const pterun_operator* scalar = Find("aten::scalar_tensor.out");
    if (!scalar || !IsFloat32(graph_, fill) || !(Number(fill).value_or(0) < 0) ||
        !IsMaskOf(where.input("condition"), scores, where)) {
      return nullptr;
    }
    Node zero = where, mask = where;
    zero.op = scalar;
    zero.inputs = {graph_.AddDouble(0)};
    mask.input(kept) = Precede(zero);
    mask_ = Precede(mask);
    is_filled_ = true;
    return Source(scores);
  }

  // Gives the first product.
  const Node* MatchScores(ValueId scores) {
    const Node* node = Source(scores, zero_if_hidden_ ? 2 : 1);
    if (const std::optional<const Node*> unmasked = MatchTwoMasks(node)) {
      node = *unmasked;
    } else if (node && node->Calls("aten::add.out")) {
      node = MatchAddition(*node);
    } else if (node && node->Calls("aten::where.self_out")) {
      node = MatchFill(*node);
    }
    for (; node && Factor(*node); node = Source(node->inputs[0])) scale_ *= *Factor(*node);
    if (node && node->Has(traits::kReshape) && usage_.ReadsStableValues(graph_, *node)) {
      if (!shape_) shape_ = node->input("size");
      node = Source(SkipViews(node->inputs[0]));
    }
    return node && node->Calls("aten::bmm.out") && HoldsMatrices(node->outputs[0]) ? node : nullptr;
  }

  bool AddsAxes(const Node& node) const {
    const DeclaredShape *from = ShapeOf(graph_, node.inputs[0]),
                        *to = ShapeOf(graph_, node.outputs[0]);
    return from && to && from->sizes.size() != to->sizes.size();
  }

  // Moves a factor of the query or the key into the scale.
  ValueId Unscaled(ValueId operand) {
    ValueId* link = &operand;
    Node* node = Source(operand);
    while (node && (Reshapes(*node) || node->Calls("aten::permute_copy.out"))) {
      link = &node->inputs[0];
      node = Source(*link);
    }
    if (node && Factor(*node) && usage_.IsStable(node->inputs[0]) && !AddsAxes(*node)) {
      scale_ *= *Factor(*node);
      *link = node->inputs[0];
    }
    return operand;
  }

  // Goes back over the views that only regroup a batch of matrices. They copy the matrices if heads
  // lie inside tokens, or if several heads share one.
  ValueId Unflattened(ValueId id, bool* is_transposed = nullptr) const {
    for (const Node* node = Source(id); node && !node->inputs.empty(); node = Source(id)) {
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
      id = node->inputs[0];
    }
    return id;
  }

  bool SwapsLastAxes(const Node& node) const {
    if (!node.Calls("aten::permute_copy.out")) return false;
    const std::vector<ValueId>& axes = graph_.values[node.input("dims")].items;
    const int rank = int(axes.size());
    for (int back = 0; back < rank; ++back) {
      const int wanted = rank - 1 - (back < 2 ? 1 - back : back);
      if (graph_.ConstantNumber(axes[rank - 1 - back]) != double(wanted)) return false;
    }
    return rank >= 2;
  }

  Graph& graph_;
  const Usage& usage_;
  Node& product_;
  Dims matrix_;  // Queries and keys.
  std::optional<ValueId> shape_;
  std::optional<ValueId> mask_;
  bool is_filled_ = false;
  std::vector<Node> preceding_;
  double scale_ = 1;
  bool zero_if_hidden_ = false;
};

}  // namespace

void FuseAttention(Graph& graph, const Target& target) {
  const Usage usage(graph);
  std::vector<std::vector<Node>> preceding(graph.nodes.size());
  for (Node& node : graph.nodes) {
    if (node.Calls("aten::bmm.out") && node.outputs.size() == 1 &&
        IsFloat32(graph, node.outputs[0])) {
      preceding[&node - graph.nodes.data()] =
          Matcher(graph, usage, node).Fuse(target.precision == PTERUN_PRECISION_BF16);
    }
  }
  if (std::ranges::all_of(preceding, &std::vector<Node>::empty)) return;
  std::vector<Node> nodes;
  for (size_t index = 0; index < preceding.size(); ++index) {
    std::ranges::move(preceding[index], std::back_inserter(nodes));
    nodes.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace pterun
