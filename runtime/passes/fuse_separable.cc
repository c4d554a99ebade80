#include <utility>

#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/support/quantized_operators.h"

namespace pterun {
namespace {

// The convolutions of one dtype.
struct Kind {
  const char* single;
  const char* separable;
  DType dtype;
  int stride;  // Where the geometry begins.
};

constexpr Kind kKinds[] = {
    {fused::kConvolution, fused::kSeparable, PTERUN_FLOAT32, fused::kStride},
    {quantized::kInt8Convolution, quantized::kInt8Separable, PTERUN_INT8, quantized::kInt8Inputs},
};

class Fuser {
 public:
  Fuser(Graph& graph, const Usage& usage, const Kind& kind)
      : graph_(graph), usage_(usage), kind_(kind) {}

  void FuseAround(int index, const pterun_operator* separable) const {
    Node& depthwise = graph_.nodes[index];
    if (!IsLayer(depthwise) || !IsDepthwise(depthwise)) return;
    std::vector layers{&depthwise};
    const int before = usage_.DefinitionNear(depthwise.inputs[fused::kInput], index);
    if (before >= 0 && IsDense(graph_.nodes[before]) && Feeds(graph_.nodes[before], depthwise)) {
      layers.insert(layers.begin(), &graph_.nodes[before]);
    }
    const int after = usage_.SoleReader(depthwise.outputs[0]);
    if (after >= 0 && IsDense(graph_.nodes[after]) && Feeds(depthwise, graph_.nodes[after]) &&
        // Each int8 pixel must be whole words already.
        (kind_.dtype != PTERUN_INT8 || int64_t(Size(depthwise, 0)) % 4 == 0)) {
      layers.push_back(&graph_.nodes[after]);
    }
    if (layers.size() == 1) return;

    Node fused = CallFor(depthwise, separable, {}, layers.back()->outputs);
    const ValueId input = layers[0]->inputs[fused::kInput];
    const size_t count = fused::kSeparableLayers * depthwise.inputs.size();
    for (Node* layer : layers) {
      layer->inputs[fused::kInput] = input;
      fused.inputs.insert(fused.inputs.end(), layer->inputs.begin(), layer->inputs.end());
      *layer = {};
    }
    fused.inputs.resize(count, graph_.AddNone());
    *layers.back() = std::move(fused);
  }

 private:
  // Of the weight, which has four axes.
  double Size(const Node& node, int axis) const {
    return ItemFromEnd(graph_, node.inputs[fused::kWeightSizes], 3 - axis).value_or(0);
  }
  ValueId Geometry(const Node& node, int input) const {
    return node.inputs[kind_.stride + input - fused::kStride];
  }
  double Groups(const Node& node) const {
    return graph_.ConstantNumber(Geometry(node, fused::kGroups)).value_or(0);
  }

  bool IsLayer(const Node& node) const {
    return node.Calls(kind_.single) && node.outputs.size() == 1 &&
           HasDType(graph_, node.outputs[0], kind_.dtype) &&
           usage_.ReadsStableValues(graph_, node) &&
           graph_.values[node.inputs[fused::kWeightSizes]].items.size() == 4 &&
           std::min(Size(node, 0), Size(node, 1)) > 0 && Size(node, 0) < INT32_MAX &&
           IsFalse(graph_, Geometry(node, fused::kTransposed));
  }
  bool IsDepthwise(const Node& node) const {
    return Groups(node) > 1 && Groups(node) == Size(node, 0) && Size(node, 1) == 1;
  }
  // A deep window is better left to Winograd's method, and bfloat16 to its own kernels.
  bool IsDense(const Node& node) const {
    constexpr int kShallow = 4;
    return IsLayer(node) && Groups(node) == 1 &&
           (Size(node, 2) * Size(node, 3) == 1 || Size(node, 1) <= kShallow) &&
           (kind_.dtype == PTERUN_INT8 || IsFalse(graph_, node.inputs[fused::kAllowsBfloat16]));
  }
  bool Feeds(const Node& first, const Node& second) const {
    return usage_.reads(first.outputs[0]) == 1 &&
           second.inputs[fused::kInput] == first.outputs[0] &&
           graph_.IsNone(first.inputs[fused::kResidual]);
  }

  Graph& graph_;
  const Usage& usage_;
  const Kind& kind_;
};

}  // namespace

void FuseSeparable(Graph& graph) {
  const Usage usage(graph);
  for (const Kind& kind : kKinds) {
    const pterun_operator* separable = OperatorRegistry().Find(kind.separable);
    for (int index = 0; separable && index < std::ssize(graph.nodes); ++index) {
      Fuser(graph, usage, kind).FuseAround(index, separable);
    }
  }
}

}  // namespace pterun
