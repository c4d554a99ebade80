#include <cmath>
#include <utility>

#include "kernels/passes/passes.h"
#include "kernels/simd/cpu.h"

namespace pterun::cpu {
namespace {

// The convolutions of one dtype.
struct Kind {
  CpuOperatorName single;
  CpuOperatorName separable;
  DType dtype;
};

constexpr Kind kKinds[] = {
    {fused::kConvolution, fused::kSeparable, PTERUN_FLOAT32},
    {quantized::kInt8Convolution, quantized::kInt8Separable, PTERUN_INT8},
};

class Fuser {
 public:
  Fuser(Graph& graph, const Kind& kind) : graph_(graph), kind_(kind) {}

  void FuseAround(int index, const Operator* separable) const {
    Node& depthwise = graph_.nodes[index];
    if (!depthwise.Calls(kind_.single) || !IsDepthwise(depthwise) || !IsLayer(depthwise)) return;
    std::vector layers{&depthwise};
    const int before = graph_.DefinitionInBlockOf(index, depthwise.input("input"));
    if (before >= 0 && IsDense(graph_.nodes[before]) && Feeds(graph_.nodes[before], depthwise) &&
        !SharesHeavyRows(depthwise)) {
      layers.insert(layers.begin(), &graph_.nodes[before]);
    }
    const int after = graph_.SoleReader(depthwise.outputs[0]);
    if (after >= 0 && IsDense(graph_.nodes[after]) && Feeds(depthwise, graph_.nodes[after]) &&
        // Each int8 pixel must be whole words already.
        (kind_.dtype != PTERUN_INT8 || int64_t(Size(depthwise, 0)) % 4 == 0)) {
      layers.push_back(&graph_.nodes[after]);
    }
    if (layers.size() == 1) return;

    Node fused{separable, {}, layers.back()->outputs, depthwise.instruction};
    const ValueId input = layers[0]->input("input");
    for (Node* layer : layers) {
      layer->input("input") = input;
      if (kind_.dtype == PTERUN_FLOAT32) layer->input("balance") = graph_.None();
      fused.inputs.insert(fused.inputs.end(), layer->inputs.begin(), layer->inputs.end());
      *layer = {};
    }
    fused.inputs.resize(kind_.separable.input_count, graph_.None());
    *layers.back() = std::move(fused);
  }

 private:
  // Of the weight, which has four axes.
  double Size(const Node& node, int axis) const {
    return graph_.ItemFromEnd(node.input("weight_sizes"), 3 - axis).value_or(0);
  }
  double Groups(const Node& node) const { return graph_.Number(node.input("groups")).value_or(0); }

  bool IsLayer(const Node& node) const {
    return node.Calls(kind_.single) && graph_.OutputDType(node) == kind_.dtype &&
           graph_.ReadsStableValues(node) && graph_.Items(node.input("weight_sizes")).size() == 4 &&
           std::min(Size(node, 0), Size(node, 1)) > 0 && Size(node, 0) < INT32_MAX &&
           graph_.IsFalse(node.input("transposed"));
  }
  bool IsDepthwise(const Node& node) const {
    return Groups(node) > 1 && Groups(node) == Size(node, 0) && Size(node, 1) == 1;
  }
  // Fused layers do not pair their terms. That loses more than fusing gains if a layer is wide, or
  // if its images stay in the caches anyway.
  bool IsBetterPaired(const Node& node) const {
    constexpr double kWide = 256;
    if (kind_.dtype != PTERUN_FLOAT32 || graph_.IsNone(node.input("balance"))) return false;
    const auto [fewer, more] = std::minmax({Size(node, 0), Size(node, 1)});
    const Shape* const output = graph_.ShapeOf(node.outputs[0]);
    const double pixels = output ? double(Product(output->sizes)) / Size(node, 0) : INFINITY;
    return fewer >= kWide || pixels * more * sizeof(float) <= double(simd::CoreCacheBytes());
  }
  // Each band of a fused input moves the rows that it shares with the one before. If those crowd
  // out the new ones, that costs more than a trip through the outer cache.
  bool SharesHeavyRows(const Node& depthwise) const {
    const Dims sizes = graph_.StaticSizes(depthwise.input("input"));
    if (sizes.size() != 4) return false;
    const auto down = [&](const char* name) {
      return graph_.ItemFromEnd(depthwise.input(name), 1).value_or(1);
    };
    const double rows = (Size(depthwise, 2) - 1) * down("dilation") + 1 - down("stride");
    const double row_caches = double(sizes[1]) * double(sizes[3]) *
                              double(ElementSize(kind_.dtype)) / double(simd::FusedCacheBytes());
    const bool stays_cached = row_caches * double(sizes[0]) * double(sizes[2]) < 8;
    return rows * row_caches > (stays_cached ? 0.1 : 0.5);
  }
  // A deep window is better left to Winograd's method.
  bool IsDense(const Node& node) const {
    constexpr int kShallow = 4;
    return IsLayer(node) && Groups(node) == 1 && !IsBetterPaired(node) &&
           (Size(node, 2) * Size(node, 3) == 1 || Size(node, 1) <= kShallow);
  }
  bool Feeds(const Node& first, const Node& second) const {
    return graph_.reads(first.outputs[0]) == 1 && second.input("input") == first.outputs[0] &&
           graph_.IsNone(first.input("residual"));
  }

  Graph& graph_;
  const Kind& kind_;
};

}  // namespace

void FuseSeparable(Graph& graph) {
  for (const Kind& kind : kKinds) {
    const Operator* separable = FindOperator(kind.separable);
    for (int index = 0; separable && index < std::ssize(graph.nodes); ++index) {
      Fuser(graph, kind).FuseAround(index, separable);
    }
  }
}

}  // namespace pterun::cpu
