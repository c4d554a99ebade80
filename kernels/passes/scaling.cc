#include "kernels/passes/scaling.h"

#include <cmath>

#include "kernels/passes/formula.h"

namespace pterun::cpu {
namespace {

// The largest of measure(element), and at least 1. NaN if one is, or the elements are not known.
template <typename Measure>
double Largest(const Graph& graph, ValueId id, const Measure& measure) {
  const std::span<const float> elements = graph.Floats(id);
  double largest = elements.empty() ? NAN : 1;
  for (const float element : elements) {
    const double size = measure(element);
    if (size > largest || std::isnan(size)) largest = size;
  }
  return largest;
}

double LargestSize(const Graph& graph, ValueId id) {
  if (graph.IsNone(id)) return 1;
  if (const std::optional<double> number = graph.Number(id))
    return std::max(std::abs(*number), 1.0);
  return Largest(graph, id, [](double element) { return std::abs(element); });
}

Scaling OfBatchNorm(const Graph& graph, const Node& norm) {
  const double epsilon = graph.Number(norm.input("eps")).value_or(NAN);
  const double spread = Largest(graph, norm.input("running_var"),
                                [&](double variance) { return 1 / std::sqrt(variance + epsilon); });
  return {.input = norm.input("input"),
          .weight = norm.input("weight"),
          .bias = norm.input("bias"),
          .mean = norm.input("running_mean"),
          .variance = norm.input("running_var"),
          .epsilon = norm.input("eps"),
          .growth = LargestSize(graph, norm.input("weight")) * spread,
          .is_batch_norm = true};
}

}  // namespace

bool Scaling::Fits(const Graph& graph, const Dims& weight_sizes) const {
  return std::ranges::all_of(std::array{weight, bias, mean, variance}, [&](ValueId id) {
    if (!graph.DTypeOf(id)) return true;
    Dims sizes = graph.StaticSizes(id);
    if (is_batch_norm) return sizes == Dims{weight_sizes[0]};
    const int channel_axis = sizes.size() + 1 - weight_sizes.size();
    if (channel_axis > 1) return false;
    if (channel_axis >= 0 && sizes[channel_axis] == weight_sizes[0]) sizes[channel_axis] = 1;
    return Product(sizes) == 1;
  });
}

std::optional<Scaling> ScalingOf(Graph& graph, const Node& node) {
  using enum chain::Op;
  if (IsConstantBatchNorm(graph, node)) return OfBatchNorm(graph, node);
  const std::optional<Formula> formula = FormulaOf(graph, node);
  if (!formula || formula->terms.size() != 1 || formula->stands_for_several ||
      !graph.IsStable(node.outputs[0])) {
    return std::nullopt;
  }
  auto [op, constant, number] = formula->terms[0];
  if (op != kMultiply && op != kAdd && op != kSubtract && op != kSubtractFrom) return std::nullopt;
  ValueId input = formula->start;
  if (constant == Formula::kNoTensor) {
    constant = graph.AddDouble(number);
  } else if (graph.IsConstant(input)) {
    std::swap(input, constant);
    op = *Mirrored(op);
  }
  if (!graph.IsConstant(constant)) return std::nullopt;
  const ValueId none = graph.None();
  Scaling scaling{input, none, none, none, none, none, 1};
  if (op == kMultiply) scaling.weight = constant;
  if (op == kSubtract) scaling.mean = constant;
  if (op == kAdd || op == kSubtractFrom) scaling.bias = constant;
  if (op == kSubtractFrom) scaling.weight = graph.AddInt(-1);
  scaling.growth = LargestSize(graph, scaling.weight);
  return scaling;
}

void Finish::Append(Graph& graph, const Node& place, const Scaling& scaling, int64_t channels) {
  const Finish next{graph.AddTensor(PTERUN_FLOAT32), graph.AddTensor(PTERUN_FLOAT32)};
  graph.InsertBefore(place, graph.CallFor(place, FindOperator(fused::kFoldScaling),
                                          {{"channels", graph.AddInt(channels)},
                                           {"product_factors", factors},
                                           {"product_bias", bias},
                                           {"weight", scaling.weight},
                                           {"bias", scaling.bias},
                                           {"mean", scaling.mean},
                                           {"variance", scaling.variance},
                                           {"eps", scaling.epsilon}},
                                          {next.factors, next.bias}));
  *this = next;
}

bool IsPlainConvolution(const Graph& graph, const Node& node) {
  if (!node.Calls(fused::kConvolution) || graph.OutputDType(node) != PTERUN_FLOAT32) return false;
  for (const char* extra : {"residual", "min", "max", "activation"}) {
    if (!graph.IsNone(node.input(extra))) return false;
  }
  // A bias beside factors is from a call on constants.
  return graph.IsFalse(node.input("transposed")) && WeightSizesOf(graph, node).size() > 2 &&
         (graph.IsConstant(node.input("bias")) || !graph.IsNone(node.input("factors")));
}

Dims WeightSizesOf(const Graph& graph, const Node& convolution) {
  Dims sizes;
  for (const ValueId id : graph.Items(convolution.input("weight_sizes"))) {
    const double size = graph.Number(id).value_or(0);
    if (!(size >= 1 && size <= INT32_MAX) || sizes.size() == 5) return {};
    sizes.push_back(int64_t(size));
  }
  return sizes;
}

Node* PackingOf(Graph& graph, const Node& convolution) {
  const ValueId packed = convolution.input("packed");
  const int index = graph.DefinitionInBlockOf(int(&convolution - graph.nodes.data()), packed);
  return index >= 0 && graph.reads(packed) == 1 && graph.nodes[index].Calls(fused::kPackConvolution)
             ? &graph.nodes[index]
             : nullptr;
}

Node WithWeight(Graph& graph, const Node& place, Node convolution, Node packing, ValueId weight,
                const Dims& sizes) {
  packing.input("weight") = weight;
  packing.outputs = {graph.AddTensor(PTERUN_FLOAT32)};
  graph.InsertBefore(place, packing);
  convolution.input("packed") = packing.outputs[0];
  convolution.input("weight_sizes") = graph.AddInts(sizes);
  return convolution;
}

}  // namespace pterun::cpu
