// Nodes from int8 to int8 that need no float32 tensor in between.

#include <cmath>

#include "runtime/backends/xnnpack/nodes.h"

namespace pterun::xnnpack {
namespace {

// A bound of the node's result, as the output stores it.
std::optional<int> StoredBound(std::optional<double> bound, const xnn::PerTensorQuant& output) {
  if (!bound) return std::nullopt;
  const float stored = std::nearbyint(float(*bound) * (1 / output.scale())) + output.zero_point();
  return int(std::fmin(std::fmax(stored, INT8_MIN), INT8_MAX));
}

}  // namespace

std::optional<Int8Layer> Int8Layer::Find(const Node& node, uint32_t input_id, uint32_t output_id) {
  const xnn::PerTensorQuant *input = node.values.Int8(input_id),
                            *output = node.values.Int8(output_id);
  if (!input || !output) return std::nullopt;
  return Int8Layer{node, *input, *output};
}

Arguments Int8Layer::Inputs(const Term& stored, const Values::QuantizedWeight& weight,
                            uint32_t bias_id, int64_t repeats) const {
  Builder& graph = node.graph;
  const Dims sizes{weight.weight.sizes[0] / repeats};
  Term bias = graph.Call("aten::full.out", {sizes, output.zero_point()}, PTERUN_FLOAT32, sizes);
  if (const std::optional<Term> real = ReadBias(node, bias_id)) {
    bias = graph.Combine("aten::add.out", bias, *real, {1.0 / output.scale()});
  }
  if (repeats > 1) {
    bias =
        graph.Call("aten::repeat.out", {bias, Dims{repeats}}, PTERUN_FLOAT32, {sizes[0] * repeats});
  }
  return {stored,
          weight.weight,
          weight.scales,
          bias,
          StoredBound(node.min(), output),
          StoredBound(node.max(), output),
          factor(),
          input.zero_point()};
}

// (a - zero) * scale + (b - zero) * scale, regrouped to take few steps.
bool AddInt8(const Node& node) {
  const auto& table = node.table<xnn::_XNNNode2x1>();
  Values& values = node.values;
  const xnn::PerTensorQuant *a = values.Int8(table.input1_id()),
                            *b = values.Int8(table.input2_id());
  const xnn::PerTensorQuant* output = values.Int8(table.output_id());
  if (!a || !b || !output) return false;
  const Operand first = values.Stored(table.input1_id()), second = values.Stored(table.input2_id());
  if (first.axes != second.axes || first.term.sizes != second.term.sizes) return false;

  const double ratio = double(a->scale()) / b->scale(),
               factor = double(b->scale()) / output->scale();
  const double shift = output->zero_point() - (a->zero_point() * ratio + b->zero_point()) * factor;
  const Term sum = node.graph.Combine(
      "pterun::requantizing_add", first.term, second.term,
      {ratio, factor, shift, StoredBound(node.min(), *output), StoredBound(node.max(), *output)});
  values.Store(table.output_id(), first.With(sum));
  return true;
}

bool ClampInt8(const Node& node) {
  const auto& table = node.table<xnn::_XNNNode1x1>();
  Values& values = node.values;
  const xnn::PerTensorQuant* output = values.Int8(table.output_id());
  if (!output || !values.AreStoredAlike(table.input_id(), table.output_id())) return false;
  const Operand x = values.Stored(table.input_id());
  const Arguments bounds{StoredBound(node.min(), *output), StoredBound(node.max(), *output)};
  values.Store(table.output_id(), x.With(node.graph.Map("aten::clamp.out", x.term, bounds)));
  return true;
}

}  // namespace pterun::xnnpack
