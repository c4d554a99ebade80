#include "kernels/passes/packed_convolution.h"
#include "kernels/passes/scaling.h"

namespace pterun::cpu {
namespace {

std::optional<Channels> ChannelsOf(const Graph& graph, const Node& product) {
  if (IsPlainConvolution(graph, product))
    return Channels::OfConvolution(WeightSizesOf(graph, product));
  if (!product.Calls(fused::kLinear) || graph.OutputDType(product) != PTERUN_FLOAT32) return {};
  for (const char* extra : {"residual", "min", "max", "activation", "shape"}) {
    if (!graph.IsNone(product.input(extra))) return {};
  }
  const Dims sizes = WeightSizesOf(graph, product);
  const Shape* const shape = graph.ShapeOf(product.outputs[0]);
  if (sizes.size() != 2 || !shape || shape->sizes.empty()) return {};
  return Channels{sizes[1], shape->sizes.size() - 1, shape->sizes.size()};
}

// In a view of rows of so many, if they stay an axis.
std::optional<Channels> ChannelsAfter(const Graph& graph, const Node& view, int64_t count) {
  if (!view.Has(traits::kReshape) || graph.OutputDType(view) != PTERUN_FLOAT32 ||
      !graph.IsStable(view.outputs[0]))
    return {};
  const std::vector<ValueId>& sizes = graph.Items(view.input("size"));
  const int rank = int(std::min<size_t>(sizes.size(), PTERUN_MAX_RANK + 1));
  int axis = rank - 1;
  while (axis > 0 && count > 1 && graph.Number(sizes[axis]) == 1.0) --axis;
  if (axis < 0 || rank > PTERUN_MAX_RANK || graph.Number(sizes[axis]) != double(count)) return {};
  return Channels{count, axis, rank};
}

struct Step {
  Scaling scaling;
  Node* call;
  Node* source;  // The product or the last view of it.
};

// The scalings that a product's result goes through, and nothing else reads.
std::vector<Step> StepsAfter(Graph& graph, Node& product, Channels channels) {
  std::vector<Step> steps;
  Magnitudes magnitudes(graph, product.input("bias"));
  Node* source = &product;
  for (ValueId id = product.outputs[0]; graph.SoleReader(id) >= 0;) {
    Node& next = graph.nodes[graph.SoleReader(id)];
    const std::optional<Scaling> scaling = Scaling::Of(graph, next);
    if (scaling && scaling->input == id && scaling->Fits(graph, channels)) {
      magnitudes.Append(graph, *scaling);
      if (!magnitudes.IsSafe(0x1p100)) break;
      steps.push_back({*scaling, &next, source});
    } else {
      const std::optional<Channels> viewed = ChannelsAfter(graph, next, channels.count);
      if (!viewed || !product.Calls(fused::kLinear)) break;
      channels = *viewed;
      source = &next;
    }
    id = next.outputs[0];
  }
  return steps;
}

}  // namespace

bool IsConstantBatchNorm(const Graph& graph, const Node& node) {
  if (!node.Calls("aten::_native_batch_norm_legit_no_training.out")) return false;
  for (const char* name : {"weight", "bias", "running_mean", "running_var", "momentum", "eps"}) {
    if (!graph.IsConstant(node.input(name))) return false;
  }
  const std::vector<ValueId>& outputs = node.outputs;
  return outputs.size() == 3 && graph.DTypeOf(outputs[0]) == PTERUN_FLOAT32 &&
         graph.IsStable(outputs[0]) && graph.reads(outputs[1]) == 0 && graph.reads(outputs[2]) == 0;
}

// The factors stay out of the weights. There they would enlarge each term of a sum, which could
// then overflow where the file's does not.
void FoldBatchNorm(Graph& graph) {
  if (!FindOperator(fused::kFoldScaling)) return;
  for (Node& node : graph.nodes) {
    const std::optional<Channels> channels = ChannelsOf(graph, node);
    if (!channels || !graph.IsNone(node.input("factors")) || !graph.IsConstant(node.input("bias")))
      continue;
    const std::vector<Step> steps = StepsAfter(graph, node, *channels);
    const auto multiplies = [](const Step& step) {
      return step.scaling.norm || step.scaling.term.op == chain::Op::kMultiply;
    };
    // FuseEpilogues takes a linear layer's own bias as it is.
    if (node.Calls(fused::kLinear) && std::ranges::none_of(steps, multiplies)) continue;
    Finish finish{graph.None(), node.input("bias")};
    for (const auto& [scaling, call, source] : steps) {
      finish.Append(graph, node, scaling, channels->count);
      source->outputs[0] = call->outputs[0];
      *call = {};
    }
    node.input("factors") = finish.factors;
    node.input("bias") = finish.bias;
  }
}

}  // namespace pterun::cpu
