#include "runtime/toolkit/rms_norm.h"

#include <utility>

namespace pterun::rewriting {
namespace {

// Walks back from the product of a tensor and its factor. Nothing else may read a step on the way,
// so that all of them can go.
class Matcher {
 public:
  Matcher(const Graph& graph, int product) : graph_(graph), product_(product) {}

  // Gives epsilon, if `factor` is rsqrt(mean(input * input) + epsilon).
  std::optional<double> Match(ValueId input, ValueId factor) {
    if (graph_.DTypeOf(input) != PTERUN_FLOAT32 || !graph_.IsStable(input)) return std::nullopt;
    const Node* root = Source(factor);
    const bool inverts = root && (root->Calls("aten::rsqrt.out") || IsPower(*root, -0.5));
    const Node* sum = inverts ? Source(root->input("self")) : nullptr;
    if (!sum || !(sum->Calls("aten::add.out") || sum->Calls("aten::add.Scalar_out")) ||
        graph_.Number(sum->input("alpha")) != 1.0 || !AddsNoAxes(sum->input("other"))) {
      return std::nullopt;
    }
    const Node* mean = Source(sum->input("self"));
    const Node* square = mean && AveragesRows(*mean, input) ? Source(mean->input("self")) : nullptr;
    if (!square || !Squares(*square, input)) return std::nullopt;
    steps_ = {square, mean, sum, root};
    return graph_.OneNumber(sum->input("other"));
  }

  const std::vector<const Node*>& steps() const { return steps_; }

 private:
  const Node* Source(ValueId id) const {
    const int index = graph_.DefinitionInBlockOf(product_, id);
    if (index < 0 || graph_.reads(id) != 1 || !graph_.IsStable(id)) return nullptr;
    const Node& node = graph_.nodes[index];
    return graph_.OutputDType(node) == PTERUN_FLOAT32 ? &node : nullptr;
  }

  bool IsPower(const Node& node, double exponent) const {
    return node.Calls("aten::pow.Tensor_Scalar_out") &&
           graph_.Number(node.input("exponent")) == exponent;
  }

  bool AddsNoAxes(ValueId number) const {
    const Shape* shape = graph_.ShapeOf(number);
    return !shape || shape->sizes.size() <= 1;
  }

  bool AveragesRows(const Node& node, ValueId input) const {
    const Shape* shape = graph_.ShapeOf(input);
    if (!node.Calls("aten::mean.out") || !shape || shape->sizes.empty()) return false;
    const ValueId axes = node.input("dim"), keeps_axis = node.input("keepdim");
    const std::optional<double> axis = graph_.ItemFromEnd(axes, 0);
    return graph_.Items(axes).size() == 1 && (axis == -1.0 || axis == shape->sizes.size() - 1.0) &&
           graph_.IsConstant(keeps_axis) && !graph_.IsFalse(keeps_axis);
  }

  bool Squares(const Node& node, ValueId input) const {
    if (IsPower(node, 2)) return node.input("self") == input;
    return node.Calls("aten::mul.out") && node.input("self") == input &&
           node.input("other") == input;
  }

  const Graph& graph_;
  const int product_;
  std::vector<const Node*> steps_;
};

bool IsFloatProduct(const Graph& graph, const Node& node) {
  return node.Calls("aten::mul.out") && graph.OutputDType(node) == PTERUN_FLOAT32;
}

// Makes the norm's one reader do its work too, if that only multiplies each column by a weight.
void AbsorbWeight(Graph& graph, int index) {
  Node& norm = graph.nodes[index];
  const ValueId normalized = norm.outputs[0];
  const int reader = graph.SoleReader(normalized);
  if (reader < 0 || graph.DefinitionInBlockOf(reader, normalized) != index) return;
  Node& product = graph.nodes[reader];
  if (!IsFloatProduct(graph, product) || !graph.IsStable(normalized)) return;
  const ValueId weight = product.inputs[product.inputs[0] == normalized];
  const Dims& sizes = graph.ShapeOf(norm.input("input"))->sizes;
  const Dims columns = graph.StaticSizes(weight);
  if (weight == normalized || graph.DTypeOf(weight) != PTERUN_FLOAT32 ||
      columns != Dims{sizes[sizes.size() - 1]}) {
    return;
  }
  norm.input("weight") = weight;
  norm.outputs = product.outputs;
  product = std::exchange(norm, {});
}

}  // namespace

void FuseRmsNorm(Graph& graph, const Schema& schema) {
  const Operator* op = FindOperator(schema);
  for (int index = 0; op && index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    for (int side = 0; side < 2 && IsFloatProduct(graph, node); ++side) {
      const ValueId input = node.inputs[side];
      Matcher matcher(graph, index);
      const std::optional<double> epsilon = matcher.Match(input, node.inputs[!side]);
      if (!epsilon) continue;
      for (const Node* step : matcher.steps()) graph.nodes[step - graph.nodes.data()] = {};
      node = graph.CallFor(node, op, {{"input", input}, {"eps", graph.AddDouble(*epsilon)}},
                           node.outputs);
      AbsorbWeight(graph, index);
    }
  }
}

}  // namespace pterun::rewriting
